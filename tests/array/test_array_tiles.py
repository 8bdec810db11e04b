"""Large arrays in tiles: the depths that they keep, their files, and prepared weights."""

import functools
import itertools
import pickle

import numpy as np
import pytest

import tenfold
from encrypted import assert_decrypts_to, assert_exactly
from paths import STORED
from rewriting import messages, rewritten

RANDOM = np.random.default_rng(0)


def values(*shape):
    return RANDOM.uniform(-1, 1, shape)


@functools.cache
def context(depth=2):
    return tenfold.Context(depth, bound=1000)


@pytest.mark.parametrize(
    ("shape", "ciphertexts"),
    [((181, 181), 8), ((200, 190), 12), ((3656, 15), 15), ((15, 3656), 15), ((700, 64), 11)],
)
def test_a_shape_decides_its_tiles(shape, ciphertexts):
    a = values(*shape)
    x = context().encrypt(a)
    assert (context().slots, x.ciphertexts) == (4096, ciphertexts)
    assert_decrypts_to(context(), x, a)


@pytest.mark.usefixtures("tiny_ring")
@pytest.mark.parametrize(
    ("expression", "depth"),
    [
        ("x.T + y", 1), ("x.T * x.T + y * y", 2), ("(x.T + x.T.T) * (x.T + y)", 2),
        ("x.T + y[0] + y * y", 2), ("x.T @ w + y * y * y", 2), ("x @ w + w @ y", 1),
        ("x.reshape(-1) ** 2 + v", 1), ("x.reshape(-1)[::-1] + v * v", 1), ("(x + 1).sum()", 0),
        ("x.reshape(5, -1).reshape(50, 50) + y", 0), ("x.sum(0) + y.sum(1)", 1),
        ("z.sum(0)", 0), ("(z.sum(0) + w[0, 0]).sum()", 0),
        ("z.sum(0) ** 2 + u", 1), ("z - z.sum(0)", 1), ("z.sum(0)[[3, 1]]", 1),
    ],
)  # fmt: skip
def test_tiles_keep_the_promised_depths(expression, depth):
    ctx = tenfold.Context(depth, bound=10_000)
    plain = {"x": values(50, 50), "y": values(50, 50), "v": values(2500), "z": values(60, 64)}
    plain["u"] = values(64)
    names, encrypted = {"w": values(50, 50)}, {key: ctx.encrypt(a) for key, a in plain.items()}
    assert not any(encrypted[key]._packing.is_row_major for key in "xyz")
    result = tenfold.load(eval(expression, names | encrypted).to_bytes(), ctx)
    assert_decrypts_to(ctx, result, eval(expression, names | plain))


@pytest.mark.usefixtures("tiny_ring")
def test_a_level_lost_to_a_reshape_is_named_and_can_be_avoided():
    def program(ctx):
        return ctx.encrypt(a).reshape(-1) + ctx.encrypt(a.ravel())

    a, ctx = values(50, 50), tenfold.Context(depth=1)
    total = tenfold.load(program(ctx).to_bytes(), ctx)
    assert_decrypts_to(ctx, total, 2 * a.ravel())
    for later in (lambda: total * total, lambda: total**2, lambda: program(tenfold.Context(0))):
        with pytest.raises(tenfold.DepthError, match=r"reshape.*tiles=False"):
            later()
    row_major = tenfold.load(tenfold.Context(depth=1, tiles=False).public().to_bytes())
    assert (ctx.tiles, row_major.tiles, program(row_major).depth) == (True, False, 1)


@pytest.mark.usefixtures("tiny_ring")
def test_a_level_lost_to_a_free_sum_is_named_and_can_be_avoided():
    def program(ctx):
        z = ctx.encrypt(a)
        return z.sum(0) ** 2 + z[0]

    a, row_major = values(60, 64), tenfold.Context(1, bound=10_000, tiles=False)
    with pytest.raises(tenfold.DepthError, match="tiles=False"):
        program(tenfold.Context(1, bound=10_000))
    assert_decrypts_to(row_major, program(row_major), a.sum(0) ** 2 + a[0])


