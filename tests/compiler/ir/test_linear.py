"""Linear maps, against dense matrices made from the definition of a contraction."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from contractions import matrix_of, random_contraction
from tenfold.compiler.ir import strided
from tenfold.compiler.ir.linear import Sparse


@pytest.mark.parametrize("part", [5, 1 << 18])
def test_a_contraction_and_its_sparse_form_are_their_matrix(part, monkeypatch):
    monkeypatch.setattr(strided, "_PART", part)
    monkeypatch.setattr(strided, "_BLOCK", 4 * part)
    random = np.random.default_rng(part)
    for _ in range(150):
        shape = random.integers(1, 6, random.integers(1, 4)).tolist()
        contraction = random_contraction(random, shape)
        matrix, pattern = matrix_of(contraction)
        x, y = (random.normal(size=(random.integers(1, 4), n)) for n in matrix.shape[::-1])
        assert np.array_equal(contraction.sparse().toarray(), matrix)
        for linear in (contraction, Sparse(contraction.sparse())):
            assert_allclose(linear.apply(x), x @ matrix.T, atol=1e-12)
            assert_allclose(linear.apply_transposed(y), y @ matrix, atol=1e-12)
            assert_allclose(linear.apply(x[0], np.abs), np.abs(matrix) @ x[0], atol=1e-12)
            assert_allclose(linear.scaled(0.1).apply(x), x @ matrix.T / 10, atol=1e-12)
            assert_allclose(linear.row_norms(), np.linalg.norm(matrix, axis=1), atol=1e-12)
            assert linear.row_counts().tolist() == pattern.sum(axis=1).tolist()
            assert linear.uses == pattern.sum()
            assert linear.largest >= np.abs(matrix).max()
            single = linear.apply(x.astype(np.float32)), linear.apply_transposed(np.float32(y))
            assert single[0].dtype == single[1].dtype == np.float32
            assert_allclose(single[0], x @ matrix.T, atol=1e-4)
            assert_allclose(single[1], y @ matrix, atol=1e-4)


def test_a_pickle_leaves_out_the_cached_weights():
    contraction = random_contraction(np.random.default_rng(0), [4, 5])
    before = pickle.dumps(contraction)
    x = np.ones(20, np.float32)
    assert np.array_equal(contraction.apply(x), pickle.loads(before).apply(x))
    assert pickle.dumps(contraction) == before
