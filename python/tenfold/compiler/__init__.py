"""From a trained model to an encrypted program."""

from __future__ import annotations

from typing import Any

from ..model.inference import Model


def compile(
    model: Any,
    samples: Any,
    *,
    input_range: Any = None,
    tolerance: float | None = None,
    agreement: float | None = None,
    batch: int = 1,
    encrypted_weights: bool = False,
    memory: float | None = None,
    task: str | None = None,
    security: int = 128,
    shareable: bool = False,
    thresholds: str = "private",
    patience: float | None = None,
    embeddings: str | None = None,
    tokenizer: Any = None,
    max_length: int | None = None,
) -> Model:
    """Compiles a trained model for encrypted inference.

    `model` is ONNX (a path, bytes or a `ModelProto`), a PyTorch module, a scikit-learn estimator, a
    boosted model, a statsmodels result or a function of Tenfold arrays. `samples` are typical
    inputs with a leading batch axis: an array or DataFrame, or a tuple or dict of them for several
    inputs. They set the ranges of its values.

    `input_range` is `(low, high)`, as numbers or arrays, or a dict of such by input name. It
    replaces the range found from the samples. Every input within it is accepted, or a warning says
    what that would cost.

    `tolerance` is the largest error of an output, on any input that is accepted, and `agreement`
    the least share of inputs whose class stays the original's. Activations become the shallowest
    polynomials that meet them. With neither, the goals depend on `task`, which is
    "classification" or "regression". The report says if that was guessed.

    `batch` samples share ciphertexts, for throughput. `encrypted_weights` makes room for
    `Model.encrypt_weights`.

    A model too deep for one ring is bootstrapped. `memory` is the bytes that its server may take,
    by default this machine's; the fastest plan within that is chosen, or else none.

    `security` is 128, 192 or 256 bits. `shareable` makes room for `decrypt(reply, share=True)`.

    `thresholds="public"` lets clients know the values at which a model's trees split, but not their
    paths or leaves. A client then compares in the clear, which is several times cheaper.

    `embeddings` says who looks up embedding tables. By default the server does, up to 4,096 rows.
    "server" lifts that limit, and "client" is cheaper but puts the tables in the spec.

    With a Hugging Face `tokenizer`, or the path of its `tokenizer.json`, the model takes text, and
    the samples may be text. `max_length` is then the most tokens, by default the longest sample's.

    Compiling first estimates its own memory and time. It is refused at once if it would not fit, or
    would take more than `patience` seconds, which is four hours by default.
    """
    # A server or client never needs ONNX or SciPy, which are slow to import.
    from .frontends.choice import read_model
    from .options import DEFAULT_PATIENCE, Options
    from .pipeline import build

    options = Options(
        input_range,
        tolerance,
        agreement,
        batch,
        encrypted_weights,
        memory,
        task,
        security,
        shareable,
        thresholds,
        DEFAULT_PATIENCE if patience is None else patience,
        embeddings,
        tokenizer,
        max_length,
    )
    return Model(build(read_model(model, samples, options), options))
