"""Joins small inputs that feed the same layers, as the one-hot columns of a table do.

Each input would otherwise take a ciphertext, and rotations, of its own.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from scipy import sparse

from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.graph import Affine, Graph, Input, renumbered
from tenfold.compiler.ir.linear import Linear, Sparse

# Larger inputs, and those with larger matrices, fill enough of a ciphertext as they are.
_MOST_VALUES, _MOST_USES = 1024, 1 << 18


def merged(graph: Graph, names: Collection[str]) -> tuple[Graph, list[list[str]]]:
    """Only the inputs with these names are joined. Also gives, by new input, the old ones."""
    readers = defaultdict[int, list[int]](list)
    for number, node in enumerate(graph.nodes):
        for operand in node.operands:
            readers[operand].append(number)

    def is_small(number: int, reader: int) -> bool:
        node = graph.nodes[reader]
        return type(node) is Affine and dict(node.terms)[number].uses <= _MOST_USES

    groups, ends = defaultdict[object, list[int]](list), {x.node for x in graph.outputs}
    for number, given in enumerate(graph.inputs):
        joins = given.name in names and given.size <= _MOST_VALUES and number not in ends
        joins = joins and all(is_small(number, reader) for reader in readers[number])
        groups[tuple(readers[number]) if joins else number].append(number)

    nodes = list(graph.nodes)
    for first, *others in (group for group in groups.values() if group[1:]):
        size = sum(nodes[number].size for number in (first, *others))
        nodes[first] = Input(nodes[first].label, (size,))
        for reader in readers[first]:
            node = nodes[reader]
            assert isinstance(node, Affine)
            terms = dict(node.terms)
            terms[first] = _side_by_side([terms[first], *map(terms.pop, others)])
            nodes[reader] = replace(node, terms=tuple(terms.items()))
    kept = [*(group[0] for group in groups.values()), *range(len(graph.inputs), len(nodes))]
    moved = {old: new for new, old in enumerate(kept)}
    outputs = tuple(replace(output, node=moved[output.node]) for output in graph.outputs)
    joined = Graph(tuple(renumbered(nodes[old], moved) for old in kept), outputs)
    return joined, [[graph.inputs[number].name for number in group] for group in groups.values()]


def _side_by_side(parts: list[Linear]) -> Linear:
    matrix = sparse.csr_array(sparse.hstack([part.sparse() for part in parts], format="csr"))
    is_dense = matrix.nnz == matrix.shape[0] * matrix.shape[1]
    return contractions.dense(matrix.toarray()) if is_dense else Sparse(matrix)
