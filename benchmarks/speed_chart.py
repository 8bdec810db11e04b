"""Draws the README's table of headlines, so that the two cannot differ."""

import re
from pathlib import Path

from plots import figure

ROW = re.compile(r"^\| (.+?) \| .+? \| ([\d.]+)× (.+?) \|$", re.MULTILINE)  # noqa: RUF001


def main() -> None:
    rows = ROW.findall((Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8"))[::-1]
    with figure("speed.png", 1, 1, size=(9.0, 0.9 + 0.36 * len(rows))) as (panel,):
        bars = panel.barh([job for job, _, _ in rows], [float(ratio) for _, ratio, _ in rows])
        panel.bar_label(bars, [f"{ratio}x {peer}" for _, ratio, peer in rows], padding=4)
        panel.set(xscale="log", xlim=(1, 10 * max(bars.datavalues)))
        panel.set_xlabel("times faster than the peer")
        panel.xaxis.set_major_formatter("{x:g}")


if __name__ == "__main__":
    main()
