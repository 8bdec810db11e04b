"""The memory that compiling trees will take, judged before they are made into a graph."""

from __future__ import annotations

from tenfold._util import memory
from tenfold.errors import OutOfMemoryError

# Trees are alike enough for their whole peak to be known: so much for each split, and so much for
# the interpreter and the samples.
_PER_SPLIT, _BESIDE_TREES = 8_000, 400 << 20
# Below this, `memory=` is left to the server's exact figure.
_SMALL = 1 << 30


def check_trees(splits: int, allowed: float | None) -> None:
    """`allowed` is `memory=`. A large ensemble takes about as much to compile as to serve."""
    count, what = _PER_SPLIT * splits, f"compiling trees of {splits:,} splits"
    fix = "Fit fewer or smaller trees, with n_estimators=, max_depth= or max_leaf_nodes=."
    if allowed is not None and count > max(allowed - _BESIDE_TREES, _SMALL):
        raise OutOfMemoryError(
            f"{what} needs at least {memory.readable(count + _BESIDE_TREES)} of memory, and "
            f"memory= allows {memory.readable(allowed)}. {fix}"
        )
    memory.require(count, what, fix)
