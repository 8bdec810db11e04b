"""What a front end makes of a user's model, for the compiler's other passes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from tenfold._util.conversion import Floats

from .graph import Graph


@dataclass(frozen=True)
class Original:
    """A quantised model, of which the graph is only a smooth likeness."""

    # Some of the samples, and what it gives for them.
    rows: NDArray[Any]
    results: list[NDArray[Any]]
    # What it gives for other inputs of the graph, unless the client makes those of its own.
    run: Callable[[list[NDArray[Any]]], list[NDArray[Any]]] | None


@dataclass(frozen=True)
class Traced:
    """The part of a model that the server runs, and what the client does around it."""

    graph: Graph
    # By input, with the shape `(count, size)`, after the client's steps.
    samples: list[Floats]
    # The client's steps before encryption and after decryption, as the spec stores them.
    interface: str = ""
    # What those steps tell a client of the model, a sentence each.
    disclosures: tuple[str, ...] = ()
    # For a classifier: each sample's class, from the graph's outputs of shape `(count, size)`.
    classify: Callable[[list[Floats]], NDArray[Any]] | None = None
    # Defaults for the options of these names, where the front end knows better than the samples.
    input_range: Any = None
    tolerance: float | None = None
    task: str | None = None
    # Whether the original computes in float32, so that its own rounding counts in `error`.
    single_precision: bool = False
    # What else may help, should the model need more precision than doubles have.
    on_precision: str = ""
    # By name, the ranges of the flags and counts that the client makes, which no option changes.
    known_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    original: Original | None = None


def row_size(graph: Graph) -> int:
    """What one sample counts for, where samples are thinned to a budget of values.

    The ranges of trees owe nothing to the samples, so all their work counts against them.
    """
    ends = [*graph.inputs, *(graph.nodes[output.node] for output in graph.outputs)]
    return max(sum(node.size for node in ends), graph.size // 8 if graph.flag_inputs else 0)
