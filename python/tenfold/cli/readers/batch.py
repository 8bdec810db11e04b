"""What a reader makes of files."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from tenfold.cli.rows import Rows


@dataclass
class Batch:
    """`arrays` has a sample for each of `rows`, bad ones too. It is keyed by input."""

    arrays: dict[str, NDArray[Any]]
    rows: Rows
    # For a table: how messages call each column, and the names that a compiled model may take.
    columns: list[str] = field(default_factory=list)
    header: tuple[str, ...] | None = None

    def take(self, indices: list[int] | slice = slice(None)) -> Any:
        """These samples, or all, as `Client.encrypt` takes them."""
        taken = {name: array[indices] for name, array in self.arrays.items()}
        return taken if len(taken) > 1 else next(iter(taken.values()))
