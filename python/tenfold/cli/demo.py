"""`tenfold demo`: a server classifies handwritten digits that it cannot see."""

import threading
import time
import webbrowser
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Annotated, TypeVar

import numpy as np
import typer
from numpy.typing import NDArray
from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

import tenfold
from tenfold.cli.demo_files import DATA, as_input, write_files
from tenfold.cli.display import draw, duration, size
from tenfold.cli.terminal import say
from tenfold.serve import page

T = TypeVar("T")

_SHIPPED_DIGITS = 100
_CARD_WIDTH = 32


@dataclass(frozen=True)
class _Trip:
    """One digit's way to the server and back. Times are in seconds, sizes in bytes."""

    prediction: int
    encrypt_time: float
    server_time: float
    decrypt_time: float
    request_size: int
    reply_size: int


def demo(
    digits: Annotated[
        int, typer.Option(min=1, max=_SHIPPED_DIGITS, help="How many digits to classify.")
    ] = 6,
    files: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help="Only write the model and the digits, to try things on."
        ),
    ] = None,
    web: Annotated[
        bool, typer.Option("--web", help="Serve a page on which to draw a digit, and open it.")
    ] = False,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port for --web.", show_default="a free one"),
    ] = None,
) -> None:
    """Classify encrypted handwritten digits on a server that cannot read them.

    \b
    Examples:
      tenfold demo
      tenfold demo --web
      tenfold demo --files .
    """
    if web and files:
        raise typer.BadParameter("Give one of it and --files.", param_hint="--web")
    if port is not None and not web:
        raise typer.BadParameter("It needs --web.", param_hint="--port")
    if web:
        _serve(port or 0)
        return
    if files:
        say(f"Wrote {', '.join(write_files(files, digits))} in {files.resolve()}")
        return
    console = Console(highlight=False)
    with np.load(DATA / "digits.npz") as data:
        images, labels = data["images"][:digits], data["labels"][:digits]
        calibration = data["calibration"]

    client, server = _set_up(console, calibration)

    trips = [_classify(client, server, image) for image in images]
    cards = [
        _card(draw(image, console.encoding), int(label), trip)
        for image, label, trip in zip(images, labels, trips, strict=True)
    ]
    per_row = max(1, console.width // _CARD_WIDTH)
    grid = Table.grid()
    for start in range(0, digits, per_row):
        grid.add_row(*cards[start : start + per_row])
    console.print("", grid, "", _costs(trips), "")

    correct = sum(trip.prediction == label for trip, label in zip(trips, labels, strict=True))
    console.print(f"[bold]{correct} of {digits} correct.[/] The server saw only ciphertexts.")
    console.print("Digits from MNIST, by LeCun, Cortes and Burges.", style="dim")


def _serve(port: int) -> None:
    from tenfold.serve import Service

    page.require()
    say("Compiling a convolutional network for handwritten digits.")
    with np.load(DATA / "digits.npz") as data:
        model = tenfold.compile(DATA / "model.onnx", as_input(data["calibration"]))
    service = Service(model, port=port, digit_pad=True)

    def ready() -> None:
        say(f"Draw a digit at {service.url}/ and press Ctrl-C here when you are done.")
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[f"{service.url}/"], daemon=True).start()

    service.run(ready)


def _set_up(
    console: Console, calibration: NDArray[np.uint8]
) -> tuple[tenfold.Client, tenfold.Server]:
    samples = as_input(calibration)
    model, seconds = _timed(lambda: tenfold.compile(DATA / "model.onnx", samples))
    console.print(
        f"[bold]Compiled[/] a convolutional network in {duration(seconds)}: "
        f"ring degree {model.spec.ring_degree}, {model.spec.modulus_bits}-bit modulus.\n"
        f"  Its ranges come from {len(samples)} of its training images.\n"
        "  The digits below were used neither to train it nor to find the ranges."
    )

    client, secret_time = _timed(lambda: tenfold.Client(model.spec))
    keys, public_time = _timed(client.evaluation_keys)
    console.print(
        f"[bold]Made keys[/] in {duration(secret_time + public_time)}. "
        "The secret key stays with the client.\n"
        f"  The server gets only the evaluation keys ({size(len(keys))}), which cannot decrypt."
    )

    server, load_time = _timed(lambda: tenfold.Server(model, keys))
    # The first request also encodes the weights, a cost that belongs to starting up.
    request = client.encrypt(samples[:1])
    _, warm_time = _timed(lambda: server.run(request))
    console.print(
        f"[bold]Started the server[/] in {duration(load_time + warm_time)}, "
        f"with one warm-up request ({tenfold.backend()} kernels)."
    )
    return client, server


def _classify(client: tenfold.Client, server: tenfold.Server, image: NDArray[np.uint8]) -> _Trip:
    request, encrypt_time = _timed(lambda: client.encrypt(as_input(image)))
    reply, server_time = _timed(lambda: server.run(request))
    logits, decrypt_time = _timed(lambda: client.decrypt(reply))
    prediction = int(np.argmax(logits))
    return _Trip(prediction, encrypt_time, server_time, decrypt_time, len(request), len(reply))


def _card(art: str, label: int, trip: _Trip) -> Panel:
    return Panel(
        Text(art, no_wrap=True, overflow="crop"),
        title=f"predicted {trip.prediction}, label {label}",
        subtitle=f"server {duration(trip.server_time)}",
        border_style="green" if trip.prediction == label else "red",
        width=_CARD_WIDTH,
    )


def _costs(trips: list[_Trip]) -> Table:
    table = Table("Per digit (median)", "time", "sends", box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    table.add_row(
        "client encrypts",
        duration(median(trip.encrypt_time for trip in trips)),
        size(round(median(trip.request_size for trip in trips))),
    )
    table.add_row(
        "server computes",
        duration(median(trip.server_time for trip in trips)),
        size(round(median(trip.reply_size for trip in trips))),
    )
    table.add_row("client decrypts", duration(median(trip.decrypt_time for trip in trips)))
    return table


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start
