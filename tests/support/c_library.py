"""The C library, called through its own header."""

import os
import re

import cffi
import numpy as np
import pytest

from paths import ROOT

LIBRARY = os.environ.get("TENFOLD_LIBRARY")
needs_library = pytest.mark.skipif(not LIBRARY, reason="`make test-c` builds the C library")

_header = (ROOT / "crates/capi/include/tenfold.h").read_text()
DECLARATIONS = re.sub(
    r"(?s:#ifdef __cplusplus.*?#endif)|#(?!define TENFOLD_VALUE).*|//.*", "", _header
)
ffi = cffi.FFI()
ffi.cdef(DECLARATIONS)
lib = ffi.dlopen(LIBRARY) if LIBRARY else None
NULL = ffi.NULL


class Failure(Exception):
    """Its text is the status, then the message."""


def function(name):
    return getattr(lib, f"tenfold_{name}")


def call(name, *arguments):
    # cffi would leave the fields that a dict lacks uninitialised, where C makes them zero.
    kinds = ffi.typeof(function(name)).args
    whole = [
        ffi.new(ffi.getctype(kind, "*"), given)[0] if isinstance(given, dict) else given
        for kind, given in zip(kinds, arguments, strict=True)
    ]
    if status := function(name)(*whole):
        label = ffi.typeof("TenfoldStatus").elements[status].removeprefix("TENFOLD_STATUS_")
        raise Failure(f"{label}: {ffi.string(lib.tenfold_last_error()).decode()}")


def get(name, *arguments):
    """What the function writes last: a struct, a handle that frees itself, or bytes."""
    out = ffi.new(ffi.typeof(function(name)).args[-1])
    call(name, *arguments, out)
    if ffi.typeof(out[0]).kind == "struct":
        return out[0]
    kind = re.search(r"Tenfold(\w+)", ffi.typeof(out[0]).cname)[1].lower()
    handle = ffi.gc(out[0], function(f"{kind}_free"))
    if kind != "bytes":
        return handle
    view = lib.tenfold_bytes_view(handle)
    return ffi.buffer(view.data, view.size)[:]


def source(data):
    data = data if isinstance(data, bytes) else data.to_bytes()
    return {"data": ffi.from_buffer("uint8_t[]", data), "size": len(data)}


def plain(values, **fields):
    values = np.ascontiguousarray(values)
    name, kind = ("reals", "double[]") if values.dtype == float else ("integers", "int64_t[]")
    return {name: ffi.from_buffer(kind, values), "count": values.size, **fields}


def encrypt(context, values, **fields):
    shape = list(np.shape(values))
    return get("context_encrypt", context, plain(values, **fields), shape, len(shape))


def decrypt(context, array):
    info = get("array_info", array)
    out = np.zeros(ffi.unpack(info.shape, info.rank), np.int64 if info.is_exact else float)
    if info.is_exact:
        buffer = ffi.from_buffer("int64_t[]", out)
        call("context_decrypt_integers", context, array, out.size, 1, buffer, NULL)
    else:
        buffer = ffi.from_buffer("double[]", out)
        call("context_decrypt_reals", context, array, False, out.size, buffer)
    return out


def refused(pattern):
    return pytest.raises(Failure, match=pattern)
