"""Random programs on real arrays, with inputs from the whole accepted range, against NumPy.

Each result must be within its `error`, or be refused. `TENFOLD_LONG=20 pytest -s` runs twenty times
as many programs, and prints the counts.
"""

import collections
import functools
import os

import numpy as np
import pytest

import tenfold
from tenfold import functions

ROUNDS = int(os.environ.get("TENFOLD_LONG", "1"))
PROGRAMS = 60
SETTINGS = [(3, 20, 100), (2, 8, 1), (7, 16, 10), (9, 12, 128), (4, 24, 1e4)]
SHAPES = [(), (1,), (5,), (8,), (3, 5), (40, 3), (300,)]
FUNCTIONS = [
    (functions.sigmoid, lambda t: (1 + np.tanh(t / 2)) / 2),
    (functions.tanh, np.tanh),
    (functions.exp, np.exp),
    (functions.log, np.log),
    (functions.sqrt, np.sqrt),
    (functions.reciprocal, np.reciprocal),
    (functions.relu, lambda t: np.maximum(t, 0)),
    (functions.absolute, np.abs),
    (functools.partial(functions.apply, np.floor), np.floor),
]


@functools.cache
def contexts(settings):
    secret = tenfold.Context(*settings)
    return secret, secret.public()


class Program:
    """Each step takes a plain and an encrypted value, and returns both of its results."""

    def __init__(self, seed, settings):
        self.random = np.random.default_rng(seed)
        self.secret, public = contexts(settings)
        self.context = self.pick([self.secret, self.secret, public])
        # Whether all that the program stated was true, and no value was beyond the bound.
        self.is_fair = True

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def fresh(self, shape):
        size = self.context.bound * self.pick([1, 1, 0.1, 0.01])
        values = self.pick(
            [
                self.random.uniform(-size, size, shape),
                self.random.uniform(size / 10, size, shape),
                self.random.choice([-size, 0, size], shape),
                np.full(shape, size),
            ]
        )
        axis = self.pick([None, 0]) if len(shape) > 1 else None
        within = self.pick([None, (min(values.min(), 0), size)])
        return values, self.context.encrypt(values, batch_axis=axis, within=within)

    def interval(self, a):
        """It holds the values with room, or ends on them, or leaves some out, barely or by far."""
        low, high = float(a.min()), float(a.max())
        width = high - low or abs(high) or 1.0
        cuts = [self.pick([0, 0, 0, -0.05, -0.05, -0.5, -0.5, 1e-9, 1e-5, 0.01, 0.4]) for _ in "lh"]
        self.is_fair &= max(cuts) <= 0
        return low + cuts[0] * width, max(high, low + width) - cuts[1] * width

    def factor(self, shape=()):
        size = self.pick([1, 1, 1, 3, 0.01, 1e-7, 1e-13, 1e6, 1e13])
        return self.pick([np.full(shape, size), self.random.uniform(-size, size, shape)])

    def arithmetic(self, a, x):
        operation = self.pick([np.add, np.subtract, np.multiply])
        b, y = self.pick([(a, x), self.fresh(a.shape), self.fresh(())])
        return operation(a, b), operation(x, y)

    def scale(self, a, x):
        factor = self.factor(self.pick([(), (), a.shape]))
        if self.pick([True, False]):
            return a * factor, x * factor
        self.is_fair &= np.abs(a * factor).max() <= self.context.bound
        return a * factor / factor, x * factor / factor

    def polynomial(self, a, x):
        coefficients = self.random.uniform(-1, 1, 4) / self.context.bound ** np.arange(3, -1, -1)
        self.is_fair &= np.abs(a).max() ** 2 <= self.context.bound
        return np.polyval(coefficients, a), np.polyval(coefficients, x)

    def linear(self, a, x):
        axis = self.pick([None, *range(a.ndim)])
        operations = [lambda v: v.sum(axis), lambda v: v.mean(axis), lambda v: v - v.mean()]
        if a.ndim:
            weights = self.factor((a.shape[-1], 2))
            operations += [lambda v: v @ weights, lambda v: v[::-2], lambda v: np.stack([v, -v])]
        operation = self.pick(operations)
        return operation(a), operation(x)

    def state(self, a, x):
        return a, x.within(*self.interval(a))

    def store(self, a, x):
        return a, tenfold.load(x.to_bytes(), self.context)

    def function(self, a, x):
        encrypted, plain = self.pick(FUNCTIONS)
        options = self.pick([{}, {"depth": int(self.random.integers(2, 6))}])
        result = encrypted(x, self.interval(a) if self.pick([1, 1, 0]) else None, **options)
        return plain(a), result

    def compare(self, a, x):
        low, high = self.interval(a)
        threshold = self.pick([a.flat[0], self.random.uniform(low, high), (low + high) / 2])
        x = x.within(low, high)
        if self.pick([True, False]):
            return np.maximum(a, threshold), functions.maximum(x, threshold, depth=4)
        gap = max(threshold - low, high - threshold) / 32
        self.is_fair &= np.abs(a - threshold).min() >= gap
        return 1.0 * (a >= threshold), x >= threshold

    def choose(self, a, x):
        flags = self.random.choice(self.pick([[0, 1], [0, 1], [0, 1, 0.5], [0, 1, -1]]), a.shape)
        self.is_fair &= np.isin(flags, [0, 1]).all()
        return np.where(flags, a, 0.5), np.where(self.context.encrypt(flags), x, 0.5)

    def outcomes(self):
        steps = [self.arithmetic, self.scale, self.linear, self.function, self.compare] * 2
        steps += [self.polynomial, self.state, self.state, self.store, self.choose]
        a, x = self.fresh(self.pick(SHAPES))
        for _ in range(5):
            was_fair = self.is_fair
            try:
                with np.errstate(all="ignore"):
                    expected, x = self.pick(steps)(a, x)
            except (tenfold.DepthError, tenfold.RangeError):
                self.is_fair = was_fair
                continue
            a = np.asarray(expected)
            self.is_fair &= np.abs(a).max() <= self.context.bound
            try:
                got = self.secret.decrypt(x)
            except tenfold.RangeError:
                # An input cannot be told to be inside its interval once its error is that large.
                yield "refused needlessly" if self.is_fair and x.error < 1e-3 else "refused"
                return
            # NumPy has no value for a root of -1e-9, and rounds too.
            missed = np.abs(got - a) > x.error + 1e-12 * np.abs(a)
            yield "wrong" if (missed & np.isfinite(a)).any() else "right"
            if not np.isfinite(a).all():
                return


@pytest.mark.parametrize("settings", SETTINGS)
def test_each_result_is_within_its_error_or_refused(settings):
    seeds = collections.defaultdict(list)
    for seed in range(ROUNDS * PROGRAMS // settings[0]):
        for outcome in Program(seed, settings).outcomes():
            seeds[outcome].append(seed)
    print(settings, {outcome: len(seeds[outcome]) for outcome in ("right", "refused", "wrong")})
    assert (seeds["wrong"], seeds["refused needlessly"]) == ([], [])
    assert seeds["right"]
