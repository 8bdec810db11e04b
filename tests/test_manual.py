"""Runs the manual's samples as a reader would, and holds its reference to the package."""

import contextlib
import importlib
import inspect
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import trustme

from commands import ok
from manual import PAGES, ROOT, samples

# These install, build, or start a benchmark or a long example.
NOT_RUN = {"pip", "make", "cargo", "cmake", "nginx", "python", "python3"}
RUN = {"python", "sh"}
REFERENCE = [
    name
    for page in sorted(ROOT.glob("docs/reference/api/*.md"))
    for name in re.findall(r"(?m)^::: ([a-z_.]+)$", page.read_text("utf-8"))
]


class Reader:
    """Follows one page. Its servers listen on loopback, on free ports in place of the page's."""

    def __init__(self, stack):
        self.stack, self.names, self.addresses = stack, {"__name__": "sample"}, {}

    def follow(self, sample):
        if sample.language == "python":
            sample.assert_printed(self.paste(sample))
            return
        for line in sample.code.replace("\\\n", " ").splitlines():
            if words := shlex.split(self.readdressed(line), comments=True):
                self.enter(*words)

    def readdressed(self, code):
        return re.sub(r"http://127\.0\.0\.1:(\d+)", lambda url: self.addresses[url[1]], code)

    def paste(self, sample):
        # The padding makes a traceback name the page's own line.
        code = "\n" * sample.line + self.readdressed(sample.code)
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile(code, sample.page, "exec"), self.names)
        return output.getvalue()

    def enter(self, program, *arguments):
        if program == "tenfold" and arguments[0] == "serve":
            self.serve(*arguments)
        elif program == "tenfold":
            ok(*arguments)
        elif program == "curl":
            subprocess.run(["curl", "--noproxy", "*", *arguments], check=True)
        else:
            assert program in NOT_RUN

    def serve(self, *arguments):
        *arguments, last = arguments
        assert last == "&", "the reader's shell would wait for the server"
        # Of a repeated option, the last counts.
        options = ["--host", "127.0.0.1", "--port", "0", "--json"]
        command = [sys.executable, "-m", "tenfold", *arguments, *options]
        server = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.stack.callback(server.kill)
        port = arguments[arguments.index("--port") + 1]
        self.addresses[port] = json.loads(server.stdout.readline())["url"]


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ok("demo", "--files", ".")
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path("cert.pem")
    certificate.private_key_pem.write_to_path("key.pem")
    # `tenfold predict` would keep its key in the home directory, and Flower would report its use.
    monkeypatch.setenv("TENFOLD_KEYS", str(tmp_path / "settings"))
    monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "0")
    monkeypatch.setenv("FLWR_DISABLE_UPDATE_CHECK", "1")
    monkeypatch.setenv("MPLBACKEND", "agg")
    with contextlib.ExitStack() as stack:
        yield Reader(stack)


def pictures(page):
    return re.findall(r"\]\(pictures/(.+?)\)", page.read_text("utf-8"))


def assert_drawn(page):
    """A page's pictures are what its code draws. With TENFOLD_REDRAW set, they are renewed."""
    for name in pictures(page):
        assert Path(name).exists(), f"{page.name} shows {name}, and its code does not draw it"
        if os.environ.get("TENFOLD_REDRAW"):
            shutil.copyfile(name, page.parent / "pictures" / name)


def needs_torch(sample):
    """A page whose first Python sample imports it needs it throughout."""
    first = next((x for x in samples(sample.page) if x.language == "python"), sample)
    return sample.language == "python" and "import torch" in sample.code + first.code


def runnable(page):
    found = [sample for sample in samples(page) if sample.language in RUN and not sample.excused]
    found = [sample for sample in found if not needs_torch(sample)]
    # Flower cannot be installed on Python 3.10.
    return [sample for sample in found if "flwr" not in sample.code or find_spec("flwr")]


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)), ids=lambda page: page.name)
def test_the_samples_run_and_print_what_they_say(page, reader, request):
    if page.name in ("bootstrapping.md", "table.md"):
        request.getfixturevalue("tiny_ring")
    for sample in runnable(page):
        reader.follow(sample)
    if not any(needs_torch(x) or (x.excused and "savefig" in x.code) for x in samples(page)):
        assert_drawn(page)


def test_the_torch_samples_run(torch, reader):
    found = [sample for sample in samples(*PAGES) if needs_torch(sample) and not sample.excused]
    assert found
    for sample in found:
        reader.follow(sample)
    for page in {sample.page for sample in found}:
        assert_drawn(page)


def test_every_tutorial_has_a_picture():
    assert [page.name for page in ROOT.glob("docs/tutorials/*.md") if not pictures(page)] == []


def test_no_sample_escapes_by_its_language():
    others = {"cpp", "js", "rust", "nginx", "cmake", "text"}
    assert {sample.language for sample in samples(*PAGES)} <= RUN | others


def test_each_rust_sample_is_a_doctest():
    sources = "".join(path.read_text("utf-8") for path in ROOT.glob("crates/*/src/lib.rs"))
    documentation = re.sub(r"(?m)^//! ?", "", sources)
    found = [sample.code for sample in samples(*PAGES) if sample.language == "rust"]
    assert found
    assert [code for code in found if f"```\n{code}" not in documentation] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.+?\]\(docs/(.+?)\)", PAGES[0].read_text("utf-8"))
    assert set(listed) == {f"{page.parent.name}/{page.name}" for page in ROOT.glob("docs/*/*.md")}


@pytest.mark.parametrize("name", REFERENCE)
def test_every_public_name_has_a_docstring(name, monkeypatch):
    if name.endswith("flower"):
        monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "0")
        pytest.importorskip("flwr")
    module = importlib.import_module(name)
    public = {key: getattr(module, key) for key in module.__all__}
    for key, value in list(public.items()):
        # What a class takes from another library is that library's to document.
        for base in getattr(value, "__mro__", ()):
            if base.__module__.startswith("tenfold"):
                members = (member for member in vars(base) if not member.startswith("_"))
                public |= {f"{key}.{member}": getattr(value, member) for member in members}
    bare = [
        key
        for key, value in public.items()
        if (inspect.isroutine(value) or isinstance(value, type | property))
        and not inspect.getdoc(value)
    ]
    assert bare == []
