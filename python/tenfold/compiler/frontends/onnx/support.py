"""Which nodes of an ONNX model can be compiled."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import onnx

from tenfold.errors import UnsupportedError

from .clear.tracer import NAMES as IN_THE_CLEAR
from .constants import can_fold
from .endings import LAST_STEPS
from .file import all_nodes, node_name, operator_name
from .operators import OPERATORS

_NODES_NAMED = 8


def index_sources(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    """The values from which a client could compute the indices of a lookup."""
    found = set[str]()
    for node in reversed(list(all_nodes(nodes))):
        if node.op_type in ("Gather", "GatherElements", "GatherND", "OneHot"):
            found.update(node.input[node.op_type != "OneHot" :][:1])
        if node.op_type in IN_THE_CLEAR and not found.isdisjoint(node.output):
            found.update(node.input)
    return found


def check_operators(
    nodes: Sequence[onnx.NodeProto], inputs: set[str], clear: Collection[str] = ()
) -> None:
    """Names every unsupported operator at once. The client can compute with the `clear` inputs."""
    encrypted, held = set(inputs), set(clear)
    # For a value that only the client can compute: the nodes that make it so.
    after: dict[str, dict[str, str]] = {}
    missing: dict[str, dict[str, None]] = {}
    for index, node in enumerate(nodes):
        name, place = operator_name(node), node_name(node, index)
        if name in ("Shape", "Size"):
            continue
        reads = [x for part in all_nodes([node]) for x in part.input]
        # Of its second input, only the type is read.
        reads = reads[:1] if name == "CastLike" else reads
        if encrypted.isdisjoint(reads):
            supported = name in OPERATORS or can_fold(name) or name == "Loop"
        elif name in IN_THE_CLEAR and held.issuperset(encrypted.intersection(reads)):
            # The only TopK that a client takes has constant indices.
            encrypted.update(node.output[: 1 if name == "TopK" else None])
            held.update(node.output)
            supported = True
        else:
            encrypted.update(node.output)
            branches = name in ("If", "Loop") and encrypted.isdisjoint(node.input[:2])
            held.update(node.output if branches and held else ())
            supported = name in OPERATORS or name in LAST_STEPS or branches
            causes = {at: cause for x in reads for at, cause in after.get(x, {}).items()}
            if name in LAST_STEPS:
                # What a classifier of ai.onnx.ml gives may be raw scores.
                causes |= {} if name in OPERATORS or name.endswith("Classifier") else {place: name}
                after.update(dict.fromkeys(node.output, causes))
            elif supported:
                for at, cause in causes.items():
                    missing.setdefault(f"{cause} before other layers", {})[at] = None
        if not supported:
            missing.setdefault(name, {})[place] = None
    if missing:
        listed = "; ".join(f"{name} (at {_some(list(at))})" for name, at in missing.items())
        raise UnsupportedError(
            f"the model uses unsupported operators: {listed}. Rewrite it with "
            f"{', '.join(sorted(OPERATORS))}. ArgMax and its kin may be its last steps."
        )


def _some(places: list[str]) -> str:
    more = len(places) - _NODES_NAMED
    return ", ".join(places[:_NODES_NAMED]) + (f" and {more} more" if more > 0 else "")
