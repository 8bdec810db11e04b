"""Bytes exchanged with the real TenSEAL, and bytes that nobody should send."""

import struct

import numpy as np
import pytest
import tenseal as real
from numpy.lib.stride_tricks import sliding_window_view

import tenfold
import tenfold.tenseal as ours
from tenseal_contexts import bfv, check, ckks

RANDOM = np.random.default_rng(0)
A, B = RANDOM.uniform(-1, 1, (2, 5))
W = RANDOM.uniform(-1, 1, (5, 3))
LONG = RANDOM.uniform(-1, 1, 5000)
COUNTS = RANDOM.integers(-9, 9, 4100)


class Parties:
    def __init__(self, make, client, server):
        self.client, self.server = client, server
        self.private = make(client, galois=True)
        self.public = server.context_from(self.private.serialize())

    def send(self, kind, values, **options):
        data = getattr(self.client, kind)(self.private, np.array(values).tolist(), **options)
        return getattr(self.server, f"{kind}_from")(self.public, data.serialize())

    def reply(self, encrypted):
        return getattr(self.client, type(encrypted).__name__).load(
            self.private, encrypted.serialize()
        )


DIRECTIONS = {"params": [(real, ours), (ours, real)], "ids": ["we serve", "we ask"]}


@pytest.fixture(scope="module", **DIRECTIONS)
def reals(request):
    return Parties(ckks, *request.param)


@pytest.fixture(scope="module", **DIRECTIONS)
def integers(request):
    return Parties(bfv, *request.param)


def test_real_vectors(reals):
    a, b, long = (reals.send("ckks_vector", values) for values in (A, B, LONG))
    own = reals.server.ckks_vector(reals.public, B.tolist())
    check(reals.reply(a * b + own - 0.5), A * B + B - 0.5)
    check(reals.reply(a.dot(b) * a.sum()), [A @ B * A.sum()])
    check(reals.reply(a.mm(W.tolist()).square()), (A @ W) ** 2)
    check(reals.reply(a.polyval([1, 0.5, 0, 2])), 1 + A / 2 + 2 * A**3)
    check(reals.reply(type(a).pack_vectors([a, b, own])), [*A, *B, *B])
    check(reals.reply(long * long), LONG**2)
    check(reals.reply(long.sum()), [LONG.sum()])
    check(reals.reply(a * a.sum()), A * A.sum())


def test_the_client_computes_on_a_reply(reals):
    a = reals.send("ckks_vector", A)
    fresh = reals.client.ckks_vector(reals.private, B.tolist())
    check(reals.reply(a * 0.5) * fresh + fresh, A * B / 2 + B)
    check(reals.reply(a * 0) + reals.client.ckks_vector(reals.private, B.tolist()), B)


@pytest.mark.parametrize("side", [6, 7])
def test_convolution(reals, side):
    image, kernel = RANDOM.uniform(-1, 1, (side, side)), RANDOM.uniform(-1, 1, (3, 3))
    columns, count = reals.client.im2col_encoding(reals.private, image.tolist(), 3, 3, 1)
    loaded = reals.server.ckks_vector_from(reals.public, columns.serialize())
    expected = (sliding_window_view(image, (3, 3)) * kernel).sum((2, 3)).ravel()
    check(reals.reply(loaded.conv2d_im2col(kernel.tolist(), count)), expected)


def test_real_tensors(reals):
    values = W[:2]
    t, batch = reals.send("ckks_tensor", values), reals.send("ckks_tensor", W, batch=True)
    check(reals.reply(t.mm(t.transpose()) + 1), values @ values.T + 1)
    check(reals.reply(t.sum(0)), values.sum(0))
    check(reals.reply(batch * [1, 2, 3]), W * [1, 2, 3])
    check(reals.reply(batch * t.sum(0)), W * values.sum(0))
    check(reals.reply(batch.sum_batch()), W.sum(0))


def test_integers(integers):
    x, long = integers.send("bfv_vector", COUNTS[:5]), integers.send("bfv_vector", COUNTS)
    own = integers.server.bfv_vector(integers.public, [1, 2, 3, 4, 5])
    check(integers.reply(x * own - x + 7), COUNTS[:5] * np.arange(5) + 7, 0)
    check(integers.reply(x.sum()), [COUNTS[:5].sum()], 0)
    check(integers.reply(long * long), COUNTS**2, 0)
    square = COUNTS[:4].reshape(2, 2)
    t, batch = (integers.send("bfv_tensor", square, batch=batch) for batch in (False, True))
    check(integers.reply(t.mm(t)), square @ square, 0)
    check(integers.reply(batch.sum_batch()), square.sum(0), 0)


