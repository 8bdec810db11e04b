"""Describes what a client does before encryption and after decryption. The core runs it."""

from .description import Interface, Result, Table, with_columns

__all__ = ["Interface", "Result", "Table", "with_columns"]
