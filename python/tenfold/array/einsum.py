"""`np.einsum` and `np.tensordot`, for any mix of plain and encrypted operands."""

from __future__ import annotations

import itertools
import math
import operator
import string
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._native import Product
from ..errors import ShapeError
from . import contractions, maps, ranges
from .operands import axis_indices, is_encrypted, numpy_rules, together
from .packing import Places, reserve
from .products import contracted

if TYPE_CHECKING:
    from .array import EncryptedArray

# In NumPy's order, which is that of an implicit result's axes.
_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Term(NamedTuple):
    """An operand, and a label for each of its axes."""

    array: Any
    labels: tuple[int, ...]

    @property
    def lengths(self) -> dict[int, int]:
        return dict(zip(self.labels, self.array.shape, strict=True))


def einsum(*arguments: Any, optimize: Any = False) -> EncryptedArray:
    """The order of the products is always chosen here, so `optimize` changes nothing."""
    subscripts, operands = _as_text(arguments)
    operands = _in_one_scheme(operands)
    with numpy_rules("take this einsum"):
        # NumPy judges the subscripts, at no cost if every axis has length 1.
        np.einsum(subscripts, *(np.zeros((1,) * x.ndim) for x in operands))
    labels, result = _labels(subscripts.replace(" ", ""), [x.ndim for x in operands])
    return _contract([*map(_Term, operands, labels)], result)


