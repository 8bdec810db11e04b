"""Collects what the client encrypts, and writes the steps that make it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Graph, MaskInput
from tenfold.compiler.ir.traced import Traced
from tenfold.compiler.lowering.softmax import lower_softmaxes
from tenfold.errors import UnsupportedError
from tenfold.model.steps import Interface, tensors

from .merging import merged
from .values import Clear, Planned, needed, picked


def constant_weights(ends: Sequence[Planned]) -> int:
    """The real numbers that the steps to these hold, but for tables and single numbers."""
    held = (part.fields["values"] for part in needed(ends) if part.step is tensors.Constant)
    return sum(x.size for x in held if x.size > 1 and x.dtype.kind == "f")


class Sent:
    def __init__(self) -> None:
        self._arguments: dict[tensors.Argument, Planned] = {}
        # By encrypted input. Where its values are counts, the most that they can be.
        self._inputs: dict[str, Planned] = {}
        self._most: dict[str, float] = {}
        # The arguments of flags, and the name of each table that the client may look up.
        self._flags: dict[str, Planned] = {}
        self.tables: dict[Planned, str] = {}

    def argument(self, argument: tensors.Argument, flags: bool = False) -> Planned:
        given = self._arguments[argument] = Planned(int(np.prod(argument.shape)))
        self._flags |= {argument.name: given} if flags else {}
        return given

    def as_given(self, argument: tensors.Argument) -> None:
        self._inputs[argument.name] = self.argument(argument)

    def add(self, x: Clear, most: float | None) -> str:
        """The name of the input that holds `x`."""
        name, count = x.name, 1
        while name in self._inputs:
            name = f"{x.name} {(count := count + 1)}"
        self._inputs[name] = x.flat().checked(0, 1) if x.flags else x.flat()
        if most or x.flags:
            self._most[name] = most or 1
        return name

    def complete(self, traced: Traced) -> Traced:
        """`traced` has the arguments' samples, and gets the inputs' in their place. Its softmaxes
        are lowered here, since that takes those."""
        names = [node.name for node in traced.graph.inputs]
        if not names:
            raise UnsupportedError("no output depends on the inputs. Check the exported model.")
        for node in traced.graph.inputs:
            # Reals that the model turned out to use as a mask.
            if isinstance(node, MaskInput) and node.name not in self._most:
                self._flags[node.name], self._most[node.name] = self._inputs[node.name], 1
                self._inputs[node.name] = self._inputs[node.name].checked(0, 1)
        given = traced.samples
        if [self._inputs[name] for name in names] == list(self._arguments.values()):
            return replace(traced, graph=lower_softmaxes(traced.graph, given))
        counts = [name for name, x in self._inputs.items() if x.step is tensors.Count]
        graph, groups = merged(traced.graph, [name for name in counts if self._most[name] == 1])
        names, inputs = [group[0] for group in groups], list(map(self._joined, groups))
        steps = Interface(preparation=self._preparation(inputs, []))
        samples = steps.prepare(given)
        graph = lower_softmaxes(graph, samples)
        checks = [*self._masks(graph, steps, given), *self._derived_masks(graph, inputs, samples)]
        interface = Interface.loads(traced.interface)
        interface = replace(interface, preparation=self._preparation(inputs, checks))
        ranges = {
            name: _range(self._most[name], batch)
            for name, batch in zip(names, samples, strict=True)
            if name in self._most
        }
        disclosures = (*self._disclosures(inputs), *traced.disclosures)
        return replace(
            traced,
            graph=graph,
            samples=samples,
            interface=interface.dumps(),
            known_ranges=ranges,
            disclosures=disclosures,
        )

    def _joined(self, names: list[str]) -> Planned:
        parts = [self._inputs[name] for name in names]
        return picked(parts, np.arange(sum(part.size for part in parts)))

    def _preparation(self, inputs: list[Planned], checks: list[Planned]) -> tensors.Preparation:
        # An empty mask is reported as that, and not as whatever fault it leads to.
        order = list(dict.fromkeys([*self._arguments.values(), *needed(checks), *needed(inputs)]))
        numbers, steps = {part: number for number, part in enumerate(order)}, []
        for part in order[len(self._arguments) :]:
            assert part.step
            fields = {
                name: tensors.Numbers.of(value) if isinstance(value, np.ndarray) else value
                for name, value in part.fields.items()
            }
            steps.append(part.step(tuple(numbers[x] for x in part.sources), **fields))
        ends = tuple(numbers[x] for x in inputs)
        return tensors.Preparation(tuple(self._arguments), tuple(steps), ends)

    def _masks(self, graph: Graph, steps: Interface, given: list[Floats]) -> list[Planned]:
        """Flags are a mask if the model is undefined where they are all alike. Hugging Face's
        models then attend to the padding instead, so theirs is known by its name."""
        checks = []
        for index, argument in enumerate(self._arguments):
            for hidden in (False, True) if argument.name in self._flags else ():
                if (given[index] == hidden).all(axis=1).any() or given[index].shape[1] == 1:
                    continue
                sample = [batch[:1] for batch in given]
                sample[index] = np.full_like(sample[index], hidden)
                is_named = "attention_mask" in argument.name and not hidden
                if is_named or _is_undefined(graph, steps.prepare(sample, [])):
                    checks.append(self._flags[argument.name].masking(hidden))
        return checks

    def _derived_masks(
        self, graph: Graph, inputs: list[Planned], samples: list[Floats]
    ) -> Iterator[Planned]:
        """Likewise for the flags that the client makes of ids, such as `ids == 0`."""
        for index, (node, flags) in enumerate(zip(graph.inputs, inputs, strict=True)):
            if isinstance(node, MaskInput) and not {*needed([flags])} & {*self._flags.values()}:
                for hidden in (False, True):
                    sample = [batch[:1] for batch in samples]
                    sample[index] = np.full_like(sample[index], hidden)
                    if _is_undefined(graph, sample):
                        yield flags.masking(hidden)

    def _disclosures(self, inputs: list[Planned]) -> list[str]:
        parts, found = needed(inputs), list[str]()
        tables: Mapping[str, Planned] = {self.tables[x]: x for x in parts if x in self.tables}
        if tables:
            listed = ", ".join(f"{name!r} {x.fields['table'].shape}" for name, x in tables.items())
            found.append(f"The spec holds these embedding tables whole: {listed}.")
        if count := constant_weights(inputs):
            found.append(
                f"The spec holds the {count:,} other weights that the client applies, such as "
                "positions and a norm's gains."
            )
        if any(x.step is tensors.Count for x in parts):
            found.append("The spec has the number of rows of each embedding table.")
        if any(x.step is tensors.Constant and x.fields["values"].dtype.kind != "f" for x in parts):
            found.append("The spec has the model's arithmetic on integers, such as a padding id.")
        return found


def _is_undefined(graph: Graph, inputs: list[Floats]) -> bool:
    with np.errstate(all="ignore"):
        return not all(np.isfinite(x).all() for x in (*inputs, *graph.results(inputs)))


def _range(most: float, batch: Floats) -> tuple[float, float]:
    """Weights may take counts beyond their number, or below zero."""
    if batch.min() >= 0 and batch.max() <= most:
        return 0.0, float(most)
    high = most * 2.0 ** np.ceil(np.log2(max(np.abs(batch).max(), 1)))
    return -high * (batch.min() < 0), high
