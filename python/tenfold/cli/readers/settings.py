"""What a user can say of how to read the files."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

IMAGE_SETTINGS = ("pixels", "mean", "std", "channels", "layout", "resize", "background")


class Decimal(str, Enum):
    POINT = "point"
    COMMA = "comma"


class Channels(str, Enum):
    GREY = "grey"
    RGB = "rgb"
    BGR = "bgr"


class Layout(str, Enum):
    CHW = "chw"
    HWC = "hwc"


class Resize(str, Enum):
    STRETCH = "stretch"
    CROP = "crop"


@dataclass(frozen=True)
class Reading:
    """A field for each option of the same name. With None, the file must show it."""

    array: str | None = None
    sheet: str | None = None
    ids: list[str] | None = None
    ignore: list[str] | None = None
    text_columns: list[str] | None = None
    delimiter: str | None = None
    decimal: Decimal | None = None
    encoding: str | None = None
    header_row: int | None = None
    pixels: tuple[float, float] | None = None
    mean: str | None = None
    std: str | None = None
    channels: Channels | None = None
    layout: Layout | None = None
    resize: Resize | None = None
    background: str | None = None
