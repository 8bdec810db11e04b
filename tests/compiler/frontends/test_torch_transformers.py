"""Architectures as PyTorch and transformers write them, small and with random weights."""

import numpy as np
import pytest

from tenfold.compiler.frontends.samples import results
from tenfold.compiler.frontends.torch.reader import read_torch
from tenfold.model.steps import Interface

pytestmark = pytest.mark.filterwarnings("ignore")
TOKENS = 10
SIZES = {
    "vocab_size": 40,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "pad_token_id": 1,
    "initializer_range": 0.2,
    "use_cache": False,
}
ARCHITECTURES = {
    "bert": {"intermediate_size": 32},
    "distilbert": {"hidden_dim": 32},
    "roberta": {"intermediate_size": 32},
    "mpnet": {"intermediate_size": 32},
    "deberta-v2": {"intermediate_size": 32, "pooler_hidden_size": 16, "relative_attention": True},
    "gpt2": {},
    "llama": {"intermediate_size": 32, "num_key_value_heads": 1},
}


def sentences(torch, seed):
    random = torch.Generator().manual_seed(seed)
    lengths = torch.randint(2, TOKENS + 1, (12, 1), generator=random)
    mask = (torch.arange(TOKENS) < lengths).long()
    ids = torch.randint(3, 40, (12, TOKENS), generator=random)
    return {"input_ids": ids * mask + 1 - mask, "attention_mask": mask}


def classifier(torch, name, attention=None):
    library = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = library.AutoConfig.for_model(name, **SIZES, **ARCHITECTURES.get(name, {}))
    return library.AutoModelForSequenceClassification.from_config(
        config, attn_implementation=attention
    ).eval()


@pytest.mark.parametrize(
    ("name", "attention", "dynamo"),
    [
        *((name, None, None) for name in ARCHITECTURES),
        ("bert", "eager", None),
        ("bert", None, True),
    ],
)
def test_torch_classifiers_of_text(torch, name, attention, dynamo):
    net, fresh = classifier(torch, name, attention), sentences(torch, 1)
    traced = read_torch(net, sentences(torch, 0), dynamo=dynamo)
    inputs = Interface.loads(traced.interface).prepare([x.double().numpy() for x in fresh.values()])
    (got,) = results(traced, inputs)
    np.testing.assert_allclose(got, net(**fresh).logits.detach(), atol=1e-4)


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_torch_padding_on_the_left_of_a_causal_mask(torch, attention):
    known, fresh = ({k: x.flip(1) for k, x in sentences(torch, i).items()} for i in (0, 1))
    net = classifier(torch, "gpt2", attention).transformer
    traced = read_torch(net, known)
    inputs = Interface.loads(traced.interface).prepare([x.double().numpy() for x in fresh.values()])
    np.testing.assert_allclose(results(traced, inputs)[0], net(**fresh)[0].detach(), atol=1e-4)


def test_torch_norms_and_cosines(torch):
    nn = torch.nn

    class Similarity(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Sequential(nn.Linear(8, 8), nn.RMSNorm(8), nn.GroupNorm(2, 4))
            self.second = nn.Sequential(nn.InstanceNorm1d(4), nn.LayerNorm(8))

        def forward(self, x):
            unit = nn.functional.normalize(self.second(x), dim=1)
            return nn.functional.cosine_similarity(self.first(x), unit, dim=2)

    net, x = Similarity().eval(), torch.randn(16, 4, 8)
    (got,) = results(read_torch(net, x[:8]), [x[8:].numpy().astype(float)])
    np.testing.assert_allclose(got, net(x[8:]).detach(), atol=1e-4)
