"""Random contractions, and their matrices straight from the definition."""

import itertools

import numpy as np

from tenfold.compiler.ir.linear import Contraction
from tenfold.compiler.ir.windows import Window


def random_window(random, inputs):
    outputs, taps = random.integers(1, 5, 2).tolist()
    kind = random.integers(4)
    if kind < 2:
        return Window.full(inputs, outputs) if kind else Window.same(inputs)
    stride, offset = random.integers(-2, 3, 2).tolist()
    return Window(inputs, outputs, taps, stride, int(random.choice([-1, 1, 1, 2])), offset)


def random_contraction(random, input_shape):
    places = random.permutation(len(input_shape))
    windows, count = [random_window(random, input_shape[axis]) for axis in places], 1
    for index in random.permutation(len(windows)):
        for name, length in (("output", windows[index].outputs), ("tap", windows[index].taps)):
            if random.random() < 0.6:
                windows[index] = windows[index]._replace(**{f"weights_per_{name}": count})
                count *= length
    weights = random.normal(size=count).astype(random.choice([np.float32, np.float64]))
    return Contraction(tuple(windows), weights, tuple(np.argsort(places).tolist()))


def matrix_of(contraction):
    """The matrix, and where it has entries."""
    matrix, pattern = np.zeros(contraction.shape), np.zeros(contraction.shape, bool)
    axes = [
        [
            (o, i, o * w.weights_per_output + t * w.weights_per_tap)
            for o in range(w.outputs)
            for t in range(w.taps)
            if 0 <= (i := w.stride * o + w.dilation * t + w.offset) < w.inputs
        ]
        for w in contraction.windows
    ]
    for term in itertools.product(*axes):
        outputs, inputs, places = zip(*term, strict=True)
        row = np.ravel_multi_index(outputs, contraction.output_shape)
        column = np.ravel_multi_index(
            [inputs[index] for index in contraction.order], contraction.input_shape
        )
        matrix[row, column] += contraction.weights[sum(places)]
        pattern[row, column] = True
    return matrix, pattern
