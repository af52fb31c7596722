"""A model as an ONNX graph, from `pixels` (N, 1, height, width) to `scores` (N, classes)."""

import json
from typing import Any

import numpy as np
lazy from onnx import NodeProto, TensorProto, helper, numpy_helper

from mnistnn.core.errors import MnistnnError, needing_extra
from mnistnn.core.version import __version__
from mnistnn.images.pixels import BYTES, PixelFormat
from mnistnn.model.model import Model
from mnistnn.nn import layers as nn
from mnistnn.nn.batchnorm import EPSILON, BatchNorm
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.losses import CrossEntropy
from mnistnn.nn.pooling import AvgPool, MaxPool
from mnistnn.nn.sequential import Residual, Sequential

# Old enough for any runtime in use. At 13, ONNX's own evaluator would run batch norm as if it were training.
OPSET = 15
IR_VERSION = 8
_PLAIN = {nn.ReLU: "Relu", nn.Sigmoid: "Sigmoid", nn.Tanh: "Tanh", nn.Flatten: "Flatten"}


@needing_extra("onnx", "Writing .onnx")
def to_onnx(model: Model) -> bytes:
    """The contents of an `.onnx` file that computes `model.scores`."""
    chain = _Chain()
    votes = model.size.votes
    classes = len(model.classes)
    pixels = model.metadata.image_stats.pixels
    chain.add_conversion(pixels)
    chain.add_layer(model.network)
    if isinstance(model.loss, CrossEntropy):
        chain.add("scores", "Softmax", axis=1)
    if votes > 1:
        chain.add("scores", "Reshape", np.array([-1, votes, classes], np.int64))
        chain.add("scores", "ReduceMean", axes=[1], keepdims=0)
    chain.nodes[-1].output[0] = "scores"

    graph = helper.make_graph(
        chain.nodes,
        "mnistnn",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["N", 1, *model.metadata.image_stats.shape])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["N", classes])],
        chain.constants,
        doc_string=f"Takes images as the training data held them: {pixels}. The metadata's `classes` names the scores.",
    )
    exported = helper.make_model(
        graph,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="mnistnn",
        producer_version=__version__,
    )
    helper.set_model_props(exported, {"classes": json.dumps(model.classes), "pixels": str(pixels.scale)})
    return bytes(exported.SerializeToString())


class _Chain:
    """Nodes that each read the output of the one before."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_conversion(self, pixels: PixelFormat) -> None:
        """From the training data's values to the network's 0 to 255."""
        if pixels.transposed:
            self.add("input", "Transpose", perm=[0, 1, 3, 2])
        if pixels.scale != BYTES:
            self.add("input", "Sub", np.array(pixels.background, np.float32))
            self.add("input", "Mul", np.array(255 / (pixels.ink - pixels.background)))
            self.add("input", "Round")
            self.add("input", "Max", np.array(0.0))
            self.add("input", "Min", np.array(255.0))

    def add_layer(self, layer: nn.Layer) -> None:
        name = layer.name
        match layer:
            case Sequential():
                for inner in layer.layers:
                    self.add_layer(inner)
            case Residual():
                short_cut = self.nodes[-1].output[0]
                self.add_layer(layer.branch)
                self.add(name, "Add")
                self.nodes[-1].input.append(short_cut)
            case BatchNorm():
                self.add(name, "BatchNormalization", epsilon=EPSILON)
                for key, array in layer.arrays.items():  # ONNX takes them in the same order
                    self._feed(key, array)
            case nn.Scale():
                self.add(name, "Mul", np.array(layer.factor))
                if layer.offset.any():
                    self.add(name, "Add", layer.offset)
            case Convolution():
                kernel = layer.weight.shape[2:]
                strides = [layer.stride] * 2
                self.add(name, "Conv", layer.weight, kernel_shape=kernel, pads=layer.padding, strides=strides)
            case nn.Dense():
                self.add(name, "Gemm", layer.weight, transB=1)
            case nn.Bias():  # the third input of the Conv or Gemm before it, which runtimes do in one pass
                self._feed(f"{name}.bias", layer.bias)
            case MaxPool():
                self.add(name, "MaxPool", kernel_shape=layer.window, strides=layer.window)
            case AvgPool():
                self.add(name, "AveragePool", kernel_shape=layer.window, strides=layer.window)
            case nn.SeparateMaps():  # (N, maps, height, width) to (N * maps, height * width)
                self.add(name, "Flatten", axis=2)
            case nn.Dropout():
                pass  # acts only in training
            case _ if type(layer) in _PLAIN:
                self.add(name, _PLAIN[type(layer)])
            case _:
                raise MnistnnError(f"The ONNX export does not know the {type(layer).__name__} layer in {name}.")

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
