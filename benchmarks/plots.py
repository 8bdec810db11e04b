"""The manual's figures. They need the `plot` extra."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any


@contextmanager
def figure(
    name: str, rows: int, columns: int, size: tuple[float, float] | None = None
) -> Iterator[list[Any]]:
    """Panels to draw on. They are saved in the folder that the command names, or target/plots."""
    default = Path(__file__).resolve().parents[1] / "target" / "plots"
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else default
    size = size or (3.8 * columns, 3.0 * rows)
    canvas = import_module("matplotlib.figure").Figure(figsize=size, layout="constrained")
    panels = list(canvas.subplots(rows, columns, squeeze=False).flat)
    yield panels
    for panel in panels:
        panel.grid(alpha=0.3)
        panel.set_axisbelow(True)
        if panel.get_legend_handles_labels()[0]:
            panel.legend(fontsize=7)
    folder.mkdir(parents=True, exist_ok=True)
    canvas.savefig(folder / name, dpi=80)
    print(f"\nDrew {folder / name}")


def grouped_bars(panel: Any, groups: list[str], series: dict[str, list[float]]) -> None:
    width = 0.8 / len(series)
    for offset, (label, heights) in enumerate(series.items()):
        places = [group + (offset + 0.5) * width - 0.4 for group in range(len(groups))]
        panel.bar(places, heights, width, label=label, log=True)
    panel.set_xticks(range(len(groups)), groups, fontsize=8)
    # Room for the legend.
    panel.set_ylim(top=panel.get_ylim()[1] * 3000)
