"""scikit-learn's vectorisers of text, which the client runs."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.feature_extraction import text

from tenfold.compiler.lowering.tables.client import in_the_clear
from tenfold.compiler.lowering.tables.features import ClientPlan, Number
from tenfold.compiler.lowering.tables.precision import DOUBLE, Precision
from tenfold.compiler.lowering.tables.tokens import read_pattern
from tenfold.errors import FormatError, UnsupportedError
from tenfold.model.steps.transformers import MAX_TERM_LENGTH, Terms, TermWeights

from .curves import unit_rows
from .steps import Features, Reader

# A vocabulary of this size, with its weights, nearly fills the 16 MiB of a spec's steps.
MAX_TERMS = 1 << 18
# A request takes about this much for each value.
_VALUE_BYTES = 12
# One term may occur this often in a text, or eight times as often as in any sample.
_LEAST_COUNT = 256
_HOOKS = ("build_analyzer", "build_preprocessor", "build_tokenizer", "decode", "get_stop_words")
VECTORISERS = (text.CountVectorizer, text.HashingVectorizer)


def _check_options(step: Any, count: int) -> None:
    options = ("preprocessor", "tokenizer", "analyzer", "strip_accents")
    code = [name for name in options if callable(getattr(step, name))]
    code += [x for x in _HOOKS if not getattr(step, x).__module__.startswith("sklearn.")]
    if code:
        raise UnsupportedError(
            f"it has its own {', '.join(code)}, and a spec cannot hold code. Clean the text before "
            "the pipeline, or use token_pattern=."
        )
    if step.input != "content":
        raise UnsupportedError("it reads files. Use input='content', and give the texts.")
    if not 1 <= step.ngram_range[0] <= step.ngram_range[1] <= MAX_TERM_LENGTH:
        raise UnsupportedError(f"its ngram_range must lie from 1 to {MAX_TERM_LENGTH}. Narrow it.")
    if count > MAX_TERMS:
        option = "max_features" if isinstance(step, text.CountVectorizer) else "n_features"
        raise UnsupportedError(
            f"its {count:,} terms would make a request of about {count * _VALUE_BYTES / 1e6:.0f} "
            f"MB for each text, and the limit is {MAX_TERMS:,} terms. Fit it with {option}=2**15, "
            f"which takes about {2**15 * _VALUE_BYTES / 1e3:.0f} kB."
        )


def _terms(step: Any, column: int) -> Terms:
    hashed, words = isinstance(step, text.HashingVectorizer), step.analyzer == "word"
    _check_options(step, step.n_features if hashed else len(step.vocabulary_))
    return Terms(
        (column,),
        bool(step.lowercase),
        step.strip_accents or None,
        step.analyzer,
        read_pattern(step.token_pattern) if words else None,
        tuple(sorted(step.get_stop_words() or ())) if words else (),
        int(step.ngram_range[0]),
        int(step.ngram_range[1]),
        () if hashed else tuple(sorted(step.vocabulary_, key=step.vocabulary_.get)),
        int(step.n_features) if hashed else 0,
        hashed and bool(step.alternate_sign),
        bool(step.binary),
    )


def _largest_count(step: Any, texts: list[str]) -> float:
    """A public bound, so it is a power of two, and the same for every term."""
    if step.binary:
        return 1.0
    if isinstance(step, text.HashingVectorizer):
        counts = type(step)(**step.get_params() | {"norm": None}).transform(texts)
    else:
        counts = text.CountVectorizer.transform(step, texts)
    return float(2 ** np.ceil(np.log2(max(_LEAST_COUNT, 8 * np.abs(counts.data).max(initial=0)))))


def _vectoriser(step: Any, x: Features, plan: ClientPlan) -> Features:
    feature, source = x[0], x[0].source
    is_plain = isinstance(feature, Number) and not feature.operations and plan.cells(source)
    if len(x) > 1 or not is_plain or not isinstance(source, int):
        raise UnsupportedError(
            "it must read one of the table's columns as it is. In a ColumnTransformer, give the "
            "column's name and not a list."
        )
    terms, texts = _terms(step, source), plan.cells(source)
    if wrong := [row for row, cell in enumerate(texts) if not isinstance(cell, str)]:
        raise FormatError(
            f"row {wrong[0]} of the samples has no text where {type(step).__name__} reads it. "
            "Convert it, and write a gap as empty text."
        )
    shown = "how it cuts text into terms" if terms.buckets else "its whole vocabulary"
    columns = plan.add(terms, f"The client counts the terms of a text, so the spec holds {shown}.")
    largest = _largest_count(step, texts)
    plan.bounds |= dict.fromkeys(columns, (-largest * terms.signed, largest))
    plan.sparse_columns |= set(columns)
    precision = Precision() if np.dtype(step.dtype) == np.float32 else DOUBLE
    counts = [Number(column, (), precision) for column in columns]
    if isinstance(step, text.TfidfVectorizer):
        return _weights(step._tfidf, counts, plan)
    return unit_rows(plan, counts, step.norm, True) if terms.buckets and step.norm else counts


def _weights(step: Any, x: Features, plan: ClientPlan) -> Features:
    precision = Precision.join(feature.precision for feature in x).converted()
    counts = in_the_clear(plan, x, "tf-idf")
    idf = np.asarray(step.idf_, np.float64) if step.use_idf else np.ones(len(x))
    weigh = TermWeights(
        tuple(counts), plan.precision(precision), tuple(idf.tolist()), bool(step.sublinear_tf)
    )
    shown = "The client weighs terms, so the spec shows how many training texts had each."
    columns = plan.add(weigh, shown if step.use_idf else "")
    for column, count, weight in zip(columns, counts, idf.tolist(), strict=True):
        if count in plan.bounds:
            # No count is below 1 plus its logarithm.
            low, high = plan.bounds[count]
            plan.bounds[column] = low * np.ceil(weight), high * np.ceil(weight)
    plan.sparse_columns |= set(columns)
    weighed = [Number(column, (), precision) for column in columns]
    return unit_rows(plan, weighed, step.norm, True) if step.norm else weighed


READERS: dict[type, Reader] = {
    **dict.fromkeys(VECTORISERS, _vectoriser),
    text.TfidfTransformer: _weights,
}
