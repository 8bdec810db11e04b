"""Random programs over shapes and layouts, on a ring so small that modest arrays are tiled.

Each result is held against NumPy, against the sparse fallback, and against the depth that the
manual promises. `TENFOLD_LONG=20` runs twenty times as many.
"""

import math
import os

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tenfold
from tenfold import _native
from tenfold.array import contractions
from tenfold.array.vector import NativeVector

ROUNDS = int(os.environ.get("TENFOLD_LONG", "1"))
DEPTH, BOUND, MOST_VALUES = 3, 2**20, 2500
SIDES = [1, 2, 3, 5, 8, 12, 16, 20, 27, 32, 45, 70, 130, 300]


def make_context(scheme, tile_above):
    secret = (
        tenfold.ExactContext(DEPTH + 2, BOUND)
        if scheme == "exact"
        else tenfold.Context(DEPTH, precision=14, bound=BOUND)
    )
    return secret._wrap(secret._native.tiling_above(tile_above))


def flat_values(secret, vector):
    values = secret._native.decrypt(vector)
    return values[:, 0].view(np.int64) if values.ndim == 2 else values


def convolved(images, kernels, stride, padding):
    padded = np.pad(images, [(0, 0)] * (images.ndim - 2) + [(padding, padding)] * 2)
    windows = sliding_window_view(padded, kernels.shape[-2:], axis=(-2, -1))
    return np.einsum("...cijrs,fcrs->...fij", windows[..., ::stride, ::stride, :, :], kernels)


class Program:
    """A step takes a plain and an encrypted value, and gives both results and its levels."""

    def __init__(self, seed, secret, context):
        self.random, self.secret, self.context = np.random.default_rng(seed), secret, context
        self.is_exact = isinstance(secret, tenfold.ExactContext)

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def values(self, shape):
        return self.random.integers(-2, 3, shape)

    def shape(self):
        while True:
            shape = tuple(self.pick(SIDES) for _ in range(self.pick([2, 2, 2, 3, 3, 4])))
            if 60 < math.prod(shape) <= MOST_VALUES:
                return shape

    def fresh(self, shape, depth=DEPTH):
        a = self.values(shape)
        x = self.context.encrypt(a, batch_axis=self.pick([None] * 9 + [0] * bool(shape)))
        while x.depth > depth and not self.is_exact:
            x = x * 0.5 * 2
        return a, x

    def both(self, operation, a, x, levels=1):
        return operation(a), operation(x), levels

    def elementwise(self, a, x):
        shape = tuple(self.pick([length, length, 1]) for length in a.shape)
        shape = self.pick([a.shape, a.shape, shape, shape[1:]])
        b, y = self.fresh(shape, self.pick([self.promised, self.promised, DEPTH]))
        operation = self.pick([np.add, np.subtract, np.multiply])
        is_moved = shape != a.shape or x.batch_axis != y.batch_axis
        return operation(b, a), operation(y, x), (operation is np.multiply) + is_moved

    def with_plain(self, a, x):
        b = self.values(self.pick([(), a.shape, a.shape[-1:], (3, *a.shape)]))
        operation = self.pick([np.add, np.multiply])
        levels = operation is np.multiply or b.ndim > a.ndim
        return self.both(lambda v: operation(v, b), a, x, levels)

    def symmetric(self, a, x):
        side = min(a.shape[-2:])
        if a.shape[-2:] != (side, side):
            return self.both(lambda v: v[..., :side, :side], a, x)
        return self.both(lambda v: v + np.swapaxes(v, -1, -2), a, x)

    def transpose(self, a, x):
        order = self.random.permutation(a.ndim)
        return self.both(lambda v: np.transpose(v, order), a, x)

    def reshape(self, a, x):
        shapes = [(-1,), a.shape[::-1], (a.shape[0], -1), (-1, a.shape[-1]), (1, *a.shape)]
        shape = self.pick(shapes + [(k, -1) for k in (2, 3, 4, 5) if a.size % k == 0])
        return self.both(lambda v: v.reshape(shape), a, x, x.batch_axis is not None)

    def index(self, a, x):
        def part(length):
            start, stop = sorted(self.random.choice(length + 1, 2, replace=False).tolist())
            steps = [slice(None, None, step) for step in (1, 1, 1, -1, 2, -3)]
            return self.pick([*steps, slice(start, stop), slice(stop), start])

        key = tuple(map(part, a.shape))
        return self.both(lambda v: v[key], a, x)

    def total(self, a, x):
        axis, keep = self.pick([None, 0, *range(a.ndim), (0, -1)[: a.ndim]]), self.pick([0, 1])
        reduce = self.pick([np.sum] + [np.mean] * (not self.is_exact))
        rest, packing = a.size // len(a), x._packing
        is_free = axis == 0 and rest.bit_count() == 1 and packing.is_canonical
        levels = reduce is np.mean or not (axis is None or (is_free and x.batch_axis is None))
        return self.both(lambda v: reduce(v, axis, keepdims=bool(keep)), a, x, levels)

    def matmul(self, a, x):
        side, is_prepared = (
            self.pick([(), *((length,) for length in SIDES[:-3])]),
            self.pick([0, 1]),
        )
        is_left = self.pick([True, False])
        w = self.values((*side, a.shape[-min(2, a.ndim)]) if is_left else (a.shape[-1], *side))
        if w.ndim == 2 < a.ndim and self.pick([True, False]):
            w = self.values((*a.shape[:-2], *w.shape))
        given = self.context.prepare(w) if is_prepared else w
        return (w @ a, given @ x, 1) if is_left else (a @ w, x @ given, 1)

    def einsum(self, a, x):
        labels = list(range(a.ndim))
        own = [label for label in [*labels, a.ndim] if self.pick([True, False])]
        kept = [
            int(k) for k in self.random.permutation(list({*labels, *own})) if self.pick([1, 1, 0])
        ]
        w = self.values([(*a.shape, 3)[label] for label in own])
        got = contractions.einsum(x, labels, x._scheme._plain(w, "w"), own, kept)
        return np.einsum(a, labels, w, own, kept), got, 1

    def convolve(self, a, x):
        if a.ndim not in (3, 4) or min(a.shape[-2:]) < 3:
            return self.total(a, x)
        stride, padding = self.pick([1, 1, 2]), self.pick([0, 1])
        if self.is_exact or self.pick([True, True, False]):
            kernels = self.values((2, a.shape[-3], 3, 2))
            return (
                convolved(a, kernels, stride, padding),
                x.conv2d(kernels, None, stride, padding),
                1,
            )
        means = np.einsum("fc,rs->fcrs", np.eye(a.shape[-3]), np.full((2, 2), 0.25))
        return convolved(a, means, stride, padding), x.avg_pool2d(2, stride, padding), 1

    def move(self, a, x):
        axis = int(self.random.integers(a.ndim))
        widths = self.random.integers(0, 3, (a.ndim, 2)).tolist()
        return self.pick(
            [
                lambda: self.both(lambda v: np.roll(v, 5, axis), a, x),
                lambda: self.both(lambda v: np.flip(v, axis), a, x),
                lambda: self.both(lambda v: np.broadcast_to(v, (2, *v.shape)), a, x),
                lambda: self.both(lambda v: np.take(v, [0, -1, 0], axis), a, x),
                lambda: self.both(lambda v: np.cumsum(v, axis), a, x),
                lambda: self.both(lambda v: np.pad(v, widths), a, x),
            ]
        )()

    def join(self, a, x):
        axis = int(self.random.integers(a.ndim))
        b, y = self.fresh((*a.shape[:axis], self.pick([1, 3, 16]), *a.shape[axis + 1 :]))
        y = self.pick([b, y])
        return np.concatenate([b, a], axis), np.concatenate([y, x], axis), 1

    def state(self, a, x):
        """The padding holds zero, which is outside the interval, and must not be checked."""
        low = 1 - math.floor(a.min())
        stated = x + low if self.is_exact else (x + low).within(0.5, a.max() + low + 1)
        return a, tenfold.load((stated - low).to_bytes(), self.context), 0

    def check(self, a, x):
        got = self.secret.decrypt(x)
        assert got.shape == a.shape
        assert np.abs(got - a).max(initial=0) <= min(x.error, 0.01 * max(1, np.abs(a).max()))
        # Every copy is there, and nothing else is.
        flat = flat_values(self.secret, x._vector.native)
        assert np.abs(flat - x._packing.scatter(a)).max() <= x.error
        assert self.is_exact or x._vector.is_converted or x.depth >= self.promised

    def run(self):
        steps = [self.elementwise, self.total, self.matmul, self.transpose, self.reshape] * 2
        steps += [self.with_plain, self.index, self.einsum, self.move, self.join, self.state]
        steps += [self.convolve, *[self.transpose] * 3]
        (a, x), self.promised, done = self.fresh(self.shape()), DEPTH, 0
        while self.promised > 0 and done < 5 and a.ndim and a.size <= MOST_VALUES:
            try:
                a, x, levels = self.pick(steps + [self.symmetric] * (a.ndim > 1))(a, x)
            except tenfold.DepthError:
                assert self.promised == 1 or x._vector.is_converted
                break
            if np.abs(a := np.asarray(a)).max() > BOUND / 4096:
                break
            self.promised, done = self.promised - levels, done + 1
            self.check(a, x)
            yield x


