"""PyTorch modules, through both exporters. `make test-torch` runs these."""

import dataclasses
import traceback

import numpy as np
import pytest

import tenfold
from encrypted import NO_TORCH
from onnx_graphs import session
from tenfold.compiler.frontends.choice import read_model
from tenfold.compiler.frontends.torch.reader import read_torch
from tracing import activations, assert_gives, samples

torch = pytest.importorskip("torch", reason=NO_TORCH)
nn, F = torch.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore")


class Forward(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def residual(x, conv, norm, dense):
    y = F.max_pool2d(F.relu(norm(conv(x))), 3, 2, 1)
    y = y + F.pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 1, 1))
    y = torch.cat([F.adaptive_avg_pool2d(y, 1), F.adaptive_max_pool2d(y, 1)], 1)
    return F.log_softmax(dense(F.dropout(y.view(y.size(0), -1), training=False)), 1)


def sequence(x, conv, dense):
    a, b = conv(F.pad(x.flatten(2), (2, 1), mode="reflect")).chunk(2, 1)
    y = F.avg_pool1d(a * torch.sigmoid(b), 3, 2, 1).permute(0, 2, 1).mean(1)
    return torch.sigmoid(dense(y).squeeze(-1)), y.unsqueeze(1).expand(-1, 2, -1).squeeze()


def every_activation(x, prelu):
    kinds = (F.relu6, F.leaky_relu, F.elu, F.selu, F.celu, F.hardsigmoid, F.hardswish, F.hardtanh)
    kinds += (F.softplus, F.gelu, F.silu, F.mish, torch.abs, torch.erf, torch.tanh, prelu)
    return torch.stack([f(x) for f in (*kinds, lambda t: F.gelu(t, approximate="tanh"))], 1)


def modules():
    torch.manual_seed(0)
    norm = nn.BatchNorm2d(4)
    norm(torch.randn(4, 4, 2, 2) * 3)
    return {
        "residual": Forward(residual, nn.Conv2d(2, 4, 3, padding=1), norm, nn.Linear(8, 3)),
        "sequence": Forward(sequence, nn.Conv1d(2, 8, 3, dilation=2, groups=2), nn.Linear(4, 1)),
        "activations": Forward(every_activation, nn.PReLU(2)),
    }


def expected(module, x):
    result = module.eval()(torch.tensor(x))
    return [y.detach().numpy() for y in (result if isinstance(result, tuple) else [result])]


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", ["residual", "sequence", "activations"])
def test_a_module_and_its_export_with_a_dynamic_batch(name, dynamo, tmp_path):
    if dynamo:
        pytest.importorskip("onnxscript")
    module, x = modules()[name], samples(2, 6, 6, scale=4)
    traced = read_torch(module, x, dynamo=dynamo)
    assert_gives(traced, expected(module, x))
    assert name != "activations" or len(activations(traced.graph)) == 17

    path = tmp_path / "module.onnx"
    axes = {"dynamic_shapes": [{0: "n"}]} if dynamo else {"dynamic_axes": {"x": {0: "n"}}}
    torch.onnx.export(module, (torch.tensor(x),), path, input_names=["x"], dynamo=dynamo, **axes)
    assert_gives(read_model(path, x), session(path).run(None, {"x": x}))


def test_the_module_is_left_as_it_was():
    layers = nn.utils.weight_norm(nn.Linear(4, 3)), nn.BatchNorm1d(3), nn.Dropout(), nn.Tanh()
    module, x = nn.Sequential(*layers), samples(4)
    module[3].eval()
    state = {name: value.clone() for name, value in module.state_dict().items()}
    traced = read_model(module, torch.tensor(x, requires_grad=True))
    assert [layer.training for layer in module] == [True, True, True, False]
    assert all(torch.equal(value, state[name]) for name, value in module.state_dict().items())
    assert_gives(traced, expected(module, x))


