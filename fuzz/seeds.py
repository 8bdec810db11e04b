"""Writes a valid input of every kind for each target, with all coefficients zero."""

import hashlib
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx.parser

import tenfold
import tenfold.tenseal as ts

STORED = Path(__file__).resolve().parents[1] / "tests" / "stored" / "1"
STORED_SEEDS = (
    *("fourier/model", "fourier/client fourier/reply", "table/model", "shareable/model"),
    *("tensors/contraction", "tensors/paired", "tensors/product", "trees/private", "trees/public"),
    *("bootstrapping/context", "tiles/context", "tiles/view", "inference/hidden-model"),
)
DEGREE, PLAIN_MODULUS = 2048, 12289
_CONTEXT = ts.context(ts.SCHEME_TYPE.CKKS, DEGREE, 0, [17, 18, 19])
PRIMES = [q.value() for q in _CONTEXT.seal_context().data.key_context_data().coeff_modulus()]


def abbreviated(data: bytes) -> bytes:
    """The inverse of `expand` in src/lib.rs."""
    escaped = data.replace(b"\xf7", b"\xf7\0")
    runs = rb"(?<!\xf7)(?:\0{256}){1,255}"
    return re.sub(runs, lambda run: bytes([0xF7, len(run[0]) // 256]), escaped)


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(tag: int, data: bytes) -> bytes:
    return varint(tag << 3 | 2) + varint(len(data)) + data


def framed(*body: bytes) -> bytes:
    return b"\x5e\xa1\x10\x03\x07\0\0\0" + words(16 + sum(map(len, body))) + b"".join(body)


def seal_inputs(plain: int) -> tuple[list[bytes], list[bytes]]:
    """Contexts, then vectors and tensors."""
    scheme, one = 1 if plain else 2, struct.pack("<d", 1.0)

    def name(limbs: int) -> bytes:
        data = words(scheme, DEGREE, *PRIMES[:limbs], plain)
        return hashlib.blake2b(data, digest_size=32).digest()

    def zeros(limbs: int) -> bytes:
        return framed(words(limbs * DEGREE), bytes(8 * limbs * DEGREE))

    def ciphertext(parts: int, limbs: int, scale: bytes) -> bytes:
        form = bytes([limbs == 3 or not plain])
        return framed(name(limbs), form, words(parts, DEGREE, limbs), scale, zeros(parts * limbs))

    moduli = (framed(words(modulus)) for modulus in [*PRIMES, plain])
    parameters = field(1, framed(bytes([scheme]), words(DEGREE, 3), *moduli))
    key, scale = ciphertext(2, 3, one), one if plain else struct.pack("<d", 2.0**17)
    public, row = field(1, key) + b"\x10\x07\x19" + scale, words(2) + key * 2
    relin = field(4, framed(name(3), words(1), row))
    galois = field(5, framed(name(3), words(DEGREE, 0), row, bytes(8 * (DEGREE - 2))))
    secret = field(1, framed(name(3), words(3 * DEGREE), one, zeros(3))) + b"\x10\x01\x18\x01"
    contexts = [field(2, public + relin + galois), field(2, public) + field(3, secret)]
    stamp = b"" if plain else b"\x19" + scale
    values = [
        field(1, sizes) + field(2, ciphertext(parts, limbs, scale)) * count + stamp
        for sizes, count in [
            (b"\1", 1),
            (b"\2\1", 2),
            (b"\x80\x10\3" if plain else b"\x80\x08\3", 2),
        ]
        for parts, limbs in [(2, 2), (3, 2), (2, 1)]
    ]
    return [parameters + context for context in contexts], values


def without_coefficients(message: bytes) -> bytes:
    """Zeroes a long last field, which is found by the length that precedes it."""
    for start in range(3, min(64, len(message) - 500)):
        length = len(message) - start
        if message[:start].endswith(varint(length)):
            return message[:start] + bytes(length)
    return message


def messages(file: bytes) -> Iterator[bytes]:
    at = 12
    while at < len(file):
        length = int.from_bytes(file[at : at + 4], "little")
        yield without_coefficients(file[at + 4 : at + 4 + length])
        at += 20 + length


def series(stored: Sequence[bytes]) -> bytes:
    """As fuzz_targets/container.rs reads it."""
    return b"".join(
        file[10:11]
        + b"".join(len(m).to_bytes(3, "little") + m for m in messages(file))
        + b"\xff" * 3
        for file in stored
    )


def native_inputs() -> list[bytes]:
    graph = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        seed (float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
            square = Mul(x, x)
            y = MatMul(square, w)
        }"""
    )
    samples = np.array([[1.0, -1.0], [0.5, 0.25]])
    model = tenfold.compile(graph, samples)
    client = tenfold.Client(model.spec)
    keys, request = client.evaluation_keys(), client.encrypt(samples[:1])
    reply = tenfold.Server(model, keys).run(request)
    stored = [
        [model.to_bytes(), keys, request],
        [client.to_bytes(), reply],
        [model.spec.to_bytes()],
    ]
    for context in tenfold.Context(1, 8, 2), tenfold.ExactContext(0, 2):
        array = context.encrypt([1, 2])
        stored += [[each.to_bytes()] for each in (context, context.public([1]), array, -array)]
    # These hold what the small model lacks: bootstraps, trees, tensors, tiles and client steps.
    for names in STORED_SEEDS:
        stored.append([(STORED / name).read_bytes() for name in names.split()])
        if isinstance(first := tenfold.load(stored[-1][0]), tenfold.Model):
            stored.append([first.spec.to_bytes()])
    return [*map(series, stored), stored[2][0]]


def main() -> None:
    (ckks, real), (bfv, exact) = seal_inputs(0), seal_inputs(PLAIN_MODULUS)
    inputs = {"seal_context": ckks + bfv, "seal_values": real + exact, "container": native_inputs()}
    for target, seeds in inputs.items():
        corpus = Path(__file__).parent / "corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(abbreviated(seed))


if __name__ == "__main__":
    main()
