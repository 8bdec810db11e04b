"""Writes every tutorial as a Jupyter notebook. It needs the `notebooks` extra.

    python docs/notebooks.py notebooks

A tutorial is a plain Markdown page, and is the only source. CONTRIBUTING.md says what becomes of
each of its parts.
"""

import argparse
import base64
import mimetypes
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jupytext
import nbformat

TUTORIALS = Path(__file__).resolve().parent / "tutorials"
# Other commands install or build, and belong in a terminal in the checkout.
_RUN = ("tenfold ", "curl ")
_LINK = re.compile(r"(!?)\[([^\[\]]*)\]\(([\w./-]+)(#[\w-]+)?\)")
_EXCUSE = re.compile(r"\A# Not run by the tests: .*\n")
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
# Otherwise jupytext takes the language that most of a page's blocks have.
_HEADER = "---\njupyter:\n  jupytext:\n    main_language: python\n---\n\n"
_v4: Any = nbformat.v4


def notebook(page: Path, address: Callable[[Path], str]) -> str:
    """The text of an .ipynb file. `address` says where it finds a file that the page links to."""
    cells: list[Any] = []
    for cell in jupytext.reads(_HEADER + page.read_text("utf-8"), fmt="md").cells:
        source = _EXCUSE.sub("", cell.source)
        if cell.cell_type != "code":
            cells += _prose(source, page, address, cells)
        elif other := re.fullmatch(r"(?s)%%(\w+)\n(.*)", source):
            cells += _commands(other[1], _EXCUSE.sub("", other[2]))
        else:
            cells.append(_v4.new_code_cell(source))
    return str(_v4.writes(_v4.new_notebook(cells=cells, metadata={"kernelspec": _KERNEL})))


def _commands(language: str, script: str) -> Iterator[Any]:
    commands = [line for line in re.split(r"(?<!\\)\n", script) if line.strip()]
    if language != "sh" or not all(line.startswith((*_RUN, "#")) for line in commands):
        yield _v4.new_markdown_cell(f"```{language}\n{script}\n```")
        return
    for command in commands:
        # A cell would wait for ever for a server. This one ends when the kernel does.
        server = re.fullmatch(r"(?s)(.*?)\s*&\s*(#.*)?", command)
        yield _v4.new_code_cell(f"%%sh --bg\nexec {server[1]}" if server else f"%%sh\n{command}")


def _prose(text: str, page: Path, address: Callable[[Path], str], before: list[Any]) -> list[Any]:
    attachments = {}

    def moved(link: re.Match[str]) -> str:
        target = (page.parent / link[3]).resolve()
        if not link[1]:
            return f"[{link[2]}]({address(target)}{link[4] or ''})"
        picture = {mimetypes.guess_type(target)[0]: base64.b64encode(target.read_bytes()).decode()}
        for cell in reversed(before):
            if cell.cell_type == "code" and target.name in cell.source:
                # As that cell's output, it gives way to the reader's own picture.
                cell.outputs.append(_v4.new_output("display_data", picture))
                return ""
        attachments[target.name] = picture
        return f"![{link[2]}](attachment:{target.name})"

    text = _LINK.sub(moved, text).strip()
    return [_v4.new_markdown_cell(text, attachments=attachments)] if text else []


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes every tutorial as a Jupyter notebook.")
    parser.add_argument("folder", type=Path, help="where to write them")
    folder = parser.parse_args().folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)

    def address(target: Path) -> str:
        if target.parent == TUTORIALS and target.suffix == ".md":
            return f"{target.stem}.ipynb"
        return quote(Path(os.path.relpath(target, folder)).as_posix())

    for page in sorted(TUTORIALS.glob("*.md")):
        path = folder / f"{page.stem}.ipynb"
        if path.exists():
            print(f"Kept {path}, which may hold your work. Delete it to get a new one.")
        else:
            path.write_text(notebook(page, address), "utf-8")
            print(f"Wrote {path}")


if __name__ == "__main__":
    main()
