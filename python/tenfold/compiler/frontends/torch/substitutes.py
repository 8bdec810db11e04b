"""Functions that the exporters refuse or make loops of, written with simpler ones.

They stand in only during an export, which is then held against the module's own results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any


def _bags(
    torch: Any,
    input: Any,
    weight: Any,
    offsets: Any = None,
    max_norm: float | None = None,
    *_: Any,
    mode: str = "mean",
    per_sample_weights: Any = None,
    padding_idx: int | None = None,
    **__: Any,
) -> Any:
    if input.dim() != 2 or offsets is not None or max_norm is not None or mode == "max":
        return None
    rows, weights = torch.nn.functional.embedding(input, weight), per_sample_weights
    if padding_idx is not None:
        kept = (input != padding_idx % int(weight.shape[0])).to(rows.dtype)
        if mode == "mean":
            kept = kept / kept.sum(1, keepdim=True).clamp(min=1)
        weights = kept if weights is None else kept * weights
    if weights is not None:
        return (rows * weights.unsqueeze(-1)).sum(1)
    return rows.mean(1) if mode == "mean" else rows.sum(1)


def _adaptive(rank: int, largest: bool) -> Callable[..., Any]:
    def pool(torch: Any, input: Any, output_size: Any, return_indices: bool = False) -> Any:
        given = output_size if isinstance(output_size, Sequence) else [output_size] * rank
        sizes = [int(size) for size in input.shape[-rank:]]
        counts = [int(count or size) for count, size in zip(given, sizes, strict=True)]
        if return_indices or not any(map(int.__mod__, sizes, counts)):
            return None
        for axis, size, count in zip(range(-rank, 0), sizes, counts, strict=True):
            x = input.transpose(axis, -1)
            windows = [range(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
            if largest:
                # An element that is entered twice changes no maximum.
                width = max(map(len, windows))
                places = [[own[min(tap, len(own) - 1)] for tap in range(width)] for own in windows]
                x = x[..., torch.tensor(places)].amax(-1)
            else:
                shares = [[(place in own) / len(own) for own in windows] for place in range(size)]
                x = x @ torch.tensor(shares, dtype=x.dtype)
            input = x.transpose(axis, -1)
        return input

    return pool


# By a function's name. Each gives None where the exporters' own translation will do.
_SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "embedding_bag": _bags,
    **{f"adaptive_avg_pool{rank}d": _adaptive(rank, largest=False) for rank in (1, 2, 3)},
    **{f"adaptive_max_pool{rank}d": _adaptive(rank, largest=True) for rank in (1, 2, 3)},
}


def substituting(torch: Any) -> Any:
    """A context in which PyTorch calls the substitutes."""

    class Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(
            self, function: Any, _types: Any, arguments: Any = (), keywords: Any = None
        ) -> Any:
            substitute, keywords = (
                _SUBSTITUTES.get(getattr(function, "__name__", "")),
                keywords or {},
            )
            result = substitute(torch, *arguments, **keywords) if substitute else None
            return function(*arguments, **keywords) if result is None else result

    return Mode()
