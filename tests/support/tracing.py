"""Holds traced graphs against onnxruntime, without encryption."""

import numpy as np

from onnx_graphs import Net, reference
from tenfold.compiler.frontends.onnx.reader import read_onnx
from tenfold.compiler.frontends.samples import results
from tenfold.compiler.ir.graph import Activation, Affine, Input
from tenfold.model.steps import Interface


def samples(*shape, scale=1.0):
    return Net(1).weights(8, *shape, scale=scale)


def activations(graph):
    return [node for node in graph.nodes if isinstance(node, Activation)]


def activation_depth(graph):
    depths = []
    for node in graph.nodes:
        before = max((depths[i] for i in node.operands), default=0)
        depths.append(before + isinstance(node, Activation))
    return max(depths)


def assert_valid(traced):
    """What the other passes, and a client, rely on."""
    graph = traced.graph
    assert graph.nodes[: len(traced.samples)] == graph.inputs
    reads = [out.node for out in graph.outputs] + [i for n in graph.nodes for i in n.operands]
    for index, node in enumerate(graph.nodes):
        assert isinstance(node, Input) or (index in reads and max(node.operands) < index)
        if isinstance(node, Affine):
            assert len(set(node.operands)) == len(node.terms)
            assert all(m.shape == (node.size, graph.nodes[i].size) for i, m in node.terms)
        if isinstance(node, Activation):
            assert isinstance(graph.nodes[node.operand], Affine)
            assert reads.count(node.operand) == 1
    shapes = [[x.shape for x in part] for part in (graph.inputs, graph.outputs)]
    Interface.loads(traced.interface).check(*shapes)


def assert_gives(traced, expected):
    assert_valid(traced)
    expected = expected if isinstance(expected, tuple | list) else (expected,)
    for got, wanted in zip(results(traced, traced.samples), expected, strict=True):
        assert got.shape == wanted.shape
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)
        else:
            assert got.tolist() == wanted.tolist()


def check(model, *inputs):
    """Compares with onnxruntime, and returns the graph."""
    traced = read_onnx(model, inputs[0] if len(inputs) == 1 else inputs)
    assert_gives(traced, reference(model, *inputs))
    return traced.graph


def check_operator(op_type, shapes, encrypted, **attributes):
    """Checks one node without a batch axis; `encrypted` lists the operands that are inputs."""
    net = Net()
    operands = [net.input(*s) if i in encrypted else net.weights(*s) for i, s in enumerate(shapes)]
    if not encrypted:
        net.input(2)
    inputs = [net.weights(3, *shapes[i]) for i in encrypted] or [net.weights(3, 2)]
    check(net.model(net.op(op_type, *operands, **attributes)), *inputs)
