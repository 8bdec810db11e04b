"""Statistics and training on encrypted tables, with the habits of pandas and scikit-learn."""

from .column import Column
from .context import TableContext
from .groups import GroupBy
from .query import Result
from .table import Table, concat
from .training import LinearRegression, LogisticRegression, Ridge

__all__ = [
    "Column",
    "GroupBy",
    "LinearRegression",
    "LogisticRegression",
    "Result",
    "Ridge",
    "Table",
    "TableContext",
    "concat",
]
