"""Calls a module as its user does: with keywords, integer tensors and results of any class."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tenfold._util.conversion import Floats, as_array, split_inputs
from tenfold._util.frames import named
from tenfold.errors import ShapeError

from ..function.reader import parameter_names
from ..samples import read_samples
from .substitutes import substituting

_MOST_TYPINGS = 64
_Parameter = inspect.Parameter


def _parameters(module: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(module.forward).parameters.values())
    except (TypeError, ValueError):
        return []


def _required(parameters: Sequence[inspect.Parameter]) -> list[str]:
    variadic = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)
    return [p.name for p in parameters if p.default is p.empty and p.kind not in variadic]


def text_inputs(module: Any, offered: Sequence[str]) -> list[str]:
    """The parameters that a tokenizer must or may fill."""
    parameters = _parameters(module)
    required = _required(parameters)
    return [p.name for p in parameters if p.name in required or p.name in offered] or list(offered)


class Call:
    """The samples by name, and the way in which `forward` takes them."""

    def __init__(self, module: Any, samples: Any) -> None:
        parameters = _parameters(module)
        self._style, self._fixed = "position", dict[str, Any]()
        self.names = parameter_names(module.forward, samples)
        if isinstance(samples, Mapping):
            samples = self._by_keyword(parameters, samples)
        self.batches = read_samples(samples, self.names)
        self._whole = {
            index: np.dtype(bool if kind == "b" else np.int64)
            for index, part in enumerate(split_inputs(samples, self.names))
            if (kind := _kind(part)) in "biu"
        }

    def _by_keyword(self, parameters: list[inspect.Parameter], samples: Mapping[str, Any]) -> Any:
        kinds = (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)
        keywords = [p.name for p in parameters if p.kind in kinds]
        takes_any = any(p.kind is _Parameter.VAR_KEYWORD for p in parameters)
        required = _required(parameters)
        if set(required) <= set(samples) and (takes_any or set(samples) <= set(keywords)):
            self._style = "keyword"
            options = (bool, int, float, str, type(None))
            self._fixed = {name: x for name, x in samples.items() if isinstance(x, options)}
            order = dict.fromkeys([*(name for name in keywords if name in samples), *samples])
            self.names = [name for name in order if name not in self._fixed]
            if not self.names:
                raise ShapeError("the samples hold no tensor. Give a batch for each input.")
            return {name: samples[name] for name in self.names}
        is_table = all(as_array(x, f"input {name!r}").ndim == 1 for name, x in samples.items())
        if len(required) == 1 and required[0] not in samples and not is_table:
            self._style, self.names = "dict", list(samples)
        return samples

    def typings(self) -> Iterator[dict[int, np.dtype[Any]]]:
        """By input, the types of those that may not be floats, the likeliest choice first. Whole
        numbers may be ids, or features that the module takes as floats."""
        whole = self._whole
        counts = range(len(whole) + 1)
        choices = (
            {index: whole[index] for index in chosen}
            for count in (counts if len(self.names) == 1 else reversed(counts))
            for chosen in itertools.combinations(whole, count)
        )
        yield from itertools.islice(choices, _MOST_TYPINGS)
        yield {}

    def tensors(
        self, torch: Any, batches: list[Floats], typing: Mapping[int, Any], real: Any
    ) -> list[Any]:
        return [
            torch.tensor(x.astype(typing[i])) if i in typing else torch.tensor(x, dtype=real)
            for i, x in enumerate(batches)
        ]

    def results(self, torch: Any, module: Any, inputs: Sequence[Any]) -> list[tuple[str, Any]]:
        """Each tensor that comes back, with its name if it has one."""
        given = dict(zip(self.names, inputs, strict=True))
        if self._style == "keyword":
            result = module(**given, **self._fixed)
        else:
            result = module(given) if self._style == "dict" else module(*inputs)
        return list(_tensors(torch, result, ""))

    def flat(self, torch: Any, module: Any) -> Any:
        """A module that takes and gives plain tuples of tensors, as the exporters want."""
        call = self

        class Flat(torch.nn.Module):  # type: ignore[misc]
            def __init__(self) -> None:
                super().__init__()
                self.model = module

            def forward(self, *inputs: Any) -> Any:
                with substituting(torch):
                    return tuple(y for _, y in call.results(torch, self.model, inputs))

        return Flat().eval()


def _kind(part: Any) -> str:
    if table := named(part):
        kinds = {np.asarray(table.column(name)).dtype.kind for name in table.names}
        return "i" if kinds <= set("biu") else "f"
    return as_array(part, "an input").dtype.kind


def _tensors(torch: Any, result: Any, name: str) -> Iterator[tuple[str, Any]]:
    """What is no tensor, such as a cache of keys and values, is left out."""
    parts: Any = ()
    if isinstance(result, torch.Tensor):
        yield name, result
    elif isinstance(result, Mapping):
        parts = result.items()
    elif dataclasses.is_dataclass(result):
        parts = ((x.name, getattr(result, x.name)) for x in dataclasses.fields(result))
    elif isinstance(result, tuple | list):
        parts = zip(getattr(result, "_fields", range(len(result))), result, strict=True)
    for key, part in parts:
        own = "" if isinstance(key, int) and not name else f"{name}.{key}".removeprefix(".")
        yield from _tensors(torch, part, own)
