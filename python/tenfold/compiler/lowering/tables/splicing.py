"""Finished graphs as one, which has all their inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from scipy.sparse import csr_array

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import (
    Affine,
    Graph,
    Node,
    Output,
    renumbered,
)
from tenfold.compiler.ir.linear import Sparse

from .affine import INPUT


def splice(graphs: Sequence[Graph], placings: Sequence[csr_array], bias: Floats) -> Graph:
    """Its output is `bias` plus each graph's output times its matrix in `placings`."""
    inputs = [node for graph in graphs for node in graph.inputs]
    nodes: list[Node] = [replace(x, name=f"{INPUT}{i or ''}") for i, x in enumerate(inputs)]
    terms, first = [], 0
    for graph, placing in zip(graphs, placings, strict=True):
        count = len(graph.inputs)
        moved = {i: first + i for i in range(count)}
        moved |= {i: len(nodes) + i - count for i in range(count, len(graph.nodes))}
        nodes += [renumbered(node, moved) for node in graph.nodes[count:]]
        terms.append((moved[graph.outputs[0].node], Sparse(placing)))
        first += count
    nodes.append(Affine(tuple(terms), bias, bias.shape, "Members"))
    return Graph(tuple(nodes), (Output("y", bias.shape, len(nodes) - 1),))
