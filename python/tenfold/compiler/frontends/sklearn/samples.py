"""A user's samples, as the client's steps take them and as the estimator does."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.pipeline import FeatureUnion, Pipeline

from tenfold._util.frames import column_names, is_nan
from tenfold.errors import ShapeError
from tenfold.model.steps.columns import Columns, is_texts

from .text import VECTORISERS
from .walk import require_fitted, unwrap
from .wrappers import wrapper_of


@dataclass(frozen=True)
class Samples:
    """Each column keeps its type, since that decides how the estimator rounds."""

    columns: list[NDArray[Any]]
    names: tuple[str, ...] | None
    # Whether the estimator was fitted on a frame, and so may pick its columns by name.
    by_name: bool
    sparse: bool
    # By name, the types of pandas' categorical columns, which the boosting libraries go by.
    categorical: dict[str, Any]
    # Whether the estimator takes a flat list of texts, and not a table.
    flat: bool

    @classmethod
    def read(cls, estimator: Any, samples: Any) -> Samples:
        fitted, width = (_seen(estimator, x) for x in ("feature_names_in_", "n_features_in_"))
        names = column_names(samples)
        flat = any(isinstance(step, VECTORISERS) for step in _first_steps(estimator))
        if flat and not (is_texts(samples) or len(names or ()) == 1):
            raise ShapeError("the model takes texts. Give a list of them as the samples.")
        if flat and not names and isinstance(name := getattr(samples, "name", None), str):
            # Clients can then give a table too, and this column is read.
            names, samples = ((name,), {name: samples}) if name else (None, samples)
        width = 1 if flat else width
        if fitted is not None:
            # LightGBM writes the spaces in a name as underscores.
            spelled = {name.replace(" ", "_"): name for name in names or ()}
            spelled |= {name: name for name in names or ()}
            names = tuple(spelled.get(name, name) for name in map(str, fitted))
        shape = (1, len(names)) if names else np.shape(samples) if width is None else (1, width)
        if len(shape) != 2 or width not in (None, shape[1]):
            raise ShapeError(
                f"the samples have {shape[-1] if shape else 'no'} columns. Give a table with a row "
                "for each sample and the columns that the model was fitted on."
            )
        table = Columns(samples, shape[1], names)
        table.require(range(shape[1]))
        if not table.rows:
            raise ShapeError(
                "there are no samples. Give some typical rows, such as the training set."
            )
        columns = [table.given[index] for index in range(shape[1])]
        types = samples.dtypes.items() if hasattr(samples, "iloc") and samples.ndim == 2 else ()
        categorical = {str(name): own for name, own in types if hasattr(own, "categories")}
        return cls(columns, names, fitted is not None, table.sparse, categorical, flat)

    def categories(self) -> dict[object, list[Any]]:
        """The labels of each categorical column, by its place."""
        types = enumerate(map(self.categorical.get, self.names or ()))
        return {place: own.categories.tolist() for place, own in types if own is not None}

    def __len__(self) -> int:
        return len(self.columns[0])

    def take(self, rows: NDArray[np.int64]) -> Samples:
        return replace(self, columns=[column[rows] for column in self.columns])

    def in_double(self) -> Samples:
        wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in self.columns]
        return replace(self, columns=wide)

    def plainest(self) -> Samples:
        """Dense, and with NaN for every gap. The client takes forms that an estimator may not."""
        columns = [
            np.where([x is None or is_nan(x) for x in column], np.nan, column)
            if column.dtype == object
            else column
            for column in self.columns
        ]
        return replace(self, columns=columns, sparse=False)

    def for_client(self) -> Any:
        if self.by_name and self.names:
            return dict(zip(self.names, self.columns, strict=True))
        mixed = any(column.dtype.kind not in "biuf" for column in self.columns)
        table = np.array(self.columns, object if mixed else None).T
        return csr_matrix(table) if self.sparse else table

    def for_estimator(self) -> Any:
        """A copy, since a step with copy=False writes to it."""
        if self.flat:
            return self.columns[0].tolist()
        table = self.for_client()
        if not self.by_name:
            return table
        if find_spec("pandas"):
            import pandas

            # Left to infer the type of text, pandas would turn None into NaN.
            kept = {
                k: pandas.Series(x, dtype=object) for k, x in table.items() if x.dtype == object
            }
            typed = {name: own for name, own in self.categorical.items() if name in table}
            return pandas.DataFrame(table | kept, copy=True).astype(typed)
        import narwhals.stable.v2 as nw

        lists = {name: x.tolist() if x.dtype == object else x for name, x in table.items()}
        return nw.from_dict(
            lists, backend="polars" if find_spec("polars") else "pyarrow"
        ).to_native()


def _seen(estimator: Any, attribute: str) -> Any:
    """What the first steps noted of the table. A container asks only one, which may be no step."""
    found = (getattr(step, attribute, None) for step in _first_steps(estimator))
    return next((value for value in found if value is not None), None)


def _first_steps(step: Any) -> Iterator[Any]:
    """Those that get the user's table itself."""
    if step is None or isinstance(step, str):
        return
    step = unwrap(step)
    if isinstance(step, Pipeline):
        parts = (list(_first_steps(inner)) for _, inner in step.steps)
        yield from next(filter(None, parts), [])
    elif isinstance(step, FeatureUnion):
        for _, inner in step.transformer_list:
            yield from _first_steps(inner)
    else:
        yield step
        # The members of a bag get only some of its columns.
        if (wrapper := wrapper_of(step)) and not hasattr(step, "estimators_features_"):
            require_fitted(step)
            for inner in wrapper.members(step):
                yield from _first_steps(inner)
