"""Containers as another program would rewrite them, with valid checksums."""

from blake3 import blake3

from tenfold._storage.container import HEADER_BYTES


def messages(data):
    found, place = [], HEADER_BYTES
    while place < len(data):
        length = int.from_bytes(data[place : place + 4], "little")
        found.append(data[place + 4 : place + 4 + length])
        place += 4 + length + 16
    return found


def rewritten(data, parts):
    """The header of `data`, and then these messages."""
    pieces = [data[:HEADER_BYTES]]
    digest = blake3(pieces[0]).digest(16)
    for part in parts:
        digest = blake3(part + digest).digest(16)
        pieces += [len(part).to_bytes(4, "little"), part, digest]
    return b"".join(pieces)


def with_field(data, field):
    """Appends to the first message. In Protocol Buffers, a field's last value counts."""
    first, *rest = messages(data)
    return rewritten(data, [first + field, *rest])
