"""Released modules that now lie elsewhere. Programs and pickles still find them by name."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# Relative to `tenfold`. A package's modules move with it, unless they are listed.
MOVED = {
    "atomic": "_storage.atomic",
    "bootstrapping": "_util.bootstrapping",
    "cli.predict": "cli.remote",
    "compiler.accuracy": "compiler.passes.approximation.accuracy",
    "compiler.activations": "compiler.passes.approximation.activations",
    "compiler.builder": "compiler.ir.builder",
    "compiler.chain": "compiler.passes.chain",
    "compiler.classes": "compiler.ir.classes",
    "compiler.curves": "compiler.ir.curves",
    "compiler.emit": "compiler.passes.emit",
    "compiler.fitting": "compiler.passes.approximation.fitting",
    "compiler.front_ends": "compiler.frontends.choice",
    "compiler.function_reader": "compiler.frontends.function.reader",
    "compiler.gains": "compiler.passes.sensitivity",
    "compiler.graph": "compiler.ir.graph",
    "compiler.ladder": "compiler.passes.bootstrapped_chain",
    "compiler.matrices": "compiler.ir.matrices",
    "compiler.noise": "compiler.passes.noise",
    "compiler.onnx_endings": "compiler.frontends.onnx.endings",
    "compiler.onnx_file": "compiler.frontends.onnx.file",
    "compiler.onnx_inputs": "compiler.frontends.onnx.inputs",
    "compiler.onnx_operators": "compiler.frontends.onnx.operators",
    "compiler.onnx_reader": "compiler.frontends.onnx.reader",
    "compiler.onnx_scope": "compiler.frontends.onnx.scope",
    "compiler.onnx_support": "compiler.frontends.onnx.support",
    "compiler.onnx_tables": "compiler.frontends.onnx.tables",
    "compiler.onnx_trees": "compiler.frontends.onnx.trees",
    "compiler.packing": "compiler.lowering.packing",
    "compiler.placement": "compiler.passes.placement",
    "compiler.ranges": "compiler.passes.ranges",
    "compiler.samples": "compiler.frontends.samples",
    "compiler.schedule": "compiler.passes.schedule",
    "compiler.sklearn_models": "compiler.frontends.sklearn.models",
    "compiler.sklearn_reader": "compiler.frontends.sklearn.reader",
    "compiler.sklearn_steps": "compiler.frontends.sklearn.steps",
    "compiler.sklearn_walk": "compiler.frontends.sklearn.walk",
    "compiler.tables": "compiler.lowering.tables",
    "compiler.tables.lanes": "compiler.lowering.tables.tree_layout",
    "compiler.tensor": "compiler.ir.tensor",
    "compiler.torch_reader": "compiler.frontends.torch.reader",
    "compiler.tournament": "compiler.lowering.tournament",
    "compiler.traced": "compiler.ir.traced",
    "compiler.traced_array": "compiler.frontends.function.traced_array",
    "container": "_storage.container",
    "conversion": "_util.conversion",
    "inference": "model.inference",
    "interface": "model.steps",
    "locking": "_storage.container",
    "memory": "_util.memory",
    "pool": "_util.pool",
    "progress": "_util.progress",
    "report": "model.report",
    "series": "_util.series",
    "settings": "_util.settings",
    "spec": "model.spec",
    "storage": "_storage.stored",
}


def new_name(name: str) -> str | None:
    """Where the released module `name` is now, if it has moved."""
    package, _, path = name.partition(".")
    parts = path.split(".") if package == "tenfold" else []
    for count in range(len(parts), 0, -1):
        if moved := MOVED.get(".".join(parts[:count])):
            return ".".join([package, moved, *parts[count:]])
    return None


class _Forwarder(MetaPathFinder, Loader):
    """Makes an old name stand for the very module that the new one does."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        moved = new_name(name)
        if moved is None or importlib.util.find_spec(moved) is None:
            return None
        return ModuleSpec(name, self, loader_state=moved)

    def exec_module(self, module: ModuleType) -> None:
        # An import returns whatever stands in `sys.modules` once this has run.
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


def attribute(package: str, name: str) -> ModuleType:
    """A package's `__getattr__`, since `import tenfold` alone gave `tenfold.spec` and the like."""
    if new_name(f"{package}.{name}") is None:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return importlib.import_module(f"{package}.{name}")


# First, or the modules of a moved package would be found on its path and loaded a second time.
sys.meta_path.insert(0, _Forwarder())
