"""Collects what the client encrypts, and writes the steps that make it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tenfold._util.conversion import Floats
from tenfold.compiler.ir.graph import Graph, MaskInput
from tenfold.compiler.ir.traced import Traced
from tenfold.compiler.lowering.softmax import lower_softmaxes
from tenfold.errors import UnsupportedError
from tenfold.model.steps import Interface, tensors

from .values import Clear, Planned, needed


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
        inputs, given = [self._inputs[name] for name in names], traced.samples
        if inputs == list(self._arguments.values()):
            return replace(traced, graph=lower_softmaxes(traced.graph, given))
        steps = Interface(preparation=self._preparation(inputs, []))
        samples = steps.prepare(given)
        graph = lower_softmaxes(traced.graph, samples)
        checks = self._masks(graph, steps, given)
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
            input_range=ranges,
            disclosures=disclosures,
        )

    def _preparation(self, inputs: list[Planned], checks: list[Planned]) -> tensors.Preparation:
        parts = [part for part in needed([*checks, *inputs]) if part.step]
        # An empty mask would otherwise be reported as the division by zero that it leads to.
        order = [*self._arguments.values(), *checks, *(x for x in parts if x not in checks)]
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
                if is_named or _is_undefined(graph, steps, sample):
                    source = self._flags[argument.name]
                    checks.append(Planned(source.size, tensors.Mask, (source,), {"hidden": hidden}))
        return checks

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


def _is_undefined(graph: Graph, steps: Interface, sample: list[Floats]) -> bool:
    inputs = steps.prepare(sample, [])
    with np.errstate(all="ignore"):
        return not all(np.isfinite(x).all() for x in (*inputs, *graph.results(inputs)))


def _range(most: float, batch: Floats) -> tuple[float, float]:
    """Weights may take counts beyond their number, or below zero."""
    if batch.min() >= 0 and batch.max() <= most:
        return 0.0, float(most)
    high = most * 2.0 ** np.ceil(np.log2(max(np.abs(batch).max(), 1)))
    return -high * (batch.min() < 0), high
