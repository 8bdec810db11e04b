"""An ensemble of decision trees as a graph of affine maps and products, with no approximation.

Each distinct test is made once; a matrix counts, for each leaf, the conditions that the row breaks;
a polynomial that is 1 at zero and 0 at every other count picks the leaves; a matrix sums them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tenfold._native import MAX_BATCH
from tenfold._util.conversion import Floats
from tenfold.compiler.ir import contractions
from tenfold.compiler.ir.footprint import check_trees
from tenfold.compiler.ir.graph import Affine, FlagInput, Graph, Output, Pick
from tenfold.compiler.ir.linear import Linear
from tenfold.compiler.ir.matrices import check_entries
from tenfold.compiler.options import PUBLIC
from tenfold.errors import UnsupportedError

from .affine import INPUT, product
from .blocks import Block, Flags, Indices
from .comparisons import BATCH_BITS, LANE_BITS, ByDigit, InLanes
from .features import ClientPlan, Feature
from .paths import Leaves, read_leaves
from .splits import Tree, read_splits
from .tree_graph import Entries, Spread, TreeGraph
from .tree_layout import Route, choose_routes, compacted, count_wrong_turns

MAX_SPLITS = 1 << 20
# The error of a share of votes, and the gap below which two shares tie.
VOTE_TOLERANCE = 2.0**-14
# A batch of so many rows takes all the slots, however few of them it fills. Its matrices are then
# sums of whole ciphertexts, with no rotation and nothing to encode.
_FULL_BATCH = 512
# So many digits, or conditions on a path, take three rounds of products.
_SHALLOW = 8
_EXAMPLES = 64


def trace_trees(
    plan: ClientPlan,
    features: Sequence[Feature],
    trees: Sequence[Tree],
    bias: Floats,
    *,
    bits: int,
    missing: bool,
) -> tuple[Graph, list[int]]:
    """The graph for `bias` plus the trees' values, and the client's columns that are its input.

    The trees compare floats of `bits` bits, and take NaN if `missing`. The input's range is 0 to 1.
    A plain table's features are `Number(0)`, `Number(1)` and so on.
    """
    options, count = plan.options, sum(int((tree.left >= 0).sum()) for tree in trees)
    if count > MAX_SPLITS:
        raise UnsupportedError(
            f"the trees have {count:,} splits, and the limit is 2**20. Fit fewer or smaller "
            "trees, with max_depth= or max_leaf_nodes=."
        )
    check_trees(count, options.memory)
    # The server would see its picks, and so the thresholds, in spite of encrypted weights.
    is_full = options.group_size >= _FULL_BATCH and not options.encrypted_weights
    splits = read_splits(plan, features, trees, bits, missing, BATCH_BITS if is_full else LANE_BITS)
    leaves, blocks, public = read_leaves(trees, splits), splits.blocks, options.thresholds == PUBLIC
    plan.disclose(
        "The spec holds every threshold, and every set of categories, at which the trees split, "
        "and shows the ensemble's size and depth. It holds no leaf value or path."
        if public
        else "The spec shows which columns the trees test and roughly how often, which are scaled "
        "together, and the ensemble's size and depth. It holds no threshold, leaf value or path."
    )
    longest = max(leaves.conditions.max(initial=0), *(block.tests.digits for block in blocks))
    graph = TreeGraph(
        MAX_BATCH if is_full else options.group_size, longest > _SHALLOW and not public
    )
    examples = _examples(blocks, leaves, public)
    listed = leaves.matrix.tocoo()
    entries = Entries(listed.row.astype(np.int64), listed.col.astype(np.int64), listed.data)

    def take(order: Indices) -> list[int]:
        graph.add(FlagInput(INPUT, order.shape, examples[:, order], is_full))
        return list(np.concatenate([block.columns for block in blocks])[order].tolist())

    if public:
        outcomes = np.arange(examples.shape[1])
        columns, tests = (
            take(np.resize(outcomes, graph.rounded(len(outcomes)))),
            Spread([0], outcomes),
        )
    else:
        hidden = bool(options.encrypted_weights)
        comparer = ByDigit(graph, blocks) if is_full else InLanes(graph, blocks, hidden)
        columns, graph.label = take(comparer.order), "Compare"
        tests = compacted(graph, comparer.compare())
    routes = choose_routes(graph, tests, entries, len(leaves.bias))
    return _with_leaves(graph, tests, routes, entries, leaves, bias), columns


def _with_leaves(
    graph: TreeGraph,
    tests: Spread,
    routes: Sequence[Route],
    entries: Entries,
    leaves: Leaves,
    bias: Floats,
) -> Graph:
    terms, start = list[tuple[int, Linear]](), 0
    graph.alike = len(routes)
    # In a full batch each part is summed at once, which frees its leaves.
    is_summed = graph.slots == 1 and len(routes) > 1
    for route in routes:
        own = slice(start, start := start + len(route.leaves))
        cut = slice(*np.searchsorted(entries.rows, [own.start, own.stop]))
        # The roots 1, 2, ... pair off about their middle, so one square serves them all.
        most = int(leaves.conditions[own].max(initial=0))
        pairs = (most + 1) // 2 if most > 1 else 0
        middle = pairs + 0.5 if pairs else 1.0
        centre = np.full(graph.rounded(int(route.leaves.max(initial=0)) + 2), 1 - 1 / middle)
        # A spare position is always reached, so no range depends on whether a sample gets here.
        centre[route.leaves], centre[-1] = 1 - leaves.bias[own] / middle, 1
        graph.label = "Leaves"
        rows, weights = entries.rows[cut] - own.start, entries.weights[cut] / -middle
        part = Entries(rows, entries.columns[cut], weights)
        reached = count_wrong_turns(graph, tests, route, part, centre)
        roots = ((np.arange(pairs) + 0.5) / middle) ** 2
        if pairs:
            reached = _vanishing(graph, graph.multiply(reached, reached), roots)
        check_entries(len(bias) * len(centre))
        values = np.zeros((len(bias), len(centre)))
        values[:, route.leaves] = leaves.values[own].T / np.prod(1 - roots)
        term: tuple[int, Linear] = reached, contractions.dense(values)
        if is_summed:
            part_sum = graph.add(Affine((term,), 0 * bias, bias.shape, graph.label))
            term = part_sum, contractions.identity(len(bias))
        terms.append(term)
    constant = bias + leaves.constant
    low, high = constant + leaves.ends
    kind = Pick if is_summed else Affine
    last = graph.add(kind(tuple(terms), constant, bias.shape, "Leaves", (low, high)))
    return Graph(tuple(graph.nodes), (Output("y", bias.shape, last),))


def _vanishing(graph: TreeGraph, x: int, roots: Floats) -> int:
    """The product of `x - root`. Two neighbouring factors are one square and a constant."""
    factors = [graph.total([x], -roots[-1])] if len(roots) % 2 else []
    for low, high in zip(roots[::2], roots[1::2], strict=False):
        centred = graph.total([x], -(low + high) / 2)
        factors.append(graph.total([graph.multiply(centred, centred)], -(((high - low) / 2) ** 2)))
    return product(graph, factors)


def _examples(blocks: Sequence[Block], leaves: Leaves, public: bool) -> Flags:
    """The blocks' columns for made-up rows. Each heads for the largest leaf of a stretch of them,
    and lies on a threshold or beside one in every column."""
    random, sizes = np.random.default_rng(0), np.abs(leaves.values).max(axis=1)
    stretches = np.array_split(np.arange(len(sizes)), _EXAMPLES)
    aims = np.zeros((_EXAMPLES, leaves.matrix.shape[1]))
    for aim, own in zip(aims, stretches, strict=True):
        aim[:] = leaves.matrix[[own[sizes[own].argmax()]]].toarray() if len(own) else 0
    parts, counts, first = [], [], 0
    for block in blocks:
        tests, states = block.tests, block.tests.states()
        weights = aims[:, first : (first := first + len(tests))]
        read = np.flatnonzero(weights.any(axis=0))
        # The counts are whole numbers, so the fractions only break ties.
        count = weights[:, read] @ tests.outcomes(states, read).T
        count += random.random(count.shape) / 4 + random.random((_EXAMPLES, 1)) / 4
        best = states[count.argmin(axis=1)]
        parts.append(tests.outcomes(best, np.arange(len(tests))) if public else tests.flags(best))
        counts.append(count.min(axis=1))
    sources = np.array([block.source for block in blocks])
    least = np.full((sources.max() + 1, _EXAMPLES), np.inf)
    np.minimum.at(least, sources, counts)
    chosen = np.array(counts) == least[sources]
    return np.hstack([part & own[:, None] for part, own in zip(parts, chosen, strict=True)])