@pytest.fixture
def beside_the_fallback(monkeypatch):
    """Each contraction is also done by a sparse matrix, which must agree and be no shallower."""
    contract, secrets = NativeVector.contract, []

    def compared(self, packing, operation, weights, target):
        vector, result = contract(self, packing, operation, weights, target)
        if self.depth:
            values = None if weights is None else np.asarray(weights)
            given = None if values is None else (self._operand(values.ravel()), values.shape)
            array = _native.Array(self.native, packing)
            sparse = array.contract(operation, given, result, sparse=True).vector
            ours, theirs = (flat_values(secrets[0], own) for own in (vector.native, sparse))
            assert np.abs(ours - theirs).max() <= vector.error + sparse.error
            assert vector.depth >= sparse.depth or packing.spare or not vector.error
        return vector, result

    monkeypatch.setattr(NativeVector, "contract", compared)
    return secrets


@pytest.mark.usefixtures("tiny_ring")
@pytest.mark.parametrize(
    ("scheme", "tile_above", "programs"), [("real", 100, 60), ("real", 0, 10), ("exact", 100, 20)]
)
def test_random_programs_equal_numpy(scheme, tile_above, programs, beside_the_fallback):
    secret = make_context(scheme, tile_above)
    beside_the_fallback.append(secret)
    contexts, results = [secret, secret, secret.public()], []
    for seed in range(ROUNDS * programs):
        results += [
            (x._packing.is_row_major, x._packing.is_canonical, x._vector.is_converted)
            for x in Program(seed, secret, contexts[seed % 3]).run()
        ]
    row_major, canonical, converted = np.mean(results, axis=0)
    if tile_above:
        assert row_major < 0.7
        assert canonical < 0.9
    assert converted < 0.05 if tile_above else not converted
