"""A compiled model's stated accuracy, on inputs that it was not compiled with."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr, softmax
from sklearn.linear_model import LinearRegression, PoissonRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tenfold
from encrypted import shared_file
from estimators import encrypted
from onnx_graphs import Net, reference
from tenfold import functions

RANDOM = np.random.default_rng(0)
FIRST, SECOND = RANDOM.normal(size=(5, 12)) / 2, RANDOM.normal(size=(12, 3)) / 2
SAMPLES, FRESH = np.split(RANDOM.normal(size=(3100, 5)), [100])

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def network(x):
    return np.maximum(x @ FIRST + 0.1, 0) @ SECOND


def published(name, count=100, **options):
    with np.load(shared_file(f"networks/{name}.npz")) as file:
        data = dict(file)
    path = shared_file(f"networks/{name}.onnx")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return tenfold.compile(path, data["cal_x0"][:count], **options), path, data


@pytest.mark.parametrize(
    ("function", "samples"),
    [
        (lambda x: abs(x - 2.5), np.arange(200) % 5 + 1.0),
        (lambda x: np.maximum(x, 0), np.resize([-5, 5], 200) + RANDOM.normal(0, 0.1, 200)),
        (lambda x: np.tanh(4 * x) * 3, np.resize([-2.0, 2.0], 20)),
        (np.log, RANDOM.uniform(0.6, 10, 50)),
    ],
)
def test_a_tolerance_holds_between_and_around_the_samples(function, samples):
    model = tenfold.compile(function, samples[:, None], tolerance=0.01)
    (info,) = model.spec.inputs
    x = np.linspace(info.low, info.high, 4001).reshape(-1, 1)
    y = model.simulate(x, errors="mask")
    assert not y.mask[(samples.min() <= x) & (x <= samples.max())].any()
    with np.errstate(all="ignore"):
        assert np.abs(y - function(x)).max() <= model.spec.outputs[0].error <= 0.01


@pytest.mark.parametrize(
    "options", [{"task": "regression"}, {"tolerance": 0.5}, {"agreement": 0.9}]
)
def test_the_stated_error_holds_all_over_the_range_and_is_not_vacuous(options):
    model = tenfold.compile(network, SAMPLES, **options)
    (info,), random = model.spec.inputs, np.random.default_rng(1)
    x = random.uniform(info.low, info.high, (8000, 5)) * random.random((8000, 1)) ** 2
    found = np.abs(model.simulate(x, errors="mask") - network(x)).max()
    error = tenfold.load(model.spec.to_bytes()).outputs[0].error
    assert found <= error <= 10 * found
    assert error == options.get("tolerance") or np.log2(error).is_integer()


@pytest.mark.parametrize("ending", ["Softmax", "Sigmoid", "LogSoftmax"])
def test_the_tolerance_is_for_what_decrypt_returns(ending):
    net = Net()
    hidden = net.op("Relu", net.op("MatMul", net.input("batch", 5), FIRST))
    onnx = net.model(net.op(ending, net.op("MatMul", hidden, SECOND)))
    model = tenfold.compile(onnx, SAMPLES, tolerance=0.1)
    found = np.abs(model.simulate(FRESH[:500], errors="mask") - reference(onnx, FRESH[:500])).max()
    assert found <= model.spec.outputs[0].error <= 0.1


def test_the_error_of_an_exponential_grows_with_it():
    estimator = PoissonRegressor().fit(SAMPLES, 1000 * np.exp(SAMPLES[:, 0] / 4))
    model = tenfold.compile(estimator, SAMPLES)
    found = np.abs(encrypted(model, FRESH[:8]) - estimator.predict(FRESH[:8])).max()
    assert model.spec.outputs[0].tolerance < found <= model.spec.outputs[0].error


def test_a_guess_is_announced_and_errors_are_judged_against_each_spread():
    def pressures(x):
        return network(x) * [10, 5, 0.01] + [130, 80, 1]

    with pytest.warns(UserWarning, match='guessed to be "regression".*task="classification"'):
        model = tenfold.compile(pressures, SAMPLES)
    errors = np.abs(model.simulate(FRESH, errors="mask") - pressures(FRESH)).max(axis=0)
    assert (errors <= np.ptp(pressures(SAMPLES), axis=0) / 64).all()
    assert (model.report().task, model.report().agreement) == ("regression", None)
    with pytest.warns(UserWarning, match='guessed to be "classification"'):
        assert "(guessed" in str(tenfold.compile(network, SAMPLES).report())
    assert not tenfold.compile(network, SAMPLES, task="classification").report().guessed


def test_outputs_on_unlike_scales_are_no_scores_of_classes():
    weights = np.random.default_rng(0).normal(size=(SAMPLES.shape[1], 12))
    for scales, task in ((1, "classification"), (np.repeat([1, 100], 6), "regression")):
        model = tenfold.compile(lambda x, scales=scales: x @ (weights * scales), SAMPLES)
        assert model.report().task == task


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"task": "classify"}, "Give .classification. or .regression"),
        ({"task": np.zeros(2)}, "task is"),
        ({"task": "regression", "agreement": 0.9}, "for classifiers"),
    ],
)
def test_a_bad_task(options, text):
    with pytest.raises(tenfold.RangeError, match=text):
        tenfold.compile(network, SAMPLES, **options)


def test_one_score_is_a_classifiers_if_the_task_says_so():
    def score(x):
        return network(x)[:, :1] - np.median(network(SAMPLES)[:, 0])

    model = tenfold.compile(score, SAMPLES, task="classification", agreement=0.98)
    assert np.mean((model.simulate(FRESH, errors="mask") > 0) == (score(FRESH) > 0)) >= 0.98


@pytest.mark.parametrize("ending", ["Sigmoid", "Softmax"])
def test_a_rare_class_keeps_its_ranking(ending):
    net, size = Net(), 1 if ending == "Sigmoid" else 3
    hidden = net.op("Relu", net.op("MatMul", net.input("batch", 5), FIRST))
    bias = np.array([-9.0, 0, 0][:size])
    onnx = net.model(net.op(ending, net.op("Gemm", hidden, SECOND[:, :size], bias)))
    scores = np.maximum(FRESH @ FIRST, 0) @ SECOND[:, :size] + bias
    risks = (expit(scores) if size == 1 else softmax(scores, axis=1))[:, 0]
    got = tenfold.compile(onnx, SAMPLES).simulate(FRESH, errors="mask")[:, 0].filled(0)
    assert len(np.intersect1d(np.argsort(-got)[:150], np.argsort(-risks)[:150])) >= 145
    assert np.quantile(np.abs(got / risks - 1), 0.999) < 0.15


def test_typical_values_of_a_heavy_tail_keep_their_digits():
    money = np.random.default_rng(0).lognormal(3, 2.5, (4000, 3))
    estimator = LinearRegression().fit(money, money @ [0.3, 0.2, 0.1])
    model, expected = tenfold.compile(estimator, money[:2000]), estimator.predict(money[2000:])
    assert model.spec.outputs[0].error < np.median(expected) / 256
    assert (
        np.abs(encrypted(model, money[2000:2020]) - expected[:20]).max() < np.median(expected) / 256
    )


def test_an_error_names_the_goal_the_layer_and_an_option_that_passes():
    def kinked(x):
        return functions.relu(functions.sigmoid(x) @ FIRST[:2, :1] + x[:, :1])

    with pytest.raises(tenfold.DepthError, match=r"tolerance=1e-06.*layer 'relu'") as caught:
        tenfold.compile(kinked, SAMPLES[:, :2], tolerance=1e-6)
    advised = float(re.search(r"compiles with tolerance=(.+)\.$", str(caught.value))[1])
    assert advised < 0.02
    assert (
        tenfold.compile(kinked, SAMPLES[:, :2], tolerance=advised).spec.outputs[0].error <= advised
    )


def test_a_default_goal_that_is_out_of_reach_is_eased_with_a_warning():
    x = np.resize([-1.0, 1.0], (40, 1)) * np.linspace(0.5, 1, 40)[:, None]
    with pytest.warns(UserWarning, match="were eased"):
        model = tenfold.compile(lambda x: functions.greater(x, 0.0, gap=1e-5), x)
    assert np.abs(model.simulate(x) - (x > 0)).max() < 0.01
    assert abs(model.simulate([[1e-4]])[0, 0] - ndtr(25)) <= model.spec.outputs[0].error


@pytest.mark.parametrize("function", [network, lambda x: (x @ FIRST) ** 2, lambda x: x @ FIRST])
def test_nothing_within_a_stated_range_is_refused(function):
    model = tenfold.compile(function, SAMPLES, input_range=(-12, 12), task="regression")
    corners = 12 * np.sign(np.concatenate([FIRST.T, -FIRST.T, FRESH[:200]]))
    assert np.abs(model.simulate(corners) - function(corners)).max() <= model.spec.outputs[0].error


def test_or_else_compiling_says_what_that_costs():
    with pytest.warns(UserWarning, match=r"within input_range .* about \d+ more levels"):
        model = tenfold.compile(network, SAMPLES, input_range=(-1e4, 1e4), task="regression")
    assert "within input_range" in str(tenfold.load(model.to_bytes()).report())


@pytest.mark.parametrize(
    "draw",
    [
        lambda random: random.normal(size=(4100, 300)),
        lambda random: random.lognormal(0, 1, (4100, 20)),
        lambda random: random.standard_t(4, (4100, 6)) * np.logspace(-2, 3, 6),
        lambda random: random.exponential(size=(4100, 200)) * (random.random((4100, 200)) < 0.4),
        lambda random: random.normal(size=(4100, 4, 6)) * random.lognormal(0, 0.5, (4100, 1, 1)),
    ],
)
def test_ordinary_inputs_are_accepted(draw):
    x = draw(np.random.default_rng(0))
    weights = np.random.default_rng(1).normal(size=(x[0].size, 8)) / x.std(axis=0).reshape(-1, 1)

    def head(x):
        return np.tanh(x.reshape(len(x), -1) @ weights / 16).sum(axis=1)

    assert len(tenfold.compile(head, x[:100]).refusals(x[100:])) < 4


def test_half_precision_leaves_a_dead_column_in_range():
    x = SAMPLES * [1, 1, 1, 1, 2e-9] - [0, 0, 0, 0, 2e-8]
    assert not tenfold.compile(lambda x: x @ FIRST, x).refusals(x.astype(np.float16))


@pytest.mark.parametrize("name", ["resnet_features_head", "minilm_features_head"])
def test_published_embeddings_are_accepted(name):
    model, _, data = published(name)
    assert not model.refusals(data["test_x0"].astype(np.float16))


def test_two_blood_pressures():
    model, path, data = published("two_target_regression", 500)
    x = data["test_x0"][870:880]
    assert np.abs(model.simulate(x) - reference(path, x)).max() < 0.5


def test_probabilities_hold_on_the_other_half_of_a_table():
    table = pd.read_csv(shared_file("data/breast_cancer.csv")).to_numpy()
    (x, y), fresh = (table[::2, :-1], table[::2, -1]), table[1::2, :-1]
    estimator = make_pipeline(StandardScaler(), MLPClassifier(16, random_state=0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        estimator.fit(x, y)
    got = tenfold.compile(estimator, x).simulate(fresh)
    assert np.abs(got - estimator.predict_proba(fresh)).max() <= 0.03


def test_outliers_in_a_batch_cost_only_themselves():
    model = tenfold.compile(network, SAMPLES, batch=64, agreement=0.9)
    x, (info,) = FRESH[:64].copy(), model.spec.inputs
    x[[5, 40]] = np.where(FIRST[:, :2].T > 0, info.high, info.low)
    assert np.abs(encrypted(model, x) - network(x)).max() <= model.spec.outputs[0].error


def test_a_batched_estimator_refuses_at_encrypt_whatever_would_spoil_a_group():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        estimator = MLPRegressor(hidden_layer_sizes=8, max_iter=20, random_state=0)
        estimator.fit(SAMPLES, SAMPLES[:, 0])
    model = tenfold.compile(estimator, SAMPLES, batch=64)
    x = FRESH[:1000] * np.geomspace(1, 50, 1000)[:, None]
    assert 0 < len(model.spec.refusals(x)) < 900
    assert list(model.refusals(x)) == list(model.spec.refusals(x))


def test_noise_does_not_trip_the_guard_of_a_deep_polynomial():
    model = tenfold.compile(
        lambda x: abs(x - 2.5), np.arange(100)[:, None] % 5 + 1.0, tolerance=0.01
    )
    x = np.array([[2.5125], [0.0], [6.0]])
    assert np.abs(encrypted(model, x) - abs(x - 2.5)).max() <= 0.01
    assert f"± {model.spec.outputs[0].error:.2g};" in repr(model.spec)


def test_the_stated_agreement_holds_for_a_model_that_knows_its_samples_by_heart():
    random = np.random.default_rng(0)
    x, labels = random.normal(size=(4100, 60)), random.integers(10, size=100)
    fitted = MLPClassifier(hidden_layer_sizes=32, solver="lbfgs", random_state=0)
    fitted.fit(x[:100], labels)
    (first, second), (bias, last) = fitted.coefs_, fitted.intercepts_
    model = tenfold.compile(
        lambda v: tenfold.functions.relu(v @ first + bias) @ second + last,
        x[:100],
        task="classification",
    )
    same = np.mean(model.simulate(x[100:], errors="mask").argmax(axis=1) == fitted.predict(x[100:]))
    assert same >= model.report().agreement - 0.005
