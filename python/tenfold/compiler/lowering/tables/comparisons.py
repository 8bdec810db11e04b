"""Exact comparisons of the client's digits with the server's thresholds.

Each position of a vector holds one comparison. For each digit, "greater" and "equal" are linear in
the client's 16 flags, and a block of 16 positions lies in the same slots as those flags, so the
first matrices have few diagonals. Products then merge neighbouring digits until one is left, in
logarithmic depth (Garay, Schoenmakers and Villegas, PKC 2007).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import vstack

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.builder import Builder
from tenfold.compiler.ir.linear import Sparse
from tenfold.compiler.ir.matrices import row_matrix
from tenfold.compiler.ir.tensor import Value
from tenfold.model.steps.before import BASE

# With a * (a + 1) = 1, and bits g, e and low of which g and e are not both set,
# g + e * low = (a * g + low) * (1 + a * g + e - low). So a merge is one product with no sum after
# it, and the large matrix that follows the last merge has one operand.
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Form:
    """By position, `bias` plus a weighted sum of a few elements of a vector."""

    weights: Floats
    columns: NDArray[np.int64]
    bias: Floats

    def __add__(self, other: Form) -> Form:
        weights = np.hstack([self.weights, other.weights])
        return Form(weights, np.hstack([self.columns, other.columns]), self.bias + other.bias)

    def scaled(self, factor: float, shift: float = 0.0) -> Form:
        return Form(self.weights * factor, self.columns, self.bias * factor + shift)


def digit_order(count: int) -> list[int]:
    """The digit (0 is the top) at each place of the input. The two of a first merge are
    neighbours; later merges pair the halves of a vector, which takes one rotation."""
    pairs = [0]
    while len(pairs) < count // 2:
        pairs = [2 * pair for pair in pairs] + [2 * pair + 1 for pair in pairs]
    return [2 * pair + low for pair in pairs for low in (0, 1)]


def block_order(count: int, blocks: int) -> list[int]:
    """The block at each place of the input, for `count` digits.

    Each further block adds to one of the digits at the first places, the earlier block to the
    higher digit. All then lie equally far from their digit, and share their diagonals.
    """
    digits = digit_order(count)
    helped = digits[: blocks - count]
    return digits + [count + sorted(helped).index(digit) for digit in helped]


def compare(builder: Builder, flags: Value, greater: Floats, equal: Floats, count: int) -> Value:
    """By position, 1 if the first of `count` digits that is not equal is greater, else 0.

    `flags` has the shape `(blocks, size)`, flattened, in `block_order`. `greater` and `equal` have
    the shape `(blocks, size, 17)`: weights on the flags of the position's block, and a bias.
    """
    blocks, size, _ = greater.shape
    position = np.arange(size)[:, None]
    own = position // BASE * BASE + np.arange(BASE)
    states = [
        [Form(x[block, :, :-1], place * size + own, x[block, :, -1]) for x in (greater, equal)]
        for place, block in enumerate(block_order(count, blocks))
    ]
    states, further = states[:count], states[count:]
    for state, more in zip(states, further, strict=False):
        state[:] = (a + b for a, b in zip(state, more, strict=True))
    highs, lows, value = states[::2], states[1::2], flags
    builder.operator = "Compare"
    while True:
        left, right = [], []
        for (high, same), (low, low_same) in zip(highs, lows, strict=True):
            left.append(high.scaled(_GOLDEN) + low)
            right.append(high.scaled(_GOLDEN, 1.0) + same + low.scaled(-1.0))
            if len(highs) > 1:
                left.append(low_same)
                right.append(same)
        value = builder.multiply(_apply(builder, left, value), _apply(builder, right, value))
        if len(highs) == 1:
            return value
        ones, zeros = np.ones((size, 1)), np.zeros(size)
        parts = [Form(ones, place * size + position, zeros) for place in range(len(left))]
        states = [parts[place : place + 2] for place in range(0, len(parts), 2)]
        highs, lows = states[: len(states) // 2], states[len(states) // 2 :]


def _apply(builder: Builder, forms: Sequence[Form], x: Value) -> Value:
    matrix = vstack([row_matrix(form.weights, form.columns, x.size) for form in forms], "csr")
    # Zeros stay: the pattern decides the public keys, so it must not depend on the thresholds.
    matrix.sum_duplicates()
    bias = np.concatenate([form.bias for form in forms])
    return builder.add(builder.linear(Sparse(matrix), x, bias.shape, None), bias)
