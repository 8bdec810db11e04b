"""A compiled model, what is public about it, and the client and the server that use it."""

from .._util.bootstrapping import Bootstrapping
from .inference import Client, Model, Server
from .report import Layer, Report
from .spec import InputInfo, OutputInfo, Spec
from .steps.tensors import Argument

__all__ = [
    "Argument",
    "Bootstrapping",
    "Client",
    "InputInfo",
    "Layer",
    "Model",
    "OutputInfo",
    "Report",
    "Server",
    "Spec",
]
