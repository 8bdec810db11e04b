"""Seeded ONNX models of random layers. Each step returns its output and one sample's shape."""

import math

import numpy as np
from onnx import numpy_helper

from onnx_graphs import Net


def _conv(net, x, shape):
    if len(shape) < 2:
        return _gemm(net, x, shape)
    rng, (channels, *sizes) = net.rng, shape
    group = int(rng.choice([g for g in range(1, channels + 1) if channels % g == 0]))
    filters = group * int(rng.integers(1, 3))
    strides, dilations = rng.integers(1, 3, (2, len(sizes)))
    pads = rng.integers(0, 2, (2, len(sizes)))
    padded = sizes + pads.sum(axis=0)
    kernel = np.minimum(rng.integers(1, 4, len(sizes)), (padded - 1) // dilations + 1)
    fan_in = channels // group * kernel.prod()
    operands = [net.weights(filters, channels // group, *kernel, scale=1.5 / math.sqrt(fan_in))]
    operands += [net.weights(filters, scale=0.3)] * int(rng.integers(2))
    lists = {"strides": strides, "dilations": dilations, "pads": pads.ravel()}
    y = net.op("Conv", x, *operands, group=group, **{k: v.tolist() for k, v in lists.items()})
    return y, (filters, *((padded - (kernel - 1) * dilations - 1) // strides + 1).tolist())


def _gemm(net, x, shape):
    size, width, flip = math.prod(shape), int(net.rng.integers(2, 13)), int(net.rng.integers(2))
    w = net.weights(size, width, scale=1.5 / math.sqrt(size))
    attributes = {"transB": flip, "alpha": float(net.rng.choice([1, -0.75])), "beta": 0.5}
    y = net.op("Gemm", net.op("Flatten", x), w.T if flip else w, net.weights(width), **attributes)
    return y, (width,)


def _matmul(net, x, shape):
    width = int(net.rng.integers(1, 6))
    if len(shape) > 1 and net.rng.integers(2):
        w = net.weights(width, shape[-2], scale=1.5 / math.sqrt(shape[-2]))
        return net.op("MatMul", w, x), (*shape[:-2], width, shape[-1])
    w = net.weights(shape[-1], width, scale=1.5 / math.sqrt(shape[-1]))
    return net.op("MatMul", x, w), (*shape[:-1], width)


def _reshape(net, x, shape):
    size = math.prod(shape)
    rows = int(net.rng.choice([d for d in range(1, size + 1) if size % d == 0]))
    target = [0, rows, -1] if net.rng.integers(2) else [-1, rows, size // rows]
    return net.op("Reshape", net.op("Identity", x), target), (rows, size // rows)


def _elementwise(net, x, shape):
    dims = [dim if net.rng.integers(2) else 1 for dim in shape][net.rng.integers(len(shape) + 1) :]
    constant = net.op("Constant", value=numpy_helper.from_array(net.weights(*dims)))
    operands = (x, constant) if net.rng.integers(2) else (constant, x)
    return net.op(str(net.rng.choice(["Add", "Mul"])), *operands), shape


def _mixed(net, x, shape):
    return net.op("MatMul", x, net.weights(shape[-1], shape[-1], scale=1 / math.sqrt(shape[-1])))


def _power(net, x, shape):
    return net.op("Pow", x, float(net.rng.integers(2, 4))), shape


def _gate(net, x, shape):
    return net.op("Mul", x, x if net.rng.integers(2) else _mixed(net, x, shape)), shape


def _residual(net, x, shape):
    branch = _mixed(net, x, shape)
    return net.op("Add", x, _mixed(net, net.op("Mul", branch, branch), shape)), shape


def _inner_products(net, x, shape):
    inner = shape[-1]
    rows = math.prod(shape) // inner
    if rows > 8:
        return _gate(net, x, shape)
    left = net.op("Reshape", net.op("Mul", x, 1 / math.sqrt(inner)), [0, rows, inner])
    return net.op("MatMul", left, net.op("Reshape", x, [0, inner, rows])), (rows, rows)


def random_graph(seed):
    """Returns a model of one input and one output, and 16 samples for it in [-1, 1].

    At most two steps are nonlinear, so that the model is shallow enough to run encrypted.
    """
    net = Net(seed)
    rng = net.rng
    rank = int(rng.integers(4))
    shape = (int(rng.integers(1, 5)), *rng.integers(2, 8 - rank, rank).tolist())
    samples = net.weights(16, *shape)
    x = net.input("batch" if rng.integers(2) else 1, *shape)
    steps = [
        *rng.choice([_conv, _conv, _gemm, _matmul, _reshape, _elementwise], rng.integers(2, 6)),
        *rng.choice([_power, _gate, _residual, _inner_products], rng.integers(1, 3)),
    ]
    for step in rng.permutation(steps):
        x, shape = step(net, x, shape)
    return net.model(x), samples


ACTIVATIONS = (
    *("Abs", "Celu", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish"),
    *("Relu", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh"),
)


def _activation(net, x, shape):
    name = str(net.rng.choice([*ACTIVATIONS, "Relu", "Relu", "Clip", "PRelu", "SiLU"]))
    if name == "SiLU":
        return net.op("Mul", x, net.op("Sigmoid", x)), shape
    slopes = net.weights(shape[0], *[1] * (len(shape) - 1), scale=0.5)
    return net.op(name, x, *{"Clip": [-0.25, 0.5], "PRelu": [slopes]}.get(name, [])), shape


def _pool(net, x, shape, name="AveragePool"):
    if len(shape) < 2:
        return net.op("ReduceMean" if name == "AveragePool" else "ReduceMax", x, [1]), (1,)
    rng, sizes = net.rng, np.array(shape[1:])
    kernel = np.minimum(rng.integers(1, 4, len(sizes)), sizes if name == "AveragePool" else 2)
    kernel = np.minimum(kernel, sizes)
    strides, pads = rng.integers(1, 3, len(sizes)), rng.integers(0, kernel, (2, len(sizes)))
    lists = {"kernel_shape": kernel, "strides": strides, "pads": pads.ravel()}
    extra = {"count_include_pad": int(rng.integers(2))} if name == "AveragePool" else {}
    y = net.op(name, x, **{key: value.tolist() for key, value in lists.items()}, **extra)
    return y, (shape[0], *((sizes + pads.sum(axis=0) - kernel) // strides + 1).tolist())


def _max_pool(net, x, shape):
    return _pool(net, x, shape, "MaxPool")


def _batch_norm(net, x, shape):
    scale, bias, mean, variance = net.weights(4, shape[0], scale=0.5)
    return net.op("BatchNormalization", x, 1 + scale, bias, mean, 1 + variance), shape


def _move(net, x, shape):
    """Transposes, slices, pads, gathers or splits one axis, or joins it to a copy."""
    rng = net.rng
    axis = int(rng.integers(len(shape)))
    length, kind = shape[axis], rng.integers(6)
    if kind == 0:
        order = rng.permutation(len(shape)).tolist()
        y = net.op("Transpose", x, perm=[0, *(i + 1 for i in order)])
        return y, tuple(shape[i] for i in order)
    if kind == 1:
        y, length = net.op("Slice", x, [-1], [-99], [axis + 1], [-2]), (length + 1) // 2
    elif kind == 2:
        mode = str(rng.choice(["constant", "edge"]))
        y, length = net.op("Pad", x, [1, 2], 0.25, [axis + 1], mode=mode), length + 3
    elif kind == 3:
        y, length = net.op("Gather", x, rng.integers(-length, length, 3), axis=axis + 1), 3
    else:
        y, length = net.op("Concat", x, net.op("Neg", x), x, axis=axis + 1), 3 * length
        if kind == 4:
            y, length = net.op("Split", y, [1, length - 1], axis=axis + 1, outputs=2)[1], length - 1
    return y, (*shape[:axis], length, *shape[axis + 1 :])


def _view_by_shape(net, x, shape):
    """`x.view(x.size(0), -1)`, as PyTorch exports it."""
    count = net.op("Unsqueeze", net.op("Gather", net.op("Shape", x), 0), [0])
    return net.op("Reshape", x, net.op("Concat", count, [-1], axis=0)), (math.prod(shape),)


def _skip(net, x, shape):
    branch, _ = _activation(net, _mixed(net, x, shape), shape)
    return net.op(str(net.rng.choice(["Add", "Sub", "Sum"])), x, _mixed(net, branch, shape)), shape


def _larger(net, x, shape):
    return net.op(str(net.rng.choice(["Max", "Min"])), x, _mixed(net, x, shape)), shape


def random_network(seed, nonlinear=2, count=64):
    """Like `random_graph`, with activations, pooling and rearranging, and `count` samples.

    It has 1 to `nonlinear` steps with activations, of which a maximum may take several in a row.
    """
    net = Net(seed, opset=20)
    rng = net.rng
    rank = int(rng.integers(3))
    shape = (int(rng.integers(2, 5)), *rng.integers(3, 8, rank).tolist())
    samples = net.weights(count, *shape)
    x = net.input("batch" if rng.integers(2) else 1, *shape)
    linear = [_conv, _conv, _matmul, _elementwise, _pool, _batch_norm, _move, _move, _view_by_shape]
    curved = [_activation, _activation, _activation, _skip, _max_pool, _larger]
    steps = [
        *rng.choice(linear, rng.integers(2, 6)),
        *rng.choice(curved, rng.integers(1, nonlinear + 1)),
    ]
    for step in [_conv, *rng.permutation(steps)]:
        x, shape = step(net, x, shape)
    return net.model(x), samples
