"""The onnx package's own cases of each operator, folded as constants or traced as inputs."""

import importlib
import pkgutil
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node as package

from tenfold.compiler.frontends.onnx.clear.tracer import Tracer
from tenfold.compiler.frontends.onnx.endings import Endings
from tenfold.compiler.frontends.onnx.file import opsets
from tenfold.compiler.frontends.onnx.nodes import trace_node
from tenfold.compiler.frontends.onnx.reader import read_onnx
from tenfold.compiler.frontends.onnx.scope import Scope
from tenfold.compiler.frontends.onnx.support import check_operators
from tenfold.compiler.frontends.samples import results
from tenfold.compiler.ir.builder import Builder


def collect(skipped):
    """Importing a module computes its cases, so those that match `skipped` are left alone."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not skipped.search(module.name):
                importlib.import_module(module.name)
    tensors = (np.ndarray, np.generic, onnx.TensorProto)
    return [
        case
        for case in package._NodeTestCases
        if all(isinstance(x, tensors) for part in case.data_sets[0] for x in part)
    ]


def array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value) if is_proto else np.asarray(value)


def with_constants(case, encrypted):
    """The case's model, with every input stored in it but those of these indices."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    # A case states the opset in which its operator last changed, which may be too old to read.
    for entry in model.opset_import:
        entry.version = max(entry.version, 0 if entry.domain else 7)
    for index, (info, value) in enumerate(
        zip(model.graph.input, case.data_sets[0][0], strict=True)
    ):
        if index not in encrypted:
            is_proto = isinstance(value, onnx.TensorProto)
            model.graph.initializer.append(
                value if is_proto else numpy_helper.from_array(array(value))
            )
            model.graph.initializer[-1].name = info.name
    return model


def folded(case):
    model = with_constants(case, ())
    check_operators(model.graph.node, set())
    versions, builder = opsets(model), Builder()
    scope = Scope(model.graph, Tracer(builder))
    endings = Endings(builder, versions[""], False, 0.0)
    with np.errstate(all="ignore"):
        for node in model.graph.node:
            trace_node(builder, endings, scope, node, versions)
    return [scope.operand(info.name) for info in model.graph.output]


def real_inputs(case):
    kinds = [array(x).dtype for x in case.data_sets[0][0]]
    return [index for index, kind in enumerate(kinds) if kind in ("f2", "f4", "f8")]


def traced(case, encrypted):
    """The whole of each input is one sample."""
    inputs = case.data_sets[0][0]
    samples = {
        case.model.graph.input[index].name: array(inputs[index])[None] for index in encrypted
    }
    model = read_onnx(with_constants(case, encrypted), samples)
    with np.errstate(all="ignore"):
        return [result[0] for result in results(model, model.samples)]


def assert_expected(case, got, *, typed):
    for result, expected in zip(got, map(array, case.data_sets[0][1]), strict=True):
        assert result.shape == expected.shape
        if expected.dtype.kind in "OSU":
            assert result.astype(str).tolist() == expected.astype(str).tolist()
            continue
        assert result.dtype == expected.dtype or not typed
        if expected.dtype.kind in "biu":
            assert result.tolist() == expected.tolist()
        else:
            # The cases' own values are rounded at each step, and encrypted ones never are.
            rounding = {"float64": 1e-15, "float32": 1e-6, "float16": 2e-3, "bfloat16": 2e-2}.get(
                expected.dtype.name, 0
            )
            ours, theirs = result.astype(np.float64), expected.astype(np.float64)
            floor = rounding * np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, case.rtol, case.atol + floor)
