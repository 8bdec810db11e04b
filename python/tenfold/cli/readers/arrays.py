"""NumPy's .npy and .npz files. Nothing is unpickled, and sizes are checked before reading."""

from __future__ import annotations

import io
import math
import tokenize
import zipfile
import zlib
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from tenfold._util import memory
from tenfold._util.conversion import MAX_ELEMENTS
from tenfold.cli.readers.batch import Batch
from tenfold.cli.readers.settings import Reading
from tenfold.cli.readers.target import Target
from tenfold.cli.rows import Rows, check_count
from tenfold.cli.terminal import listed
from tenfold.errors import Error, FormatError, ShapeError

_MAX_BYTES = 8 << 30
# What NumPy and zipfile raise for damage. An encrypted archive is a RuntimeError.
_DAMAGE = (
    *(ValueError, TypeError, EOFError, SyntaxError, OverflowError, RuntimeError, OSError),
    *(tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


def read(file: IO[bytes], target: Target, reading: Reading) -> Batch:
    try:
        arrays, ids = _load(file, target, reading)
    except Error:
        raise
    except _DAMAGE:
        raise FormatError("the file is truncated or damaged. Save or copy it again.") from None
    arrays = {name: _batched(arrays[name], name, target) for name in target.shapes}
    counts = {len(x) if x.ndim else -1 for x in [*arrays.values(), *ids.values()]}
    if len(counts) > 1 or any(x.ndim != 1 for x in ids.values()):
        raise ShapeError("the arrays hold different numbers of samples. Give each as many.")
    count = check_count(counts.pop())
    texts = {name: list(map(_text, x.tolist())) for name, x in ids.items()}
    return Batch(arrays, Rows("sample", list(range(count)), texts))


def _text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _load(
    file: IO[bytes], target: Target, reading: Reading
) -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]]]:
    """The inputs and the IDs, by name."""
    is_archive, size = file.read(2) == b"PK", file.seek(0, io.SEEK_END)
    file.seek(0)
    if not is_archive:
        if reading.ids:
            raise ShapeError("a .npy file has no IDs. Give a CSV or .npz file with --id.")
        target.only_shape("a .npy file")
        return dict.fromkeys(target.shapes, _array(file, size)), {}
    with zipfile.ZipFile(file) as archive:
        members = {x.filename[:-4]: x for x in archive.infolist() if x.filename.endswith(".npy")}
        if not members:
            raise FormatError(
                "the file is an archive with no NumPy arrays, such as a PyTorch file. "
                "Save it as CSV, or with numpy.save."
            )

        def member(name: str) -> NDArray[Any]:
            if name not in members:
                raise ShapeError(f"it has no array {name!r}. Add one; it has {listed(members)}.")
            with archive.open(members[name]) as stream:
                return _array(stream, members[name].file_size)

        ids = {name: member(name) for name in reading.ids or ()}
        others = [name for name in members if name not in ids]
        names = list(target.shapes)
        if len(names) == 1 and (reading.array or len(others) == 1):
            names = [reading.array or others[0]]
        elif len(names) == 1 and names[0] not in others:
            raise ShapeError(f"it has the arrays {listed(others)}. Choose one with --array.")
        if set(names) & set(ids):
            raise ShapeError("an --id names the model's input, which is sent. Name another array.")
        return dict(zip(target.shapes, map(member, names), strict=True)), ids


def _array(stream: IO[bytes], size: int) -> NDArray[Any]:
    # Version 3 differs from 2 only in the encoding of field names.
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise FormatError(
            "it holds Python objects, and reading those could run code. Save "
            "array.astype(float), or a CSV file if there is text."
        )
    count = math.prod(shape)
    if count > MAX_ELEMENTS or count * dtype.itemsize > _MAX_BYTES:
        raise ShapeError("an array has over 2**30 values or 8 GiB, which is the limit. Split it.")
    if count * dtype.itemsize > size:
        raise EOFError
    memory.require(count * dtype.itemsize, "reading the array", "Split it.")
    stream.seek(0)
    return np.asarray(npy.read_array(stream, allow_pickle=False))


def _batched(array: NDArray[Any], name: str, target: Target) -> NDArray[Any]:
    """A lone sample gains its batch axis."""
    if array.dtype.kind not in ("biufU" if target.categories else "biuf"):
        raise FormatError(f"it holds {array.dtype} values that are not real numbers. Convert them.")
    shape = target.shapes[name]

    def fits(found: tuple[int, ...]) -> bool:
        same_rank = len(found) == len(shape)
        return same_rank and all(size in (None, x) for size, x in zip(shape, found, strict=True))

    if array.ndim and fits(array.shape[1:]):
        return array
    if fits(array.shape):
        return array[None]
    # The compiler knows more shapes than a model declares, and explains the rest.
    if array.ndim and not target.compiled:
        return array
    wanted = ", ".join(map(str, ("batch", *shape)))
    raise ShapeError(
        f"input {name!r} has shape {array.shape}, and the model takes ({wanted}). Reshape it."
    )
