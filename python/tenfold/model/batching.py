"""Says once what a larger batch would save."""

from __future__ import annotations

import math
import warnings

from .._util.memory import readable
from .spec import Spec

# From here on, a request is worth compiling again for: by its samples alone, or by its size.
_MANY_SAMPLES, _MANY_GROUPS, _MANY_BYTES = 256, 64, 100e6


def advise(spec: Spec, samples: int, stacklevel: int = 3) -> None:
    slots, groups = spec.ring_degree // 2, math.ceil(samples / spec.batch)
    total = groups * spec.request_bytes
    is_large = groups >= _MANY_GROUPS and total >= _MANY_BYTES
    is_many = spec.batch == 1 and samples >= _MANY_SAMPLES
    if spec._advised or spec.batch >= slots or not (is_large or is_many):
        return
    spec._advised = True
    batch = min(1 << (samples - 1).bit_length(), slots)
    runs = math.ceil(samples / batch)
    # With the ring and the primes as they are, and no slot left empty.
    ciphertexts = sum(math.ceil(math.prod(x.shape) * batch / slots) for x in spec.inputs)
    packed = runs * ciphertexts * spec.request_bytes / spec._native.request_ciphertexts
    saving = f" and about {readable(packed)}" if 2 * packed <= total else ""
    warnings.warn(
        f"these {samples:,} samples take {groups:,} runs of the model and {readable(total)} "
        f"encrypted, since it was compiled with batch={spec.batch}. With batch={batch} they would "
        f"share ciphertexts, and take {runs:,} larger run{'s' * (runs > 1)}{saving}. The model's "
        "owner can compile it so.",
        stacklevel=stacklevel,
    )
