"""Draws the two plots of docs/reference/performance.md, and prints the figures behind the first."""

from pathlib import Path

from matplotlib.figure import Figure

from harness import print_table
from tenfold import integers
from tenfold.cli.display import duration

FOLDER = Path(__file__).resolve().parents[1] / "docs/plots"
MESSAGE_BITS = range(1, 7)
ADDITIONS = [1, 2**6, 2**12, 2**18]


def save(figure: Figure, name: str) -> None:
    FOLDER.mkdir(exist_ok=True)
    figure.savefig(FOLDER / name, dpi=90, metadata={"Software": None})
    print(f"Wrote {FOLDER / name}")


def bootstrap_times() -> None:
    model, rows = integers.calibrate(), []
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for colour, additions in enumerate(ADDITIONS):
        sets = [integers.find_parameters(128, b, additions, cost_model=model) for b in MESSAGE_BITS]
        measured = [parameters.measure(samples=8).seconds for parameters in sets]
        label = f"additions = {additions:,}"
        axes.plot(MESSAGE_BITS, [1e3 * p.seconds for p in sets], f"C{colour}-", label=label)
        axes.plot(MESSAGE_BITS, [1e3 * seconds for seconds in measured], f"C{colour}o")
        cells = [
            f"{duration(p.seconds)}, {duration(m)}" for p, m in zip(sets, measured, strict=True)
        ]
        rows.append([str(additions), *cells])
    axes.set(xlabel="message bits", ylabel="ms on one thread", yscale="log")
    axes.set_title("One bootstrap: predicted (lines) and measured (dots)")
    axes.legend()
    print_table(["additions; predicted, measured", *(f"{b} bits" for b in MESSAGE_BITS)], rows)
    save(figure, "bootstrap-time.png")


def in_flight() -> None:
    key = integers.CleartextKey()
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    forms = {
        "signed digits": key.encrypt([0, 0], bits=32),
        "int32": key.encrypt([0, 0], dtype="int32"),
    }
    for label, (x, y) in forms.items():
        with integers.count() as cost:
            x * y
        axes.stairs(cost.rounds, label=f"{label}: {cost.bootstraps} in {cost.depth} rounds", lw=2)
    axes.set(xlabel="round", ylabel="bootstraps in flight", yscale="log")
    axes.set_title("A 32-bit multiplication")
    axes.legend()
    save(figure, "multiplication.png")


def main() -> None:
    bootstrap_times()
    in_flight()
