"""Every tutorial opens as a notebook, with no step by its author."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from manual import samples
from notebooks import TUTORIALS, notebook

PICTURE = TUTORIALS / "pictures/trip.png"


def read(page):
    found = nbformat.reads(notebook(page, lambda target: f"at/{target.name}"), 4)
    nbformat.validate(found)
    return found


@pytest.mark.parametrize("page", sorted(TUTORIALS.glob("*.md")), ids=lambda page: page.name)
def test_each_python_sample_is_a_cell(page):
    cells = [cell.source for cell in read(page).cells if cell.cell_type == "code"]
    code = [x.code.partition("\n")[2] if x.excused else x.code for x in samples(page)]
    wanted = [
        text.strip() for text, x in zip(code, samples(page), strict=True) if x.language == "python"
    ]
    assert [cell.strip() for cell in cells if not cell.startswith("%%sh")] == wanted


def test_commands_links_and_pictures(tmp_path):
    for name in ("drawn.png", "other.png"):
        (tmp_path / name).write_bytes(PICTURE.read_bytes())
    page = tmp_path / "page.md"
    blocks = [
        "# Title\n\nSee [a guide](../guide.md#part) and [a site](https://example.org/a).",
        "```sh\npip install .\ntenfold demo\n```",
        "```sh\ntenfold serve m \\\n    --port 1 &  # waits\ntenfold predict x\n```",
        "```js\nawait connect(url);\n```",
        '```python\nfigure.savefig("drawn.png")\n```',
        "![One](drawn.png)\n\n![Two](other.png)",
    ]
    page.write_text("\n\n".join(blocks) + "\n")
    cells = read(page).cells
    assert [(cell.cell_type, cell.source) for cell in cells] == [
        ("markdown", blocks[0].replace("../guide.md", "at/guide.md")),
        ("markdown", blocks[1]),
        ("code", "%%sh --bg\nexec tenfold serve m \\\n    --port 1"),
        ("code", "%%sh\ntenfold predict x"),
        ("markdown", blocks[3]),
        ("code", 'figure.savefig("drawn.png")'),
        ("markdown", "![Two](attachment:other.png)"),
    ]
    assert cells[-2].outputs[0].data == cells[-1].attachments["other.png"]


def test_the_script_keeps_a_notebook_that_exists(tmp_path):
    (tmp_path / "start.ipynb").write_text("my work")
    subprocess.run([sys.executable, TUTORIALS.parent / "notebooks.py", tmp_path], check=True)
    assert {x.stem for x in tmp_path.iterdir()} == {x.stem for x in TUTORIALS.glob("*.md")}
    assert (tmp_path / "start.ipynb").read_text() == "my work"


def test_the_start_runs_in_a_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start = read(TUTORIALS / "start.md")
    for cell in start.cells:
        cell.source = cell.source.replace("8000", str(port))
    NotebookClient(start, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in start.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    for sample in samples(TUTORIALS / "start.md"):
        assert all(line in printed for line in sample.promised)
    shown = [kind for output in outputs for kind in output.get("data", ())]
    assert (shown.count("text/html"), shown.count("image/png")) == (1, 1)
