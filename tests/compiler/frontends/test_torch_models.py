"""Layers and libraries' models as people write them. `make test-torch` runs these."""

import numpy as np
import pytest

import tenfold
from encrypted import NO_TORCH
from tenfold.compiler.frontends.choice import read_model
from tenfold.compiler.options import Options
from texts import LENGTH, SENTENCES, WORDS, tokenizer
from tracing import assert_gives

torch = pytest.importorskip("torch", reason=NO_TORCH)
transformers = pytest.importorskip("transformers", reason=NO_TORCH)
timm = pytest.importorskip("timm", reason=NO_TORCH)
nn, F, rnn = torch.nn, torch.nn.functional, torch.nn.utils.rnn

pytestmark = pytest.mark.filterwarnings("ignore")

torch.manual_seed(0)
IDS, LENGTHS = torch.randint(3, 50, (8, 6)), torch.arange(8) % 5 + 2
MASK = (torch.arange(6) < LENGTHS[:, None]).long()
IMAGES, SERIES = torch.randn(8, 3, 7, 7), torch.randn(8, 5, 3)


class Forward(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*inputs, *self.layers)


def packed(ids, lengths, table, lstm):
    rows = rnn.pack_padded_sequence(table(ids), lengths, batch_first=True, enforce_sorted=False)
    every, (last, _) = lstm(rows)
    every, _ = rnn.pad_packed_sequence(every, batch_first=True, total_length=6)
    return torch.cat([*last, every.sum(1)], 1)


def last_token(ids, lengths, table, gru):
    states = gru(table(ids))[0]
    places = (lengths - 1).view(-1, 1, 1).expand(-1, 1, 4)
    return states[torch.arange(len(ids)), lengths - 1] + states.gather(1, places)[:, 0]


def stepped(x, cell):
    state = None
    for step in x.unbind(1):
        state = cell(step, state)
    return state[0]


def pooled(x):
    pools = F.adaptive_avg_pool2d, F.adaptive_max_pool2d
    return torch.cat([pool(x, size).flatten(1) for pool in pools for size in ((3, None), 9)], 1)


def resized(x):
    modes = "nearest", "bilinear", "bicubic", "area"
    return sum(F.interpolate(x, size=(9, 4), mode=mode) for mode in modes)


def two_way(kind):
    return kind(3, 4, 2, batch_first=True, bidirectional=True)


LAYERS = {
    "lstm": lambda: (Forward(lambda x, r: r(x)[0][:, -1], two_way(nn.LSTM)), SERIES),
    "gru": lambda: (Forward(lambda x, r: r(x.transpose(0, 1))[1][-1], nn.GRU(3, 4, 2)), SERIES),
    "rnn": lambda: (Forward(lambda x, r: r(x)[0], two_way(nn.RNN)), SERIES),
    "cell": lambda: (Forward(stepped, nn.LSTMCell(3, 4)), SERIES),
    "packed": lambda: (Forward(packed, nn.Embedding(50, 3), two_way(nn.LSTM)), IDS, LENGTHS),
    "last token": lambda: (
        Forward(last_token, nn.Embedding(50, 3), nn.GRU(3, 4, batch_first=True)),
        *(IDS, LENGTHS),
    ),
    "adaptive pools": lambda: (Forward(pooled), IMAGES),
    "interpolation": lambda: (Forward(resized), IMAGES),
    "decoder": lambda: (
        nn.Sequential(nn.ConvTranspose2d(3, 8, 4, 2, 1), nn.PixelShuffle(2)),
        IMAGES,
    ),
    "einsum": lambda: (
        Forward(lambda x: torch.einsum("bti,bsi->bts", x.sin(), x.cos()).cumsum(1)),
        SERIES,
    ),
    "one-hot": lambda: (Forward(lambda x, f: f(F.one_hot(x, 50).float()), nn.Linear(50, 2)), IDS),
    "weighted bag": lambda: (
        Forward(lambda x, w, f: f(x, per_sample_weights=w), nn.EmbeddingBag(50, 2, mode="sum")),
        *(IDS, torch.randn(8, 6)),
    ),
    "encoder": lambda: (
        Forward(
            lambda x, table, layer: layer(table(x), src_key_padding_mask=x == 0)[:, 0],
            nn.Embedding(50, 8),
            nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        ),
        IDS * MASK,
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer(name):
    module, *inputs = LAYERS[name]()
    traced = read_model(module, tuple(inputs))
    assert_gives(traced, module.eval()(*inputs).detach().numpy())


def pretrained_like(kind, family, vocabulary=50):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 32, "vocab_size": vocabulary, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(family, pad_token_id=0, **sizes)
    return getattr(transformers, f"AutoModel{kind}").from_config(config).eval()


@pytest.mark.parametrize("embeddings", [None, "client"])
@pytest.mark.parametrize(
    ("kind", "family"),
    [
        ("ForSequenceClassification", "bert"),
        ("ForSequenceClassification", "roberta"),
        ("ForSequenceClassification", "gpt2"),
        ("ForQuestionAnswering", "electra"),
        ("", "mpnet"),
    ],
)
def test_a_model_of_transformers(kind, family, embeddings):
    model = pretrained_like(kind, family)
    given = transformers.BatchEncoding({"input_ids": IDS * MASK, "attention_mask": MASK})
    traced = read_model(model, given, Options(embeddings=embeddings))
    wanted = {name: y for name, y in model(**given).items() if torch.is_tensor(y)}
    assert [output.name for output in traced.graph.outputs] == list(wanted)
    assert_gives(traced, [y.detach().numpy() for y in wanted.values()])
    assert traced.known_ranges["attention_mask"] == (0, 1)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_tokenizer_of_transformers(side):
    class Words(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.head = nn.Embedding(len(WORDS), 2), nn.Linear(2 * LENGTH, 2)

        def forward(self, input_ids, attention_mask=None, labels=None):
            return self.head((self.table(input_ids) + attention_mask[..., None]).flatten(1))

    own = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer(), pad_token="[PAD]", padding_side=side
    )
    module, given = Words(), own(SENTENCES, padding="max_length", max_length=LENGTH)
    own("fine", truncation=True, max_length=3)
    model = tenfold.compile(module, SENTENCES, tokenizer=own, max_length=LENGTH)
    wanted = module(*(torch.tensor(given[name]) for name in ("input_ids", "attention_mask")))
    np.testing.assert_allclose(model.simulate(SENTENCES), wanted.detach(), atol=1e-5)


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet"])
def test_a_model_of_timm(name):
    model, x = timm.create_model(name, num_classes=3).eval(), torch.randn(8, 3, 32, 32)
    assert_gives(read_model(model, x), model(x).detach().numpy())
