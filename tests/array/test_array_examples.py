import numpy as np

import bootstrapped_training
import exact_dot
import logistic_regression
import nearest_neighbours
from encrypted import shared_file


def test_encrypted_training_follows_plain_training_and_learns():
    features, outcomes = logistic_regression.read_patients(shared_file("data/framingham.csv"))
    weights, plain = logistic_regression.train(features[:2000], outcomes[:2000], steps=3)
    np.testing.assert_allclose(weights, plain, atol=1e-3)
    assert logistic_regression.area_under_curve(features[2000:] @ weights, outcomes[2000:]) > 0.68


def test_thirty_steps_need_no_decryption(tiny_ring):
    random = np.random.default_rng(0)
    features = random.uniform(-1, 1, (60, 4))
    outcomes = 1.0 * (features @ [1, -1, 0.5, 0] + random.normal(size=60) > 0)
    weights, plain = bootstrapped_training.train(features, outcomes, steps=30)
    np.testing.assert_allclose(weights, plain, atol=1e-3)
    assert logistic_regression.area_under_curve(features @ weights, outcomes) > 0.7


def test_encrypted_search_finds_the_plain_neighbours():
    embeddings, _ = nearest_neighbours.embedded_digits()
    stored, queries = embeddings[5:], embeddings[:5]
    assert nearest_neighbours.search(stored, queries) == list((queries @ stored.T).argmax(axis=1))


def test_all_three_dot_products_are_exact(capsys):
    results, expected = zip(*exact_dot.compare(20), strict=True)
    assert results == expected
    assert abs(results[-1]) > 2**120
    assert int(capsys.readouterr().out.splitlines()[-1].split()[-3]) > 1
