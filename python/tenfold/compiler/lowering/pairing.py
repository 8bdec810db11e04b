"""How requests and replies are made smaller, with no change to any layout or plan.

*Pairing* lets two ciphertexts travel as one, in the real and the imaginary parts of its slots. A
paired input also halves the products of the matrices that read it, but each of their results takes
a conjugation. A *projected* input leaves out what real, repeating slots do not need, and the server
restores it with a rotation for each halving.
"""

from __future__ import annotations

from typing import NamedTuple

from ..ir.graph import Affine, Input
from .packing import Packed

# The core takes no shorter projection.
_LEAST_PROJECTED = 1024


class Pairing(NamedTuple):
    """The numbers of the inputs, and of the outputs, that are paired."""

    inputs: frozenset[int] = frozenset()
    outputs: frozenset[int] = frozenset()
    # The other inputs are projected to this many slots, or to their period. With 0, none is.
    projected: int = 0

    def kept(self, packed: Packed, index: int) -> int:
        """The values in each limb of this input as it is sent, or 0 if it is not projected."""
        if not self.projected or index in self.inputs:
            return 0
        return max(self.projected, packed.period(index) * packed.group_size)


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


def projections(packed: Packed, pairing: Pairing) -> list[Pairing]:
    """The same with each length of projection, longest first."""
    others = [i for i in range(len(packed.graph.inputs)) if i not in pairing.inputs]
    periods = (packed.period(index) * packed.group_size for index in others)
    least = max(min(periods, default=packed.degree), min(_LEAST_PROJECTED, packed.degree // 2))
    lengths = (packed.degree >> halvings for halvings in range(1, packed.degree.bit_length()))
    return [pairing._replace(projected=length) for length in lengths if length >= least]
