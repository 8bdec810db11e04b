"""Images and quantities as terminal text."""

import numpy as np
from numpy.typing import NDArray

# Indexed by (upper pixel is inked) + 2 * (lower pixel is inked).
_BLOCKS = " ▀▄█"
_ASCII = " ',#"


def draw(image: NDArray[np.uint8], encoding: str) -> str:
    """A grey image of even height, two pixels to a character so that it keeps its proportions."""
    # Other encodings may hold the blocks, but what reads a pipe rarely agrees on the code page.
    glyphs = _BLOCKS if encoding.lower().startswith("utf") else _ASCII
    inked = image >= 96
    cells = inked[0::2] + 2 * inked[1::2]
    return "\n".join("".join(glyphs[cell] for cell in row) for row in cells)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.1f} ms"


def size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.1f} kB"
