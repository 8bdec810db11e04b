"""Every trained network under TENFOLD_DATA, with samples to compile from and fresh inputs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from harness import find_data

# A batch for each of a model's inputs.
Inputs: TypeAlias = list[NDArray[Any]]
COUNT = 1000
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CIFAR = (0.4914, 0.4822, 0.4465), (0.2471, 0.2435, 0.2616)


def pixels(name: str) -> NDArray[Any]:
    with np.load(find_data(f"data/{name}.npz")) as data:
        return np.asarray(data["images"][:COUNT] / 255)


def mnist(*shape: int) -> Inputs:
    return [pixels(f"mnist_{part}").reshape(-1, *shape) for part in ("train", "test")]


def cifar(statistics: Any = None) -> Inputs:
    """With a mean and a deviation, the channels come first."""
    both = [pixels(f"cifar10_{part}") for part in ("train_5k", "test_3k")]
    if statistics is None:
        return both
    return [((x - statistics[0]) / statistics[1]).transpose(0, 3, 1, 2) for x in both]


def iris() -> Inputs:
    rows = np.loadtxt(find_data("data/iris.csv"), delimiter=",", skiprows=1, usecols=(0, 1))
    return [rows[::2], rows[1::2]]


def uniform(low: Any, high: Any, *shape: int) -> Inputs:
    return list(np.random.default_rng(0).uniform(low, high, (2, COUNT, *shape)))


MODELS: dict[str, Callable[[], Inputs]] = {
    "acasxu_1_1": partial(uniform, [-0.3, *[-0.5] * 4], [0.68, *[0.5] * 4], 1, 1, 5),
    "cifar10_marabou_small": cifar,
    "cifar10_resnet20": partial(cifar, IMAGENET),
    "cifar10_resnet2b": partial(cifar, CIFAR),
    "iris_logreg_skl2onnx": iris,
    "keras_lstm": partial(uniform, -1, 1, 10, 5),
    "lindex": partial(uniform, 0, 1, 1),
    "ml4acopf_14": partial(uniform, 0, 1, 22),
    "mnist_cnn_tf2onnx": partial(mnist, 28, 28),
    "mnist_mlp_256x2": partial(mnist, 784, 1),
    **dict.fromkeys(
        (
            *("mnist_conv_avgpool", "mnist_lenet5_pytorch", "mnist_sigmoid_6x200"),
            *("mnist_square_cnn", "mnist_zoo7_cntk"),
        ),
        partial(mnist, 1, 28, 28),
    ),
    "vertcas_pra01": partial(uniform, -0.5, 0.5, 1, 1, 3),
    "vit_pgd_2_3_16": partial(cifar, CIFAR),
}


def paths() -> dict[str, Path]:
    root = find_data("networks/mlp_regression.onnx").parents[1]
    return {
        x.stem: x for part in ("networks", "models") for x in sorted(root.glob(f"{part}/*.onnx"))
    }


def inputs_of(path: Path) -> tuple[Inputs, Inputs]:
    if path.parent.name == "networks":
        with np.load(path.with_suffix(".npz")) as data:
            known, fresh = (
                [data[key] for key in sorted(data) if key.startswith(part)]
                for part in ("cal", "test")
            )
        return known, fresh
    samples, others = MODELS[path.stem]()
    return [samples.astype(np.float32)], [others.astype(np.float32)]