@pytest.mark.parametrize(("writer", "reader"), DIRECTIONS["params"], ids=DIRECTIONS["ids"])
@pytest.mark.parametrize("kind", ["SYMMETRIC", "ASYMMETRIC"])
def test_a_secret_key_and_the_settings_travel(writer, reader, kind):
    context = ckks(writer, [60, 40, 60], encryption_type=writer.ENCRYPTION_TYPE[kind])
    context.auto_mod_switch = False
    loaded = reader.context_from(context.serialize(save_secret_key=True))
    assert (loaded.global_scale, loaded.auto_mod_switch, loaded.auto_rescale) == (
        2**40,
        False,
        True,
    )
    assert (loaded.is_private(), loaded.has_relin_keys(), loaded.has_galois_keys()) == (1, 1, 0)
    x = reader.ckks_vector_from(loaded, writer.ckks_vector(context, [3, 4]).serialize())
    check(x * x, [9, 16])
    check(writer.ckks_vector_from(context, reader.ckks_vector(loaded, [5]).serialize()), [5])


@pytest.mark.parametrize("flag", ["auto_relin", "auto_rescale"])
def test_products_that_tenseal_left_unfinished(flag):
    context = ckks(real)
    setattr(context, flag, False)
    loaded = ours.context_from(context.serialize(save_secret_key=True))
    x = ours.ckks_vector_from(loaded, real.ckks_vector(context, [3, 4]).square().serialize())
    check(x * [0.3, 0.7], [2.7, 11.2])


@pytest.mark.parametrize(
    ("degree", "sizes"), [(4096, []), (8192, []), (16384, []), (8192, [40, 21, 21, 30, 21, 40])]
)
def test_the_same_arguments_give_the_same_primes(degree, sizes):
    contexts = [
        ckks(ts, sizes, degree=degree).serialize(False, False, False, False) for ts in (real, ours)
    ]
    primes = [ours.context_from(data).seal_context().data.key_context_data() for data in contexts]
    assert primes[0].coeff_modulus() == primes[1].coeff_modulus()


def test_plain_tensors():
    for writer, reader in DIRECTIONS["params"]:
        assert reader.plain_tensor_from(writer.plain_tensor(W).serialize()).tolist() == W.tolist()


def test_truncated_and_altered_bytes():
    context = ckks(real, [40, 20, 40], 2**20, 4096)
    loaded = ours.context_from(context.serialize())
    vector = real.ckks_vector(context, [1.0]).serialize()
    for data, load in [
        (context.serialize(), ours.context_from),
        (vector, lambda data: ours.ckks_vector_from(loaded, data)),
    ]:
        for end in [0, 1, len(data) - 1, *RANDOM.integers(0, len(data), 40)]:
            with pytest.raises(tenfold.FormatError, match="failed to parse"):
                load(data[:end])
        at = data.index(b"\x5e\xa1") + 8
        for size in 0, 15, 17, 1 << 40, (1 << 64) - 1:
            with pytest.raises(tenfold.FormatError):
                load(data[:at] + struct.pack("<Q", size) + data[at + 8 :])
    with pytest.raises(tenfold.FormatError):
        ours.ckks_vector_from(ckks(ours), vector)


def test_zstd_that_would_inflate_to_eight_gigabytes():
    run = struct.pack("<I", 131072 << 3 | 2)[:3] + b"\0"
    frame = b"\x28\xb5\x2f\xfd\x00\x50" + run * 65536
    bomb = b"\x5e\xa1\x10\x04\x01\x02\0\0" + struct.pack("<Q", 16 + len(frame)) + frame
    length = bytes([len(bomb) & 127 | 128, len(bomb) >> 7 & 127 | 128, len(bomb) >> 14])
    with pytest.raises(tenfold.FormatError) as caught:
        ours.context_from(b"\x0a" + length + bomb)
    assert "inflates" in caught.value.__notes__[0]
