"""The libraries that only some kinds of file need."""

import importlib
from typing import Any

from tenfold.errors import UnsupportedError

_EXTRAS = {
    "pyarrow": ("Parquet files need pyarrow", "parquet"),
    "python_calamine": ("reading a workbook needs python-calamine", "excel"),
    "xlsxwriter": ("writing a workbook needs XlsxWriter", "excel"),
}


def imported(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        need, extra = _EXTRAS[module.partition(".")[0]]
        raise UnsupportedError(f"{need}. Install it with pip install 'tenfold[{extra}]'.") from None