def test_a_released_key_keeps_its_arrays_in_row_major_order():
    ctx, a = tenfold.load(STORED / "1/arrays/real-context"), values(190, 190)
    x = ctx.encrypt(a)
    assert (ctx.tiles, x._packing.is_row_major, x[:3, :2]._packing.is_row_major) == (0, 1, 1)


def test_an_altered_layout_is_refused_or_names_positions_of_its_vector():
    ctx = tenfold.load(STORED / "1/tiles/context")
    data = (STORED / "1/tiles/view").read_bytes()
    parts, refused = messages(data), 0
    # The check's description comes before its three messages of coefficients.
    for at in (0, len(parts) - 4):
        for place, byte in itertools.product(range(len(parts[at])), (0, 1, 2, 7, 127)):
            altered = parts[at][:place] + bytes([byte]) + parts[at][place + 1 :]
            try:
                x = tenfold.load(rewritten(data, [*parts[:at], altered, *parts[at + 1 :]]), ctx)
                assert ctx.decrypt(x).size == len(set(x._packing.places().flat)) == 15
            except (tenfold.FormatError, tenfold.RangeError):
                refused += 1
    assert refused > 200


@pytest.mark.usefixtures("tiny_ring")
def test_a_view_is_moved_once():
    ctx, a = tenfold.Context(), values(50, 50)
    x = ctx.encrypt(a)
    view = x.T
    assert_decrypts_to(ctx, view + x, a.T + a)
    moved = view._last_move
    assert_decrypts_to(ctx, view - x, a.T - a)
    assert view._last_move is moved


def test_prepared_weights_serve_each_side_and_level():
    ctx, a, w = context(), values(6, 20), values(20, 20)
    x, prepared = ctx.encrypt(a), ctx.prepare(w)
    expected = a @ w
    w[0] = 0
    sizes = [prepared.nbytes]
    for _ in range(2):
        assert_decrypts_to(ctx, x @ prepared, expected)
        sizes.append(prepared.nbytes)
    assert 0 == sizes[0] < sizes[1] == sizes[2]
    w = np.asarray(prepared)
    for expression in ("x @ w @ w", "w @ x.T", "np.dot(w, x[0])", "x[0] * w", "x.conv2d(k)"):
        plain = {"x": a, "w": w, "np": np}
        got = eval(expression, plain | {"x": x, "w": prepared, "k": ctx.prepare([[0.5], [1]])})
        want = a[:-1] / 2 + a[1:] if "conv" in expression else eval(expression, plain)
        assert_decrypts_to(ctx, got, want)


def test_prepared_weights_keep_within_their_memory():
    ctx, a, w = context(), values(64), values(64, 64)
    for memory in (0, 100_000):
        prepared = pickle.loads(pickle.dumps(ctx.prepare(w, memory=memory)))
        for _ in range(2):
            assert_decrypts_to(ctx, ctx.encrypt(a) @ prepared, a @ w)
        assert memory / 2 <= prepared.nbytes <= memory
    with pytest.raises(tenfold.RangeError, match="memory"):
        ctx.prepare(w, memory=-1)
    with pytest.raises(tenfold.RangeError, match="NaN"):
        ctx.encrypt(a) @ ctx.prepare(w * np.nan)


def test_prepared_weights_serve_other_parameters_and_schemes():
    a, w = RANDOM.integers(-9, 10, (3, 5)), RANDOM.integers(-9, 10, (5, 4))
    exact = [tenfold.ExactContext(0, bound) for bound in (1000, 2**70)]
    for prepared in (context().prepare(w), exact[0].prepare(w)):
        for ctx in [context(), context(1), *exact] * 2:
            check = assert_exactly if ctx in exact else assert_decrypts_to
            check(ctx, ctx.encrypt(a) @ prepared, a @ w)
