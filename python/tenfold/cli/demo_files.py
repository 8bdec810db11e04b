"""The demo's model and digits, and their copies that the manual's samples read."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tenfold.cli import outputs

DATA = Path(__file__).parent / "demo_data"


def as_input(images: NDArray[np.uint8]) -> NDArray[np.float64]:
    return images.reshape(-1, 1, 28, 28).astype(np.float64) / 255


def write_files(folder: Path, digits: int) -> list[str]:
    """Returns their names. They are common ones, so a file with other content is never replaced."""
    with np.load(DATA / "digits.npz") as data:
        x, labels = as_input(data["images"][:digits]), data["labels"][:digits]
        files = {
            "net.onnx": (DATA / "model.onnx").read_bytes(),
            "samples.npy": _npy(as_input(data["calibration"])),
            "x.npy": _npy(x),
            "x.csv": _csv(labels, x.reshape(digits, -1)),
        }
    for name, content in files.items():
        if (path := folder / name).exists() and not (
            path.is_file() and path.read_bytes() == content
        ):
            raise outputs.OverwriteError(f"{path} exists, and differs. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        outputs.write(folder / name, content)
    return list(files)


def _npy(array: NDArray[np.float64]) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def _csv(labels: NDArray[np.uint8], rows: NDArray[np.float64]) -> bytes:
    header = ",".join(["digit", *(f"pixel{number}" for number in range(rows.shape[1]))])
    table = np.column_stack([labels, rows])
    np.savetxt(file := io.BytesIO(), table, "%.6g", ",", header=header, comments="")
    return file.getvalue()
