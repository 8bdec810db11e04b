"""Builds small ONNX models, and runs them with onnxruntime as the reference."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


class Net:
    """A model under construction. An operand is a value's name, or an array to store."""

    def __init__(self, seed=0, opset=17):
        self.rng = np.random.default_rng(seed)
        self.opset = opset
        self.inputs, self.nodes, self.initializers = [], [], []

    def input(self, *shape, dtype=TensorProto.FLOAT):
        name = f"x{len(self.inputs)}"
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def weights(self, *shape, scale=1.0):
        return np.asarray(self.rng.uniform(-scale, scale, shape), dtype=np.float32)

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype({"f": np.float32, "i": np.int64}.get(array.dtype.kind, array.dtype))
        name = f"c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(array, name))
        return name

    def op(self, op_type, *operands, outputs=None, **attributes):
        """Returns the output's name, or with `outputs` a list of that many."""
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        name = f"{op_type.lower()}{len(self.nodes)}"
        results = [f"{name}_{index}" for index in range(outputs)] if outputs else [name]
        self.nodes.append(helper.make_node(op_type, names, results, name, **attributes))
        return results if outputs else name

    def ml(self, op_type, *operands, **attributes):
        return self.op(op_type, *operands, domain="ai.onnx.ml", **attributes)

    def model(self, *outputs):
        infos = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, infos, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        if any(node.domain == "ai.onnx.ml" for node in self.nodes):
            opsets.append(helper.make_opsetid("ai.onnx.ml", 3))
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def build(shape, body, opset=17):
    """A model of one input. `body` takes the net and that input, and returns the outputs."""
    net = Net(opset=opset)
    outputs = body(net, net.input(*shape))
    return net.model(*([outputs] if isinstance(outputs, str) else outputs))


def session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def _dtype(declared):
    name = declared.removeprefix("tensor(").removesuffix(")")
    return {"float": np.float32, "double": np.float64}.get(name, name)


def reference(model, *inputs):
    """Runs a model (or its path) sample by sample. Returns an array, or a tuple for many outputs.

    The model has no batch axis, or a dynamic one, or one of size 1.
    """
    runner = session(model)
    infos = runner.get_inputs()
    batched = [len(info.shape) == np.ndim(x) for info, x in zip(infos, inputs, strict=True)]
    rows = []
    for sample in zip(*inputs, strict=True):
        feed = {
            info.name: np.asarray(x[None] if has_batch else x, dtype=_dtype(info.type))
            for info, x, has_batch in zip(infos, sample, batched, strict=True)
        }
        results = runner.run(None, feed)
        rows.append([y[0] if any(batched) and y.shape[:1] == (1,) else y for y in results])
    outputs = tuple(np.stack(column) for column in zip(*rows, strict=True))
    return outputs[0] if len(outputs) == 1 else outputs
