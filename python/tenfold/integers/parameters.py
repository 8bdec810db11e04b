"""Finding TFHE parameters, and holding them to their predictions."""

from __future__ import annotations

from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING

from .._native import TfheCostModel, TfheParameters
from ..errors import FormatError, RangeError
from .plain import whole

if TYPE_CHECKING:
    from .._native import TfheNeeds

_DEFAULTS = TfheParameters.defaults()
SECURITY, MESSAGE_BITS = _DEFAULTS["security"], _DEFAULTS["message_bits"]
ADDITIONS, FAILURE = _DEFAULTS["additions"], _DEFAULTS["failure"]


class CostModel:
    """Predicts a bootstrap's time. The plain one is fixed; `calibrate` fits one to this CPU."""

    def __init__(self, *, calibrated: bool = False) -> None:
        self._native = TfheCostModel(bool(calibrated))

    def seconds(self, parameters: Parameters) -> float:
        """For one bootstrap alone, with its key switch, on one thread."""
        return self._native.seconds(parameters._native)


def calibrate() -> CostModel:
    """Times the kernels on this CPU, in under a second."""
    return CostModel(calibrated=True)


@dataclass(frozen=True)
class Measurement:
    """Times are for one bootstrap on one thread, alone and as one of a batch."""

    seconds: float
    batched_seconds: float
    output_variance: float
    total_variance: float
    samples: int
    failures: int


@dataclass(frozen=True)
class Parameters:
    """What `find_parameters` chose. Noises and variances are in fractions of the modulus."""

    # As asked for. A stored key with too little noise for its level gives the bits that it has.
    security: int
    message_bits: int
    additions: int
    # As predicted, and so at most what was asked for.
    failure: float
    lwe_dimension: int
    glwe_dimension: int
    degree: int
    bootstrap_base_bits: int
    bootstrap_levels: int
    switch_base_bits: int
    switch_levels: int
    lwe_noise: float
    glwe_noise: float
    # After a bootstrap, and where the next reads its table with all the additions used.
    output_variance: float
    total_variance: float
    # The server key as sent, and in use.
    key_bytes: int
    key_memory: int
    # Predicted for one bootstrap alone, with its key switch, on one thread.
    seconds: float = field(compare=False)
    _native: TfheParameters = field(repr=False, compare=False)

    @classmethod
    def _wrap(cls, native: TfheParameters, model: CostModel | None = None) -> Parameters:
        seconds = (model or CostModel())._native.seconds(native)
        return cls(**native.figures, seconds=seconds, _native=native)

    def measure(self, samples: int = 256) -> Measurement:
        """Makes a key, and bootstraps `samples` sums that use all the additions."""
        return Measurement(**self._native.measure(whole(samples, "samples")))


def find_parameters(
    security: int = SECURITY,
    message_bits: int = MESSAGE_BITS,
    additions: int = ADDITIONS,
    failure: float = FAILURE,
    *,
    cost_model: CostModel | None = None,
) -> Parameters:
    """The fastest parameters that meet all four needs. With no arguments, the defaults.

    `additions` is the largest sum of squared weights between two bootstraps, and `failure` is the
    chance that one bootstrap is wrong.
    """
    chance: object = failure
    if not isinstance(chance, Real) or not 0 < failure < 1:
        raise RangeError("failure must be a probability, such as 2**-128.")
    model: object = CostModel() if cost_model is None else cost_model
    if not isinstance(model, CostModel):
        raise FormatError("cost_model is no CostModel. Give what calibrate() returns, or none.")
    needs: TfheNeeds = {
        "security": whole(security, "security"),
        "message_bits": whole(message_bits, "message_bits"),
        "additions": whole(additions, "additions", 64),
        "failure": float(failure),
    }
    return Parameters._wrap(TfheParameters(needs, model._native), model)
