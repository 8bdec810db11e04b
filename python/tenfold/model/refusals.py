"""Samples that are refused one by one, and results that mask them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _native
from ..errors import RangeError

Errors: TypeAlias = Literal["raise", "mask"]


class Refusal(NamedTuple):
    """`cause` is "input" if the sample was not accepted, "range" if it took a later value beyond
    its range, and "group" if it was lost with the samples that share its ciphertexts."""

    cause: str
    message: str


# By sample. The first is the one to raise.
Refusals: TypeAlias = dict[int, Refusal]


def masks(errors: object) -> bool:
    if not (isinstance(errors, str) and errors in ("raise", "mask")):
        raise RangeError(f'errors is {errors!r}. Give "raise" or "mask".')
    return errors == "mask"


def by_sample(found: Iterable[_native.Refusal]) -> Refusals:
    refusals: Refusals = {}
    for refusal in found:
        refusals |= dict.fromkeys(refusal.samples, Refusal(refusal.cause, refusal.message))
    return refusals


def messages(refusals: Refusals) -> dict[int, str]:
    return {sample: refusals[sample].message for sample in sorted(refusals)}


def raise_first(refusals: Refusals) -> None:
    for refusal in refusals.values():
        raise RangeError(refusal.message)


def flags(samples: Collection[int], count: int) -> NDArray[np.bool_]:
    chosen = np.zeros(count, bool)
    chosen[list(samples)] = True
    return chosen


def masked_samples(values: Any) -> NDArray[np.bool_]:
    """Of a masked array: whether each sample has a masked value."""
    mask = np.ma.getmaskarray(values)
    return np.asarray(mask.any(axis=tuple(range(1, mask.ndim))))


def with_gaps(good: NDArray[Any], refused: NDArray[np.bool_]) -> np.ma.MaskedArray[Any, Any]:
    """NaN lies under the mask where the type has one, for code that drops the mask."""
    filler = np.nan if good.dtype.kind == "f" else np.ma.default_fill_value(good)
    data = np.full((len(refused), *good.shape[1:]), filler, good.dtype)
    data[~refused] = good
    mask = np.zeros(data.shape, bool)
    mask[refused] = True
    return np.ma.MaskedArray(data, mask, fill_value=filler)