def test_two_inputs_in_double_precision_under_encryption():
    class Pair(nn.Linear):
        def forward(self, a, weight):
            return (super().forward(a) * weight).softmax(1)

    module, x = Pair(4, 3).double(), (samples(4), samples(3))
    model = tenfold.compile(module, x)
    client = tenfold.Client(model.spec)
    got = client.decrypt(tenfold.Server(model, client.evaluation_keys()).run(client.encrypt(x)))
    wanted = module(*(torch.tensor(part).double() for part in x)).detach().numpy()
    assert np.abs(got - wanted).max() <= model.spec.outputs[0].tolerance


@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (lambda x: x - x.mean(0), tenfold.UnsupportedError, "combines the samples"),
        (lambda x: x.sum(), tenfold.UnsupportedError, "leading batch axis"),
        (
            lambda x: torch.stack([r if r[0] > 0 else -r for r in x]),
            tenfold.UnsupportedError,
            "branch",
        ),
        (lambda x: x.tan().floor(), tenfold.UnsupportedError, "Tan.*Floor"),
        (
            lambda x: torch.linalg.eigvalsh(x.view(-1, 2, 2)),
            tenfold.UnsupportedError,
            "cannot export",
        ),
        (lambda x: x @ torch.ones(5, 2), tenfold.ShapeError, r"samples of shape \(8, 4\)"),
    ],
)
def test_bad_module(function, error, text, capfd):
    with pytest.raises(error, match=text) as caught:
        read_model(Forward(function), samples(4))
    assert capfd.readouterr() == ("", "")
    shown = "".join(traceback.format_exception(caught.value))
    assert "graph(" not in shown
    assert len(str(caught.value)) < 1500


def ids(rows, *shape):
    return torch.randint(rows, (8, *shape), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("padding", [None, 0])
@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_a_bag_is_counted(mode, padding):
    module = nn.Sequential(nn.EmbeddingBag(9, 3, mode=mode, padding_idx=padding), nn.Linear(3, 2))
    x = ids(9, 6)
    x[0] = 0
    traced = read_model(module, x)
    assert_gives(traced, expected(module, x))
    assert [node.shape for node in traced.graph.inputs] == [(9,)]


@dataclasses.dataclass
class Scores:
    score: object
    absent: object
    parts: object


class Keywords(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.dense = nn.Embedding(7, 3), nn.Linear(2, 3)

    def forward(self, codes, scale=2.0, counts=None, *, keep=None, unread=None, double=False):
        y = self.table(codes).sum(1) * scale * (1 + double)
        y = y if counts is None else y + self.dense(counts)
        return Scores(y if keep is None else y * keep, None, {"first": y[:, 0]})


@pytest.mark.parametrize("dynamo", [False, True])
def test_keywords_defaults_and_output_classes(dynamo):
    module, counts = Keywords(), ids(50, 2)
    given = {"keep": ids(2, 3).bool(), "unread": ids(2, 4), "codes": ids(7, 4), "double": True}
    # The counts are integers, which the module takes only as floats.
    traced = read_torch(module, given | {"counts": counts.numpy()}, dynamo=dynamo)
    with torch.no_grad():
        wanted = module(**given, counts=counts.float())
    assert_gives(traced, [wanted.score.numpy(), wanted.parts["first"].numpy()])
    assert [output.name for output in traced.graph.outputs] == ["score", "parts.first"]


def test_a_module_may_take_one_dict():
    module = Forward(lambda x, table: table(x["ids"]) * x["weights"], nn.Embedding(5, 2))
    x = {"ids": ids(5, 3), "weights": torch.tensor(samples(3, 2))}
    got = tenfold.compile(module, x).simulate(x)
    np.testing.assert_allclose(got, module(x).detach(), atol=1e-6)


def test_whole_numbers_for_a_module_of_floats_do_not_rule_out_fractions():
    module = Forward(lambda x, dense: dense(x / 8), nn.Linear(4, 2))
    x = samples(4) + 4
    got = tenfold.compile(module, ids(9, 4)).simulate(x)
    np.testing.assert_allclose(got, *expected(module, x), atol=1e-6)


def test_an_id_beyond_the_table_in_the_samples():
    with pytest.raises(tenfold.ShapeError, match="index out of range"):
        read_model(nn.Embedding(3, 2), ids(9, 4))
