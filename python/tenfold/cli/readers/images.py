"""Image files, upright, in the channels, size and scale that the model takes."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tenfold._util import memory
from tenfold._util.conversion import MAX_ELEMENTS, Floats
from tenfold.cli.readers.batch import Batch
from tenfold.cli.readers.image_plan import Plan, plan
from tenfold.cli.readers.settings import Channels, Reading, Resize
from tenfold.cli.readers.target import Target
from tenfold.cli.rows import Rows, check_count
from tenfold.errors import Error, FormatError, RangeError, ShapeError, UnsupportedError

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows many more, some of which it hands to other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_SUFFIXES = ("png", "jpg", "jpeg", "jfif", "bmp", "gif", "tif", "tiff", "webp", "pgm", "ppm", "pbm")
_MAX_PIXELS = 1 << 27
_TOO_LARGE = "it has over 2**27 pixels, which is the limit. Shrink it."


def is_named_as_one(path: Path) -> bool:
    return path.suffix[1:].lower() in _SUFFIXES


def read(paths: Sequence[Path], target: Target, reading: Reading) -> Batch:
    try:
        from PIL import ImageColor
    except ImportError:
        raise UnsupportedError(
            "images need Pillow. Install it with pip install 'tenfold[images]'."
        ) from None
    try:
        ImageColor.getrgb(reading.background or "black")
    except ValueError:
        raise RangeError("--background is not a colour. Give a name, or #rrggbb.") from None
    how = plan(target, reading)
    rows = Rows("file", list(range(check_count(len(paths)))), {"file": list(map(str, paths))})
    if len(paths) * math.prod(how.shape) > MAX_ELEMENTS:
        raise ShapeError("the images make over 2**30 values, which is the limit. Give fewer.")
    memory.require(8 * len(paths) * math.prod(how.shape), "reading the images", "Give fewer.")
    samples = np.zeros((len(paths), *how.shape))
    for index, path in enumerate(paths):
        try:
            samples[index] = how.arrange(_pixels(_decoded(path), how, reading))
        except Error as error:
            rows.faults[index] = f"{path}: {error}"
    return Batch(dict.fromkeys(target.shapes, samples), rows)


def _decoded(path: Path) -> Image:
    from PIL import Image, ImageOps

    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height > _MAX_PIXELS:
                raise ShapeError(_TOO_LARGE)
            # A camera's JPEG may carry previews as further frames.
            if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
                raise ShapeError("it holds several frames. Save each as a file.")
            upright = ImageOps.exif_transpose(image) or image
            upright.load()
            upright.format = image.format
        except Image.DecompressionBombError:
            raise ShapeError(_TOO_LARGE) from None
        except (Error, MemoryError):
            raise
        except Exception:  # Pillow's decoders raise classes with no common base
            raise FormatError("it is damaged, or not an image. Save it as PNG or JPEG.") from None
    return upright


def _pixels(image: Image, how: Plan, reading: Reading) -> Floats:
    """From 0 to 1, by row, column and channel."""
    from PIL import Image

    # Pillow widens 16-bit PGM files, and in older releases PNG files, to 32 bits.
    widened = image.mode == "I" and image.format in ("PNG", "PPM")
    if image.mode.startswith("I;16") or widened:
        image, white = Image.fromarray(np.asarray(image, np.float32)), 65535
    elif image.mode in ("I", "F", "LAB"):
        raise FormatError("its values have no fixed scale. Save it as PNG, or as .npy.")
    else:
        image, white = _coloured(_opaque(image, reading), how, reading), 255
    values = np.atleast_3d(np.asarray(_sized(image, how, reading), np.float64)) / white
    return values[..., ::-1] if reading.channels == Channels.BGR else values


def _opaque(image: Image, reading: Reading) -> Image:
    from PIL import Image

    if not image.has_transparency_data:
        return image
    image = image.convert("RGBA")
    if image.getchannel("A").getextrema()[0] != 255 and reading.background is None:
        raise FormatError("it is partly transparent. Say what lies behind: --background white.")
    return Image.alpha_composite(Image.new("RGBA", image.size, reading.background), image)


def _coloured(image: Image, how: Plan, reading: Reading) -> Image:
    image = image.convert("RGB")
    if how.channels == 3:
        return image
    values = np.asarray(image)
    if reading.channels != Channels.GREY and (values != values[..., :1]).any():
        raise ShapeError("it is in colour, and the model takes grey. Convert it: --channels grey.")
    return image.convert("L")


def _sized(image: Image, how: Plan, reading: Reading) -> Image:
    from PIL import Image, ImageOps

    if image.size == how.size:
        return image
    if reading.resize == Resize.CROP:
        return ImageOps.fit(image, how.size, Image.Resampling.BILINEAR)
    if reading.resize == Resize.STRETCH:
        return image.resize(how.size, Image.Resampling.BILINEAR)
    raise ShapeError(
        f"it is {image.width} by {image.height} pixels, and the model takes {how.size[0]} by "
        f"{how.size[1]}. Use --resize crop or --resize stretch."
    )
