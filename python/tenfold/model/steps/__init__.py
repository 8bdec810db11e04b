"""What a client does before encryption and after decryption. It needs NumPy alone."""

from .description import Interface, Result, Table, with_columns

__all__ = ["Interface", "Result", "Table", "with_columns"]
