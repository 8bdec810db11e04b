"""Model updates, and a reader of Tenfold's files that shares no code with it."""

import numpy as np


def model(seed, size=40_000):
    """It spans two blocks, with tensors that straddle ciphertexts."""
    rng = np.random.default_rng(seed)
    shapes = {"conv.weight": (8, 3, 5, 5), "fc.weight": (size // 100, 100), "fc.bias": (7,)}
    return {name: rng.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}


def assert_mean(mean, updates, key, weights=None):
    assert list(mean) == list(updates[0])
    for name, got in mean.items():
        expected = np.average([u[name].astype(np.float64) for u in updates], 0, weights)
        assert (got.shape, got.dtype) == (updates[0][name].shape, updates[0][name].dtype)
        assert np.abs(got - expected).max() <= key.step(name) + np.spacing(np.abs(got).max())


def messages(data):
    """A container's messages, each as lists of its fields' values by number."""
    found, at = [], 12
    while at < len(data):
        length = int.from_bytes(data[at : at + 4], "little")
        found.append(_fields(data[at + 4 : at + 4 + length]))
        at += 4 + length + 16
    return found


def _fields(message):
    fields, at = {}, 0

    def varint():
        nonlocal at
        value, start = 0, at
        while at == start or message[at - 1] >= 128:
            value, at = value | (message[at] & 127) << 7 * (at - start), at + 1
        return value

    while at < len(message):
        number, wire = divmod(varint(), 8)
        value = 8 if wire == 1 else varint()
        if wire:
            value, at = message[at : at + value], at + value
        fields.setdefault(number, []).append(value)
    return fields


def seeds(update):
    joined = b"".join(block[2][0] for block in messages(update)[1:])
    return [joined[at : at + 32] for at in range(0, len(joined), 32)]
