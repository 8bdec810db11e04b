"""Small graphs for the compiler's passes, and NumPy's reading of a graph and of a schedule."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import chebval
from scipy.sparse import csr_array

from tenfold.compiler.ir.graph import Affine, Graph, Input, Output, Polynomial, Product
from tenfold.compiler.ir.linear import Sparse
from tenfold.compiler.lowering.packing import Packed, pack
from tenfold.compiler.passes.inputs import input_ranges
from tenfold.compiler.passes.needs import Needs
from tenfold.compiler.passes.noise import NoiseModel
from tenfold.compiler.passes.ranges import Ranges, calibrate
from tenfold.compiler.passes.schedule import Action, Schedule, schedule

WIDTH = 5
SAMPLES = np.random.default_rng(0).uniform(-1, 1, (200, WIDTH))
DEGREE = 32768
# For that ring at 128 bits, in the table of the Homomorphic Encryption Security Standard.
MODULUS_BITS = 881


def affine(bias, *terms):
    maps = tuple((i, Sparse(csr_array(matrix, dtype=np.float64))) for i, matrix in terms)
    return Affine(maps, np.asarray(bias), np.shape(bias), "layer")


def graph_of(width, *nodes):
    """Node 0 is the input, and the last is the output."""
    return Graph((Input("x", (width,)), *nodes), (Output("y", (nodes[-1].size,), len(nodes)),))


def network(seed=0, terms=0):
    """A square, a residual branch and a product; between them, a polynomial of so many terms."""
    random = np.random.default_rng(seed)

    def layer(size, gain, *operands):
        matrices = [(i, random.uniform(-gain, gain, (size, width))) for i, width in operands]
        return affine(random.uniform(-gain, gain, size), *matrices)

    series = random.normal(size=terms) / np.arange(1, terms + 1) ** 2
    return graph_of(
        WIDTH,
        layer(6, 0.5, (0, WIDTH)),
        Product(1, 1, (6,), "square"),
        layer(6, 0.04, (2, 6), (1, 6)),
        Polynomial(3, series, (6,), "polynomial", 1.1) if terms else Product(3, 3, (6,), "square"),
        Product(4, 1, (6,), "gate"),
        layer(3, 1.0, (5, 6), (2, 6)),
    )


def _affine(node, operands):
    pairs = zip(operands, node.terms, strict=True)
    return node.bias + sum(x @ matrix.sparse().toarray().T for x, (_, matrix) in pairs)


def node_values(graph, x):
    values = [x]
    for node in graph.nodes[1:]:
        operands = [values[i] for i in node.operands]
        if isinstance(node, Affine):
            values.append(_affine(node, operands))
        elif isinstance(node, Product):
            values.append(operands[0] * operands[1])
        elif isinstance(node, Polynomial):
            values.append(chebval(operands[0], node.coefficients))
        else:
            values.append(node.function(operands[0]))
    return values


def task_values(graph, order, x, disturb=lambda number, value: value):
    values = []
    for number, task in enumerate(order.tasks):
        operands = [values[i] for i in task.operands]
        match task.action:
            case Action.INPUT:
                value = x
            case Action.AFFINE:
                value = _affine(graph.nodes[task.node], operands)
            case Action.PRODUCT:
                value = operands[0] * operands[1]
            case Action.COMBINE | Action.DIFFERENCE:
                value = task.constant + np.tensordot(task.weights, operands, 1)
            case Action.BOOTSTRAP:
                value = np.exp(1j * np.pi * operands[0] / task.constant)
            case Action.FOURIER:
                harmonics = np.r_[task.constant, np.array(task.weights).view(complex)]
                value = np.polyval(harmonics[::-1], operands[0]).real
        values.append(disturb(number, value))
    return values


@dataclass
class Planned:
    """What the passes before the modulus chain make of a graph, for inputs within ±1."""

    packed: Packed
    ranges: Ranges
    order: Schedule
    needs: Needs


def ranges_of(graph, tolerance=None):
    inputs = input_ranges(graph, [SAMPLES], (-1, 1), None)
    return calibrate(graph, [SAMPLES], inputs, [tolerance], [np.inf], False)


def planned(graph, tolerance=2.0**-12, group_size=1):
    packed, ranges = pack(graph, DEGREE, group_size), ranges_of(graph, tolerance)
    order = schedule(graph, group_size)
    return Planned(packed, ranges, order, NoiseModel(packed, ranges, False, 0).needs(order))
