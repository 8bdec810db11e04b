"""Which nodes of an ONNX model can be compiled."""

from __future__ import annotations

from collections.abc import Sequence

import onnx

from tenfold.errors import UnsupportedError

from .constants import can_fold
from .endings import LAST_STEPS
from .file import all_nodes, node_name, operator_name
from .operators import OPERATORS

_NODES_NAMED = 8


def check_operators(nodes: Sequence[onnx.NodeProto], inputs: set[str]) -> None:
    """Names every unsupported operator at once."""
    encrypted = set(inputs)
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
            supported = name in OPERATORS or can_fold(name)
        else:
            encrypted.update(node.output)
            branches = name == "If" and encrypted.isdisjoint(node.input)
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
            f"{', '.join(sorted(OPERATORS))}. Softmax, ArgMax and their kin may be its last steps."
        )


def _some(places: list[str]) -> str:
    more = len(places) - _NODES_NAMED
    return ", ".join(places[:_NODES_NAMED]) + (f" and {more} more" if more > 0 else "")
