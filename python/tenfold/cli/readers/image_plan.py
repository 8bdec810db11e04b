"""How pixels become a model's input: what its shape and range show, and what the user must say."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.cli.readers.settings import Channels, Layout, Reading
from tenfold.cli.readers.target import Target
from tenfold.cli.terminal import note
from tenfold.errors import RangeError, ShapeError


@dataclass(frozen=True)
class Plan:
    """`size` is a width and a height. `black`, `white`: each channel's value in the input."""

    shape: tuple[int, ...]
    size: tuple[int, int]
    channels: int
    layout: Layout
    black: Floats
    white: Floats

    def arrange(self, pixels: Floats) -> Floats:
        """One sample, from values between 0 and 1 by row, column and channel."""
        values = self.black + pixels * (self.white - self.black)
        ordered = values.transpose(2, 0, 1) if self.layout == Layout.CHW else values
        return ordered.reshape(self.shape)


def plan(target: Target, reading: Reading) -> Plan:
    declared = target.only_shape("an image")
    shape = tuple(filter(None, declared))
    if shape != declared:
        raise ShapeError("the model does not fix the size of an image. Give a .npy file.")
    layout, channels, height, width = _geometry(shape, reading.layout)
    if reading.channels and (reading.channels == Channels.GREY) != (channels == 1):
        raise ShapeError(f"the model takes {channels} channel(s). Change or drop --channels.")
    low, high = reading.pixels or _usual_scale(target, reading)
    mean = _by_channel(reading.mean or "0", "--mean", channels)
    std = _by_channel(reading.std or "1", "--std", channels)
    if not (std.all() and math.isfinite(high - low) and high != low):
        raise RangeError("--std is 0, or --pixels is not two different numbers. Correct it.")
    return Plan(shape, (width, height), channels, layout, (low - mean) / std, (high - mean) / std)


def _geometry(shape: tuple[int, ...], given: Layout | None) -> tuple[Layout, int, int, int]:
    """The layout, channels, height and width."""
    if len(shape) == 1 and (side := math.isqrt(shape[0])) ** 2 == shape[0]:
        note(f"the model's {shape[0]} values are taken as {side} rows of {side} grey pixels.")
        shape = (side, side)
    if len(shape) == 2:
        return Layout.HWC, 1, shape[0], shape[1]
    options = []
    if len(shape) == 3:
        first, second, third = shape
        options = [(Layout.CHW, first, second, third), (Layout.HWC, third, first, second)]
    options = [x for x in options if x[1] in (1, 3) and given in (None, x[0])]
    if len(options) > 1:
        raise ShapeError(f"the channels of {shape} could be first or last. Say with --layout.")
    if not options:
        raise ShapeError(
            f"the model takes the shape {shape}, which is not that of an image with 1 or 3 "
            f"channels{' in this --layout' if given else ''}. Give a .npy file."
        )
    return options[0]


def _usual_scale(target: Target, reading: Reading) -> tuple[float, float]:
    """A compiled range is the samples' own, widened 1.5 times and rounded outward."""
    if target.span and not (reading.mean or reading.std):
        low, high = target.span
        for white in (1, 255):
            if -0.3 * white <= low <= 0 and white <= high <= 1.3 * white:
                note(
                    f"pixels run from 0 (black) to {white}, which fits the model's range. "
                    "--pixels sets another scale."
                )
                return 0, white
    raise RangeError(
        "the model does not show how pixels were scaled for it. Give black and white, such as "
        "--pixels 0 1 or --pixels 0 255, and any --mean and --std."
    )


def _by_channel(text: str, option: str, channels: int) -> Floats:
    try:
        values = np.array([float(part) for part in text.split(",")])
    except ValueError:
        values = np.empty(0)
    if len(values) not in (1, channels) or not np.isfinite(values).all():
        raise RangeError(f"{option} takes one number, or one for each channel: 0.5,0.4,0.3.")
    return np.broadcast_to(values, channels)
