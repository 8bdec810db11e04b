"""What import-linter cannot tell from an import of the extension. pyproject.toml has its rules."""

import ast
from importlib.util import resolve_name

from paths import ROOT

PACKAGE = ROOT / "python" / "tenfold"


def taken_from_the_root(file):
    package = ".".join(file.parent.relative_to(PACKAGE.parent).parts)
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name == "tenfold")
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            yield from (alias.name for alias in node.names if source == "tenfold")


def test_modules_take_only_modules_from_the_root_which_imports_every_layer():
    modules = {path.name.partition(".")[0] for path in PACKAGE.iterdir()}
    # The root does not import the commands, so they may use it as any program does.
    files = set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("cli/**/*.py"))
    found = {(file, name) for file in files for name in taken_from_the_root(file)}
    assert found
    assert [(file, name) for file, name in found if name not in modules] == []
