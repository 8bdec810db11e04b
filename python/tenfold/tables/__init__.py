"""Statistics and training on encrypted tables, with the habits of pandas and scikit-learn."""

from .column import Column
from .context import TableContext
from .groups import GroupBy
from .query import Result
from .table import Table, concat

__all__ = ["Column", "GroupBy", "Result", "Table", "TableContext", "concat"]
