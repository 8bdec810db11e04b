"""Updates as flat tensors, and back."""

from __future__ import annotations

import importlib
import importlib.util
import math
from collections import namedtuple
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._util import frames
from .._util.conversion import Floats
from ..errors import FormatError
from .bounds import bound_for
from .labels import Labels, restore_order, sort_by_label

# As proto/federated.proto explains it.
_BY_LABEL = " by label"
# The one tensor of a study's update is named so. It holds digits, whose mean says nothing.
STUDY_PREFIX = "tenfold.Study/1 "


@dataclass(frozen=True)
class FlatUpdate:
    """The tensors are sorted by name, so that the order of a dict does not matter."""

    tensors: list[_native.Tensor]
    values: list[NDArray[Any]]
    container: str
    torch: bool


def _is_torch(value: object) -> bool:
    return str(getattr(value, "dtype", "")).startswith("torch.")


def _named(update: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(update, Mapping):
        if not all(isinstance(name, str) and name.isprintable() for name in update):
            raise FormatError("an update's keys must be printable strings. Rename them.")
        return "dict", dict(update)
    if isinstance(update, tuple) and (fields := frames.labels(update)):
        return "tuple", dict(zip(fields, update, strict=True))
    if isinstance(update, list | tuple):
        container = "list" if isinstance(update, list) else "tuple"
        return container, {str(position): value for position, value in enumerate(update)}
    if hasattr(update, "dtype") or frames.labels(update):
        return "array", {"0": update}
    raise FormatError(
        f"{type(update).__name__} is not an update. Give a dict or list of arrays, or a state_dict."
    )


def _as_stored(bound: float, dtype: str) -> float:
    """Clipping to a bound in a narrow dtype can round upward, and such values must pass."""
    digits = {"bfloat16": 8, "float16": 11, "float32": 24}.get(dtype, 53)
    fraction, exponent = math.frexp(bound)
    return max(bound, math.ldexp(round(math.ldexp(fraction, digits)), exponent - digits))


def has_own_bounds(tensors: list[_native.Tensor], bounds: Mapping[str, float]) -> bool:
    """Whether the tensors of a dict state the bounds that a key with `bounds` gives them."""
    return all(x["bound"] == _as_stored(bound_for(x["name"], bounds), x["dtype"]) for x in tensors)


def flatten(update: Any, bounds: Mapping[str, float]) -> FlatUpdate:
    container, named = _named(update)
    tensors: list[_native.Tensor] = []
    values = {}
    for position, (name, value) in enumerate(named.items()):
        array, labels = sort_by_label(value, f"tensor {name!r}")
        dtype = str(value.dtype).removeprefix("torch.") if _is_torch(value) else array.dtype.name
        if array.dtype.kind not in "biuf" and dtype != "bfloat16":
            raise FormatError(f"tensor {name!r} holds {dtype} values. Give real numbers.")
        bound = _as_stored(bound_for(name if container == "dict" else str(position), bounds), dtype)
        width = np.float32 if array.dtype == np.float32 else np.float64
        values[name] = np.require(array, width, ["C", "ALIGNED"]).reshape(-1)
        tensors.append(
            {
                "name": name,
                "shape": list(array.shape),
                "dtype": dtype,
                "bound": bound,
                "position": position,
                "labels": labels.sorted,
                "label_order": labels.order,
                "mixed_order": labels.mixed,
            }
        )
    tensors.sort(key=lambda tensor: tensor["name"])
    if any(tensor["label_order"] or tensor["mixed_order"] for tensor in tensors):
        container += _BY_LABEL
    in_order = [values[tensor["name"]] for tensor in tensors]
    return FlatUpdate(tensors, in_order, container, all(map(_is_torch, named.values())))


def _restore(mean: Floats, dtype: str, torch: bool) -> Any:
    if "float" not in dtype:
        # Rounding can leave the dtype's range, which a cast would wrap around.
        low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        mean = np.asarray(np.clip(np.rint(mean), low, np.nextafter(float(high + 1), 0)))
    elif dtype == "float16":
        mean = np.asarray(np.clip(mean, np.finfo(dtype).min, np.finfo(dtype).max))
    if torch:
        library = importlib.import_module("torch")
        return library.from_numpy(mean).to(getattr(library, dtype))
    try:
        return mean.astype(dtype, copy=False)
    except TypeError:
        # NumPy knows bfloat16 only once some other library has added it.
        return mean.astype(np.float32)


def unflatten(mean: _native.Mean, labelled: bool) -> Any:
    """Where PyTorch is not installed, its tensors come back as NumPy arrays."""
    if any(tensor["name"].startswith(STUDY_PREFIX) for tensor in mean.tensors):
        raise FormatError("the sum holds a study's statistics. Use study.decrypt(total, key).")
    torch = mean.torch and importlib.util.find_spec("torch") is not None
    placed, start, container = {}, 0, mean.container.removesuffix(_BY_LABEL)
    for tensor in mean.tensors:
        end = start + math.prod(tensor["shape"])
        array = _restore(mean.values[start:end].reshape(tensor["shape"]), tensor["dtype"], torch)
        labels = Labels(tensor["labels"], tensor["label_order"], tensor["mixed_order"])
        placed[tensor["position"]] = tensor["name"], restore_order(array, labels, labelled)
        start = end
    named = dict(placed[position] for position in sorted(placed))
    if container == "dict":
        return named
    arrays = list(named.values())
    if container == "tuple" and "0" not in named:
        return namedtuple("Mean", named, rename=True)(*arrays)
    return {"list": arrays, "tuple": tuple(arrays), "array": arrays[0]}[container]