def tensordot(a: Any, b: Any, axes: Any = 2) -> EncryptedArray:
    a, b = _in_one_scheme([a, b])
    with numpy_rules("use these axes"):
        if np.iterable(axes):
            left, right = axes
        else:
            left, right = range(-operator.index(axes), 0), range(axes)
    left, right = axis_indices(left, a.ndim), axis_indices(right, b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ShapeError(
            f"cannot sum axes {left} of shape {a.shape} against axes {right} of shape {b.shape}. "
            "Name as many of each, and of equal lengths."
        )
    first, paired = tuple(range(a.ndim)), dict(zip(right, left, strict=True))
    second = tuple(paired.get(axis, a.ndim + axis) for axis in range(b.ndim))
    result = tuple(label for label in first + second if label not in left)
    return _contract([_Term(a, first), _Term(b, second)], result)


def _as_text(arguments: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """The subscripts and the operands, also if each operand is followed by a list of its axes."""
    if isinstance(arguments[0], bytes):
        return arguments[0].decode("latin-1"), arguments[1:]
    if isinstance(arguments[0], str):
        return arguments[0], arguments[1:]
    letters = dict[Any, str]([*enumerate(_LETTERS), (Ellipsis, "...")])

    def text(axes: Any) -> str:
        with numpy_rules("take this einsum"):
            return "".join(letters.get(axis, "?") for axis in axes)

    result = f"->{text(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(text, arguments[1::2])) + result, arguments[:-1:2]


def _in_one_scheme(operands: Sequence[Any]) -> list[Any]:
    arrays = together(*filter(is_encrypted, operands))
    as_plain, bound = arrays[0]._scheme._plain, iter(arrays)
    return [next(bound) if is_encrypted(x) else as_plain(x, "an operand") for x in operands]


def _labels(subscripts: str, ranks: list[int]) -> tuple[list[tuple[int, ...]], tuple[int, ...]]:
    """Of each operand, and of the result. The axes of an ellipsis are numbered from its end."""

    def read(text: str, rank: int) -> tuple[int, ...]:
        before, _, after = text.partition("...")
        hidden = range(len(_LETTERS), len(_LETTERS) + rank - len(before) - len(after))
        return (*map(_LETTERS.index, before), *reversed(hidden), *map(_LETTERS.index, after))

    given, arrow, wanted = subscripts.partition("->")
    labels = [*map(read, given.split(","), ranks)]
    counts = Counter(itertools.chain(*labels))
    if not arrow:
        once = (letter for label, letter in enumerate(_LETTERS) if counts[label] == 1)
        wanted = "..." + "".join(once)
    hidden = sum(label >= len(_LETTERS) for label in counts)
    return labels, read(wanted, len(wanted.replace("...", "")) + hidden)


def _lengths(terms: Sequence[_Term]) -> dict[int, int]:
    """Of each label. A length of 1 broadcasts, but not within one operand."""
    lengths: dict[int, int] = {}
    for term in terms:
        for label, length in zip(term.labels, term.array.shape, strict=True):
            known = lengths.get(label, 1)
            if length != term.lengths[label] or 1 != length != known != 1:
                shapes = " and ".join(str(own.array.shape) for own in terms)
                raise ShapeError(
                    f"the subscripts give one name to axes of different lengths, in {shapes}. "
                    "Check them against the shapes."
                )
            lengths[label] = known if length == 1 else length
    return lengths


def _contract(terms: list[_Term], result: tuple[int, ...]) -> EncryptedArray:
    """All plain operands become one, and then operands are multiplied in pairs, the freshest first.
    The plain one goes with an encrypted one that has a level to spare, if any has."""
    lengths = _lengths(terms)
    arrays = [term for term in terms if is_encrypted(term.array)]
    plain = [term for term in terms if not is_encrypted(term.array)]

    def kept(pair: Sequence[_Term], others: Sequence[_Term]) -> tuple[int, ...]:
        """The labels of this pair's product."""
        needed = {*result, *(label for term in others for label in term.labels)}
        own = dict.fromkeys(label for term in pair for label in term.labels)
        return tuple(label for label in own if label in needed) if others else result

    scheme = arrays[0].array._scheme
    weights = _merged(scheme, plain, kept(plain, arrays), lengths) if plain else None
    if len(arrays) == 1:
        return _weighted(arrays[0], weights, result)
    pool = arrays + ([weights] if weights else [])
    while len(pool) > 1:
        choices = []
        for pair in itertools.combinations(range(len(pool)), 2):
            own, others = [pool[i] for i in pair], [x for i, x in enumerate(pool) if i not in pair]
            labels = kept(own, others)
            work = math.prod(lengths[label] for label in {*own[0].labels, *own[1].labels})
            choices.append((-_depth_after(own[0], own[1], labels), work, pair, own, others, labels))
        *_, (a, b), others, labels = min(choices)
        pool = [_Term(_multiplied(a, b, labels), labels), *others]
    product: EncryptedArray = pool[0].array
    return product


def _is_elementwise(a: _Term, b: _Term) -> bool:
    return a.labels == b.labels and a.array.shape == b.array.shape and _is_distinct(a)


def _is_distinct(term: _Term) -> bool:
    return len(set(term.labels)) == len(term.labels)


def _depth_after(a: _Term, b: _Term, labels: tuple[int, ...]) -> int:
    """The least that their product is sure to have. `a` is encrypted."""
    if not is_encrypted(b.array):
        return int(a.array.depth - 1)
    is_simple = _is_elementwise(a, b) and labels in (a.labels, ())
    return int(min(a.array.depth, b.array.depth) - 2 + is_simple)


def _multiplied(a: _Term, b: _Term, labels: tuple[int, ...]) -> EncryptedArray:
    """`a` is encrypted."""
    if not is_encrypted(b.array):
        return _weighted(a, b, labels)
    if _is_elementwise(a, b) and a.array._packing == b.array._packing and labels in (a.labels, ()):
        product: EncryptedArray = a.array * b.array
        return product if labels else product.sum()
    loop = Product.einsum(a.array.shape, a.labels, b.array.shape, b.labels, labels)
    return contracted(a.array, b.array, loop)


def _numbered(terms: Sequence[_Term], result: Sequence[int]) -> list[Any]:
    """The arguments of `np.einsum`, which takes only small labels."""
    labels = sorted({label for term in terms for label in term.labels})
    pairs = ((term.array, [*map(labels.index, term.labels)]) for term in terms)
    return [*itertools.chain(*pairs), [*map(labels.index, result)]]


def _merged(
    scheme: Any, terms: list[_Term], labels: tuple[int, ...], lengths: dict[int, int]
) -> _Term:
    """The product of plain operands."""
    if len(terms) == 1 and terms[0].labels == labels:
        return terms[0]
    reserve(math.prod(lengths[label] for label in labels))
    exact = [_Term(scheme._unrounded(term.array), term.labels) for term in terms]
    with numpy_rules("multiply the plain operands"):
        product = np.einsum(*_numbered(exact, labels), optimize=exact[0].array.dtype != object)
    return _Term(scheme._plain(product, "the plain operands' product"), labels)


def _weighted(x: _Term, weights: _Term | None, result: tuple[int, ...]) -> EncryptedArray:
    """The einsum of one encrypted operand, in one level at most."""
    if _is_distinct(x):
        values, labels = weights or (None, ())
        return contractions.einsum(x.array, x.labels, values, labels, result)
    # A diagonal is no contraction, so NumPy takes it of the positions.
    array, lengths = x.array, _lengths([x, weights] if weights else [x])
    packing, loop = array._packing.like(tuple(lengths[label] for label in result)), [*lengths]
    reserve(math.prod(lengths.values()))

    def spread(values: Any, labels: tuple[int, ...]) -> Places:
        """With an axis for each index of the loop."""
        own = [label for label in loop if label in labels]
        ordered = np.asarray(np.einsum(*_numbered([_Term(values, labels)], own)), values.dtype)
        return np.expand_dims(ordered, [i for i, label in enumerate(loop) if label not in labels])

    view = array._view()
    source, rows = view.at(spread(view.places, x.labels)), spread(packing.places(), result)
    vector = maps.apply(source, rows, spread(*weights) if weights else None, packing.size)
    return ranges.magnified(array, array._with(vector, packing))
