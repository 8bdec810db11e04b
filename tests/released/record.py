"""Records what a release offers, so that the tests need no git history to compare with it.

Run `python tests/released/record.py COMMIT` at each release.
"""

import ast
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import griffe
from pycparser import CParser, c_ast, c_generator

HERE = Path(__file__).parent
HEADER = "crates/capi/include/tenfold.h"
_C_TYPES = "bool size_t ptrdiff_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t"
# Operators and the like are public, but not how a class is stored, copied or shown.
_PUBLIC = re.compile("[^_]|__(?!reduce|repr|module|slots|post_init|copy|deepcopy).+__$")
_STARS = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}


class _AssignedAttributes(griffe.Extension):
    """griffe misses attributes that are set outside `__init__`, and those set as a tuple."""

    def on_class_members(self, *, node, cls, **_):
        assigned = [x for line in node.body if isinstance(line, ast.Assign) for x in line.targets]
        names = [name.id for x in assigned if isinstance(x, ast.Tuple) for name in x.elts]
        for found in ast.walk(node):
            match found:
                case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                    names.append(name)
        for name in set(names) - set(cls.members):
            cls.set_member(name, griffe.Attribute(name))


def load_package(root):
    """The package of the checkout at `root`, read from its source and not imported."""
    return griffe.load(
        "tenfold",
        search_paths=[root / "python"],
        try_relative_path=False,
        allow_inspection=False,
        extensions=griffe.load_extensions(_AssignedAttributes),
    )


def c_facts(header):
    """Each function's type, each field's place and type, and each constant's value."""
    code = re.sub(r"(?s:#ifdef __cplusplus.*?#endif)|#.*|//.*", "", header)
    prelude = "".join(f"typedef int {name};" for name in _C_TYPES.split())
    text, facts = c_generator.CGenerator().visit, re.findall(r"(?m)^#define \w+ .+", header)
    for node in CParser().parse(prelude + code).ext:
        if isinstance(node.type, c_ast.FuncDecl):
            # A parameter's name is no part of the interface.
            facts.append(re.sub(r"(?<=[ *])\w+(?=[,)])", "", text(node)).replace(" ,", ","))
        elif isinstance(kind := node.type.type, c_ast.Struct):
            facts += [f"{kind.name}[{i}]: {text(x)}" for i, x in enumerate(kind.decls or [])]
        elif isinstance(kind, c_ast.Enum):
            facts += [f"{x.name} = {text(x.value)}" for x in kind.values.enumerators]
    return facts


def _public_names(root, package):
    """By module: what its `__all__` or the manual's reference lists."""
    names = {}
    for page in sorted(root.glob("docs/**/api/*.md")):
        for path in re.findall(r"(?m)^::: (\S+)$", page.read_text("utf-8")):
            found = package.modules_collection[path]
            if found.is_module:
                members = {name: found[name] for name in map(str, found.exports)}
                names[path] = {k: x for k, x in members.items() if not x.is_module}
            else:
                names.setdefault(path.rpartition(".")[0], {})[found.name] = found
    return names


def _signature(function):
    parts, starred = [], False
    for parameter in function.parameters:
        star = _STARS.get(parameter.kind, "")
        if parameter.kind is griffe.ParameterKind.keyword_only and not starred:
            parts.append("*")
        starred |= "*" in parts or bool(star)
        default = "" if star or parameter.default is None else f"={parameter.default}"
        parts.append(f"{star}{parameter.name}{default}")
    if only := sum(x.kind is griffe.ParameterKind.positional_only for x in function.parameters):
        parts.insert(only, "/")
    return ", ".join(parts)


def _stub(name, found):
    """A class lists what it inherits as its own. Only an error's bases are promised."""
    if found.is_function:
        return [f"def {name}({_signature(found)}): ..."]
    if not found.is_class:
        return [f"{name}: ..."]
    bases = [x.canonical_path for x in found.bases] if re.search("Error$|Warning$", name) else []
    members = [(k, x) for k, x in sorted(found.all_members.items()) if _PUBLIC.match(k)]
    body = [f"    {line}" for member in members for line in _stub(*member)]
    return [f"class {name}({', '.join(bases)}):", *(body or ["    ..."])]


def _modules(root, public):
    """Each module, then the public classes and functions that pickles would look for in it."""
    found = (x for members in public.values() for x in members.values())
    paths = sorted({x.canonical_path for x in found if not x.is_attribute})
    for file in sorted((root / "python").glob("tenfold/**/*.py")):
        module = ".".join(file.relative_to(root / "python").with_suffix("").parts)
        module = module.removesuffix(".__init__")
        parts = (path.rpartition(".") for path in paths)
        if "._" not in module:
            yield " ".join([module, *(name for home, _, name in parts if home == module)])


def record(root):
    public = _public_names(root, load_package(root))
    stubs = [
        line
        for module, members in sorted(public.items())
        for line in [f"# {module}", *(x for item in members.items() for x in _stub(*item))]
    ]
    files = {
        "python.txt": stubs,
        "modules.txt": _modules(root, public),
        "c.txt": c_facts((root / HEADER).read_text("utf-8")),
    }
    for name, lines in files.items():
        (HERE / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", sys.argv[1]], cwd=HERE.parents[1])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        record(Path(folder))
