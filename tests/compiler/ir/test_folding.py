"""Folds, sums and simplifications of linear maps, against products of dense matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from contractions import matrix_of, random_contraction
from tenfold.compiler.ir import folding, sums
from tenfold.compiler.ir.axes import simplified
from tenfold.compiler.ir.linear import Contraction


def factors(random, size):
    """Any shape of this size."""
    shape = []
    while size > 1:
        shape.append(int(random.choice([n for n in range(2, size + 1) if size % n == 0])))
        size //= shape[-1]
    return shape + [1] * (not shape or random.random() < 0.3)


def random_shape(random):
    return random.choice([1, 2, 3, 4, 6], random.integers(1, 4)).tolist()


def with_zeros(contraction):
    return Contraction(contraction.windows, 0 * contraction.weights, contraction.order)


def pattern_of(linear):
    matrix = linear.sparse()
    return type(linear), matrix.indptr.tolist(), matrix.indices.tolist()


@pytest.mark.parametrize("slack", [folding.SLACK, 1000])
def test_a_fold_is_the_product(slack, monkeypatch):
    monkeypatch.setattr(folding, "SLACK", slack)
    random, structured = np.random.default_rng(slack), 0
    for _ in range(400):
        inner = random_contraction(random, random_shape(random))
        reshaped = random.random() < 0.5
        shape = factors(random, inner.shape[0]) if reshaped else inner.output_shape
        outer = random_contraction(random, shape)
        (a, a_pattern), (b, b_pattern) = matrix_of(outer), matrix_of(inner)
        (folded,) = folding.fold(simplified(outer), [simplified(inner)])
        assert_allclose(folded.sparse().toarray(), a @ b, atol=1e-12)
        assert_allclose(folded.apply(np.eye(b.shape[1])).T, a @ b, atol=1e-12)
        assert folded.uses <= slack * (a_pattern @ b_pattern).sum()
        (zero,) = folding.fold(simplified(with_zeros(outer)), [simplified(with_zeros(inner))])
        assert pattern_of(zero) == pattern_of(folded)
        structured += isinstance(folded, Contraction)
    assert structured > 200


@pytest.mark.parametrize("spelled", [folding.MAX_SPELLED, 0])
def test_a_total_is_the_sum(spelled, monkeypatch):
    monkeypatch.setattr(folding, "MAX_SPELLED", spelled)
    monkeypatch.setattr(sums, "SLACK", 1000)
    random, structured = np.random.default_rng(spelled), 0
    for _ in range(200):
        a = random_contraction(random, random_shape(random)[:2])
        while (b := random_contraction(random, a.input_shape)).shape != a.shape:
            pass
        total = sums.total(simplified(a), simplified(b))
        if spelled or total:
            expected = matrix_of(a)[0] + matrix_of(b)[0]
            assert_allclose(total.sparse().toarray(), expected, atol=1e-12)
        structured += isinstance(total, Contraction)
    assert structured > 50
