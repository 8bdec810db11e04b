"""Pairing: two ciphertexts travel as one, in the real and the imaginary parts of its slots.

That halves a request or a reply, and changes no layout or plan. A paired input also halves the
products of the matrices that read it, but each of their results takes a conjugation.
"""

from __future__ import annotations

from typing import NamedTuple

from ..ir.graph import Affine, Input
from .packing import Packed

# What it takes to make, send and read one limb, in the units of a program's cost.
_TRANSFER_COST = 32


class Pairing(NamedTuple):
    """The numbers of the inputs, and of the outputs, that are paired."""

    inputs: frozenset[int] = frozenset()
    outputs: frozenset[int] = frozenset()

    def transfer_cost(self, packed: Packed, input_limbs: int, output_limbs: int) -> int:
        def sent(node: int, paired: bool) -> int:
            return -(-packed.ciphertexts(node) // (2 if paired else 1))

        graph = packed.graph
        request = sum(sent(i, i in self.inputs) for i in range(len(graph.inputs)))
        reply = sum(sent(own.node, i in self.outputs) for i, own in enumerate(graph.outputs))
        return _TRANSFER_COST * (request * input_limbs + reply * output_limbs)


UNPAIRED = Pairing()


def pairings(packed: Packed, encrypted_weights: bool, shareable: bool) -> list[Pairing]:
    """The choices for the cost to decide between. The first pairs nothing."""
    if encrypted_weights or shareable:
        # Their noise must be measured, and only empty imaginary parts can do that.
        return [UNPAIRED]
    nodes, ends = packed.graph.nodes, [output.node for output in packed.graph.outputs]
    # Only a matrix can part a pair, and only a batch has rotations that leave it whole.
    inputs = frozenset(
        index
        for index in range(len(packed.graph.inputs))
        if packed.group_size > 1
        and packed.ciphertexts(index) > 1
        and index not in ends
        # A conjugation's noise is harmless only before a rescale.
        and not any(index in nodes[number].operands for number in packed.moves)
        and all(isinstance(node, Affine) for node in nodes if index in node.operands)
    )
    # Decryption reads the noise from the imaginary parts. A linear model can do without that, since
    # its noise is the same for every input.
    linear = all(isinstance(node, Input | Affine) for node in nodes)
    outputs = frozenset(i for i, end in enumerate(ends) if linear and packed.ciphertexts(end) > 1)
    none = frozenset[int]()
    choices = (Pairing(own, other) for own in (none, inputs) for other in (none, outputs))
    return list(dict.fromkeys(choices))
