"""A batch of any length, which travels as several requests."""

from __future__ import annotations

import bisect
import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from .._util.conversion import Floats
from ..errors import Error
from .batching import advise
from .inference import Client
from .refusals import Errors, Refusal, Refusals, by_sample, flags, masks, raise_first
from .spec import Spec


class SplitBatch:
    """Its requests, and so all that a server sees, are the same whichever samples are bad.

    A bad sample is refused here, before any request is made, or else gets a stand-in. So does each
    one in `skip`.
    """

    def __init__(
        self, spec: Spec, x: Any, errors: Errors, share: bool = False, skip: Collection[int] = ()
    ) -> None:
        self._spec, self._mask, self._share = spec, masks(errors), share
        if share:
            spec._native.check_shareable()
        if self._mask:
            flat, self._bad = spec._screen(x)
        else:
            flat, self._bad = spec._flatten(x), {}
            raise_first(by_sample(spec._native.refusals(flat)))
        self.count = spec._samples(flat)
        advise(spec, self.count, stacklevel=4)
        pairs = zip(flat, spec.inputs, strict=True)
        self._inputs = [values.reshape(-1, math.prod(info.shape)) for values, info in pairs]
        if skip:
            self._inputs[0] = np.where(flags(skip, self.count)[:, None], np.nan, self._inputs[0])
            self._bad |= {n: Refusal("input", f"sample {n} was skipped.") for n in skip}
        self._stand_ins = sorted(self._bad)

    def request(self, client: Client, samples: range, *, note: bool = False) -> bytes:
        """With a `note`, `Client.decrypt` knows the stand-ins in the reply by itself."""
        part = [rows[samples.start : samples.stop].ravel() for rows in self._inputs]
        return client._encrypt_flat(part, mask=self._mask, note=note)

    def decrypt(
        self, client: Client, replies: Iterable[tuple[range, bytes]]
    ) -> tuple[list[Floats], Refusals]:
        """Each output, flat, and the samples that are refused."""
        parts = [[np.zeros(0) for _ in self._spec.outputs]]
        refused: Refusals = {}
        failure = None
        for samples, reply in replies:
            first, last = (
                bisect.bisect_left(self._stand_ins, end) for end in (samples.start, samples.stop)
            )
            stand_ins = [number - samples.start for number in self._stand_ins[first:last]]
            try:
                outputs, own = client._decrypt_flat(
                    reply, first=samples.start, stand_ins=stand_ins, share=self._share
                )
            except Error as error:
                # `replies` may still be sending, and to stop would tell which reply failed.
                failure = failure or error
                continue
            parts.append(outputs)
            refused |= own
        if failure:
            raise failure
        return [np.concatenate(output) for output in zip(*parts, strict=True)], refused | self._bad

    def result(self, outputs: list[Floats], refused: Refusals) -> Any:
        """What `Client.decrypt` would give for the whole batch."""
        if not self._mask:
            raise_first(refused)
        return self._spec._unflatten(outputs, refused if self._mask else None)
