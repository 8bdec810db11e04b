"""Random programs over shapes, operations, packings and both schemes, against NumPy."""

import functools

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tenfold

PRECISION, BOUND, DEPTH = 12, 4096, 3


@functools.cache
def contexts(scheme):
    if scheme == "real":
        secret = tenfold.Context(DEPTH, PRECISION, BOUND)
    else:
        secret = tenfold.ExactContext(depth=DEPTH, bound=BOUND)
    return secret, secret.public()


class Program:
    """Draws operations, and applies each to a plain and an encrypted value alike."""

    def __init__(self, draw, scheme):
        self.draw, self.exact = draw, scheme == "exact"
        self.context = draw(st.sampled_from(contexts(scheme)))
        self.random = np.random.default_rng(draw(st.integers(0, 1 << 16)))

    def operand(self, shape, encrypted=None):
        plain = (
            self.random.integers(-3, 4, shape) if self.exact else self.random.uniform(-2, 2, shape)
        )
        if not (encrypted or self.draw(st.booleans())):
            return plain, plain
        axis = self.draw(st.sampled_from([None, *range(len(shape))]))
        return plain, self.context.encrypt(plain, batch_axis=axis)

    def step(self, shape):
        """An operation, and its other operands."""
        draw, axes = self.draw, st.sampled_from(range(len(shape)))
        kinds = ["elementwise", "unary", "index", "sum", "reshape"]
        kind = draw(st.sampled_from(kinds + ["matmul", "roll", "transpose", "join"] * bool(shape)))
        if kind == "elementwise":
            other = draw(arrays.broadcastable_shapes(shape, max_dims=3, max_side=4))
            operation = draw(st.sampled_from([np.add, np.subtract, np.multiply]))
            flipped = draw(st.booleans())
            return (lambda x, y: operation(y, x)) if flipped else operation, [self.operand(other)]
        if kind == "unary":
            cubic = functools.partial(np.polyval, self.operand((4,), encrypted=True)[0])
            return draw(st.sampled_from([np.negative, np.square, cubic, lambda x: 2 - x * 3])), []
        if kind == "index":
            key = draw(arrays.basic_indices(shape, allow_newaxis=True, max_dims=3))
            return lambda x: x[key], []
        if kind == "sum":
            axis = draw(st.none() | arrays.valid_tuple_axes(len(shape)))
            reduce = draw(st.sampled_from([np.sum] + [np.mean] * (all(shape) and not self.exact)))
            return functools.partial(reduce, axis=axis, keepdims=draw(st.booleans())), []
        if kind == "reshape":
            return lambda x: np.reshape(x, shape[::-1]), []
        if kind == "matmul":
            side = draw(st.sampled_from([(), (1,), (3,), (4,)]))
            if draw(st.booleans()):
                return np.matmul, [self.operand((shape[-1], *side))]
            return lambda x, y: y @ x, [self.operand((*side, shape[-min(2, len(shape))]))]
        if kind == "roll":
            shift, axis = draw(st.integers(-5, 5)), draw(st.none() | axes)
            return lambda x: np.roll(x, shift, axis), []
        if kind == "transpose":
            order = draw(st.permutations(range(len(shape))))
            return lambda x: np.transpose(x, order), []
        axis = draw(axes)
        other = self.operand((*shape[:axis], draw(st.integers(1, 3)), *shape[axis + 1 :]))
        return lambda x, y: np.concatenate([y, x], axis), [other]


@pytest.mark.parametrize("scheme", ["real", "exact"])
@settings(
    max_examples=120,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_random_programs_equal_numpy(scheme, data):
    program, secret = Program(data.draw, scheme), contexts(scheme)[0]
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=3, max_side=5))
    plain, encrypted = program.operand(shape, encrypted=True)
    for number in range(4):
        operation, others = program.step(encrypted.shape)
        plain = np.asarray(operation(plain, *(other[0] for other in others)))
        if np.abs(plain).max(initial=0) > BOUND:
            return
        try:
            encrypted = operation(encrypted, *(other[1] for other in others))
        except tenfold.DepthError:
            # No one step takes more than two levels.
            assert number > 0
            assert program.exact or encrypted.depth < 2
            return
        got = secret.decrypt(encrypted)
        assert encrypted.shape == got.shape == plain.shape
        error = np.abs(got - plain).max(initial=0)
        allowed = 2.0**-PRECISION * max(1, np.abs(plain).max(initial=0))
        assert error <= (0 if program.exact else min(encrypted.error, allowed))
