"""A model as an ONNX graph, from `pixels` (N, 1, height, width) to `scores` (N, classes)."""

import json
from typing import Any

import numpy as np

from mnistnn import __version__
from mnistnn.errors import MnistnnError
from mnistnn.model import Model
from mnistnn.nn import layers as nn
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.losses import CrossEntropy
from mnistnn.nn.pooling import MaxPool

try:
    from onnx import NodeProto, TensorProto, helper, numpy_helper
except ImportError:
    raise MnistnnError(
        'Writing .onnx needs the `onnx` extra. In a clone of mnistnn, run: pip install ".[onnx]"'
    ) from None

# Old enough for any runtime in use, and nothing here needs more.
OPSET, IR_VERSION = 13, 7
_PLAIN = {nn.ReLU: "Relu", nn.Sigmoid: "Sigmoid", nn.Tanh: "Tanh", nn.Flatten: "Flatten"}


def to_onnx(model: Model) -> bytes:
    """The contents of an `.onnx` file that computes `model.scores`."""
    chain, votes, classes = _Chain(), model.architecture.votes, len(model.classes)
    for name, layer in model.network.layers:
        chain.add_layer(name, layer)
    if isinstance(model.loss, CrossEntropy):
        chain.add("scores", "Softmax", axis=1)
    if votes > 1:
        chain.add("scores", "Reshape", np.array([-1, votes, classes], np.int64))
        chain.add("scores", "ReduceMean", axes=[1], keepdims=0)
    chain.nodes[-1].output[0] = "scores"

    graph = helper.make_graph(
        chain.nodes,
        "mnistnn",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["N", 1, *model.info.style.shape])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["N", classes])],
        chain.constants,
        doc_string="Pixels run from 0 (background) to 255 (ink). The metadata's `classes` names the scores.",
    )
    exported = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="mnistnn",
        producer_version=__version__,
    )
    helper.set_model_props(exported, {"classes": json.dumps(model.classes)})
    return bytes(exported.SerializeToString())


class _Chain:
    """Nodes that each read the output of the one before."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_layer(self, name: str, layer: nn.Layer) -> None:
        match layer:
            case nn.Scale():
                self.add(name, "Mul", np.array(layer.factor))
                if layer.weight.any():
                    self.add(name, "Add", layer.weight)
            case Convolution():
                kernel, strides = layer.weight.shape[2:], [layer.stride] * 2
                self.add(name, "Conv", layer.weight, kernel_shape=kernel, pads=layer.padding, strides=strides)
            case nn.Dense():
                self.add(name, "Gemm", layer.weight, transB=1)
            case nn.Bias():  # the third input of the Conv or Gemm before it, which runtimes do in one pass
                self._feed(f"{name}.bias", layer.weight)
            case MaxPool():
                self.add(name, "MaxPool", kernel_shape=layer.window, strides=layer.window)
            case nn.SeparateMaps():  # (N, maps, height, width) to (N * maps, height * width)
                self.add(name, "Flatten", axis=2)
            case nn.Dropout():
                pass  # acts only in training
            case _:
                self.add(name, _PLAIN[type(layer)])

    def add(self, name: str, operator: str, constant: nn.Array | None = None, **attributes: Any) -> None:
        source = self.nodes[-1].output[0] if self.nodes else "pixels"
        output = f"{name}.{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, [source], [output], output, **attributes))
        if constant is not None:
            self._feed(f"{output}.constant", constant)

    def _feed(self, name: str, constant: nn.Array) -> None:
        """Gives the last node one more input."""
        constant = constant.astype(np.float32) if constant.dtype.kind == "f" else constant
        self.constants.append(numpy_helper.from_array(constant, name))
        self.nodes[-1].input.append(name)
