"""What exporters of tabular models write in forms of their own: imputation, and last steps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from tenfold._util.conversion import Floats, as_table
from tenfold.errors import ShapeError, UnsupportedError
from tenfold.model.steps import Table, before

from .file import ML_DOMAIN, decode, operator_name
from .operators.operands import Attributes

IMPUTER = "ai.onnx.ml.Imputer"
IMPUTER_DISCLOSURE = "The client fills missing values, so the spec holds what it fills them with."

# Each node's operator and inputs: an earlier node's index, "scores", "count" or a constant.
_ONE_AGAINST_REST: Sequence[tuple[Any, ...]] = (
    ("Mul", "scores", -1.0),
    ("Exp", 0),
    ("Add", 1, 1.0),
    ("Reciprocal", 2),
    ("ReduceSum", 3, 1.0),
    # These only keep a sum that has underflowed from dividing by zero.
    ("Cast", 4),
    ("Not", 5),
    ("Cast", 6),
    ("Add", 3, 7),
    ("Mul", 7, "count"),
    ("Add", 4, 9),
    ("Div", 8, 10),
)


def simplified(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The nodes, with normalised sigmoids and links written so that the client can compute them."""
    nodes, length = list(graph.node), len(_ONE_AGAINST_REST)
    for start in reversed(range(len(nodes) - length + 1)):
        run = nodes[start : start + length]
        if _is_one_against_rest(run, graph):
            sigmoid = helper.make_node("Sigmoid", run[0].input[:1], run[3].output, run[3].name)
            shares = helper.make_node(
                "Normalizer", run[3].output, run[-1].output, domain=ML_DOMAIN, norm="L1"
            )
            nodes[start : start + length] = sigmoid, shares
    if [x.op_type for x in nodes[-3:]] == ["TreeEnsembleRegressor", "Exp", "Mul"]:
        nodes[-2:] = _with_exp_last(nodes[-2], nodes[-1], graph)
    return nodes


def _with_exp_last(
    exp: onnx.NodeProto, product: onnx.NodeProto, graph: onnx.GraphProto
) -> list[onnx.NodeProto]:
    """XGBoost's exports multiply by the base score after the link."""
    stored = [decode(x) for x in graph.initializer if [*exp.output, x.name] == product.input]
    is_output = any(info.name in exp.output for info in graph.output)
    if is_output or not (stored and stored[0].dtype.kind == "f" and (stored[0] > 0).all()):
        return [exp, product]
    shift, value = f"log({product.input[1]})", onnx.numpy_helper.from_array(np.log(stored[0]))
    return [
        helper.make_node("Constant", [], [shift], value=value),
        helper.make_node("Add", [*exp.input, shift], exp.output, product.name),
        helper.make_node("Exp", exp.output, product.output, exp.name),
    ]


def _is_one_against_rest(run: Sequence[onnx.NodeProto], graph: onnx.GraphProto) -> bool:
    if [(x.op_type, len(x.output)) for x in run] != [(x[0], 1) for x in _ONE_AGAINST_REST]:
        return False
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node, (_, *wanted) in zip(run, _ONE_AGAINST_REST, strict=True):
        given: list[Any] = list(node.input)
        settings = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        given += [settings["axes"]] if "axes" in settings else []
        if len(given) != len(wanted) or settings.get("keepdims") == 0:
            return False
        for name, part in zip(given, wanted, strict=True):
            if isinstance(part, int) and name != run[part].output[0]:
                return False
            if isinstance(part, float):
                value = decode(stored[name]) if isinstance(name, str) and name in stored else name
                if np.ravel(value).tolist() != [part]:
                    return False
    return any(a.i == onnx.TensorProto.BOOL for a in run[5].attribute)


def first_imputer(nodes: Sequence[onnx.NodeProto], inputs: Sequence[str]) -> onnx.NodeProto | None:
    """The client runs it, so nothing else may read the model's input."""
    found = [node for node in nodes if operator_name(node) == IMPUTER]
    readers = [node for node in nodes if set(node.input) & set(inputs)]
    if found and (len(found) > 1 or readers != found or len(inputs) > 1):
        raise UnsupportedError(
            "Imputer must be the only reader of the model's only input. Export the "
            "model from there on, or compile the scikit-learn pipeline itself."
        )
    return found[0] if found else None


def read_table(samples: Any) -> Floats:
    """NaN may be among them."""
    table = as_table(samples.toarray() if hasattr(samples, "toarray") else samples, "the table")
    if table.ndim != 2 or not table.size:
        raise ShapeError(f"the samples have shape {table.shape}. Give a table of one or more rows.")
    return table


def read_imputer(attributes: Attributes, samples: Floats, names: tuple[str, ...] | None) -> Table:
    width, values = samples.shape[1], attributes.get("imputed_value_floats", ())
    if not values or not math.isnan(attributes.get("replaced_value_float", 0.0)):
        raise UnsupportedError("only NaN can be imputed. Mark missing values with NaN.")
    if len(values) not in (1, width):
        raise ShapeError(f"the samples have {width} columns. Give the model's {len(values)}.")
    fill = before.Fill(tuple(range(width)), tuple(np.broadcast_to(values, width).tolist()))
    return Table(width, names, (fill,), (tuple(range(width, 2 * width)),))
