"""A model as an ONNX graph, from `pixels` (N, 1, height, width) to `scores` (N, classes).

In the graph the batch comes first: vectors are (N, features), tokens (N, tokens, features), and maps
(N, channels, height, width).
"""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from onnx import NodeProto, TensorProto, helper, numpy_helper

from mnistnn import nn
from mnistnn.core.errors import MnistnnError, needing_extra
from mnistnn.core.version import __version__
from mnistnn.images.pixels import BYTES, PixelFormat
from mnistnn.model.model import Model
from mnistnn.nn.batchnorm import EPSILON
from mnistnn.nn.layers import Array, Scale, SeparateMaps, Shape
from mnistnn.nn.winograd import WinogradConvolution

OPSET = 15  # old enough for any runtime in use
IR_VERSION = 8


@needing_extra("onnx", "Writing .onnx")
def to_onnx(model: Model) -> bytes:
    """The contents of an `.onnx` file that computes `model.scores`."""
    if model.metadata.own_scores:
        raise MnistnnError(f"The ONNX export does not know the scores of {model.metadata.own_loss}.")
    stats = model.metadata.image_stats
    classes = len(model.classes)
    graph = Graph()
    x = graph.layer(model.network, _converted(graph, "pixels", stats.pixels), (1, *stats.shape))
    if model.has_softmax:
        x = graph.node("Softmax", x, axis=1)
    if model.size.votes > 1:
        x = graph.node("ReduceMean", graph.reshape(x, -1, model.size.votes, classes), axes=[1], keepdims=0)
    graph.nodes[-1].output[0] = "scores"

    finished = helper.make_graph(
        graph.nodes,
        "mnistnn",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["N", 1, *stats.shape])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["N", classes])],
        graph.constants,
        doc_string=f"Takes images as the training data held them: {stats.pixels}. `classes` names the scores.",
    )
    exported = helper.make_model(
        finished,
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="mnistnn",
        producer_version=__version__,
    )
    helper.set_model_props(exported, {"classes": json.dumps(model.classes), "pixels": str(stats.pixels.scale)})
    return bytes(exported.SerializeToString())


class Graph:
    """A value in it is known by the name of the node that gives it."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._layer_name = "input"

    def layer(self, layer: nn.Layer, x: str, shape: Shape) -> str:
        """`shape` is that of one sample of x. Only these very classes are known: a subclass may do anything."""
        if type(layer) not in _WRITERS:
            raise MnistnnError(f"The ONNX export does not know the {type(layer).__name__} layer in {layer.name}.")
        self._layer_name = layer.name or self._layer_name
        return _WRITERS[type(layer)](self, layer, x, shape)

    def node(self, operator: str, *inputs: str | Array | float, **attributes: Any) -> str:
        output = f"{self._layer_name}.{operator}_{len(self.nodes)}"
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def constant(self, value: Array | float) -> str:
        array = np.asarray(value, np.int64 if isinstance(value, np.ndarray) and value.dtype.kind == "i" else np.float32)
        name = f"{self._layer_name}.constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, np.array(shape))


def _converted(graph: Graph, x: str, pixels: PixelFormat) -> str:
    """From the training data's values to the network's 0 to 255."""
    if pixels.transposed:
        x = graph.node("Transpose", x, perm=[0, 1, 3, 2])
    if pixels.scale == BYTES:
        return x
    x = graph.node("Mul", graph.node("Sub", x, pixels.background), 255 / (pixels.ink - pixels.background))
    return graph.node("Clip", graph.node("Round", x), 0, 255)


def _per_channel(values: Array, shape: Shape) -> Array:
    return values[:, None, None] if len(shape) == 3 else values


def _sequential(graph: Graph, layer: nn.Sequential, x: str, shape: Shape) -> str:
    for inner in layer.layers:
        x = graph.layer(inner, x, shape)
        shape = inner.output_shape(shape)
    return x


def _scale(graph: Graph, layer: Scale, x: str, shape: Shape) -> str:
    scaled = graph.node("Mul", x, layer.factor)
    return graph.node("Add", scaled, layer.offset) if layer.offset.any() else scaled


def _bias(graph: Graph, layer: nn.Bias, x: str, shape: Shape) -> str:
    last = graph.nodes[-1]
    if last.op_type in ("Conv", "Gemm") and len(last.input) == 2 and last.name == x and x.startswith(f"{layer.name}."):
        last.input.append(graph.constant(layer.bias))  # as their third input, runtimes add it in the same pass
        return x
    return graph.node("Add", x, _per_channel(layer.bias, shape))


def _convolution(graph: Graph, layer: nn.Convolution, x: str, shape: Shape) -> str:
    kernel = layer.weight.shape[2:]
    return graph.node("Conv", x, layer.weight, kernel_shape=kernel, pads=layer.padding, strides=[layer.stride] * 2)


def _pool(graph: Graph, layer: nn.MaxPool | nn.AvgPool, x: str, shape: Shape) -> str:
    operator = "MaxPool" if isinstance(layer, nn.MaxPool) else "AveragePool"
    return graph.node(operator, x, kernel_shape=layer.window, strides=layer.window)


def _flatten(graph: Graph, layer: nn.Flatten, x: str, shape: Shape) -> str:
    return graph.node("Flatten", graph.node("Transpose", x, perm=[0, 2, 1]) if len(shape) == 2 else x)


def _batch_norm(graph: Graph, layer: nn.BatchNorm, x: str, shape: Shape) -> str:
    """Once it is trained, it only scales and shifts."""
    gain = layer.weight / np.sqrt(layer.variance + EPSILON)
    scaled = graph.node("Mul", x, _per_channel(gain, shape))
    return graph.node("Add", scaled, _per_channel(layer.bias - layer.mean * gain, shape))


def _layer_norm(graph: Graph, layer: nn.LayerNorm, x: str, shape: Shape) -> str:
    features = [1 if len(shape) == 3 else -1]
    centred = graph.node("Sub", x, graph.node("ReduceMean", x, axes=features))
    variance = graph.node("ReduceMean", graph.node("Mul", centred, centred), axes=features)
    normal = graph.node("Div", centred, graph.node("Sqrt", graph.node("Add", variance, EPSILON)))
    scaled = graph.node("Mul", normal, _per_channel(layer.weight, shape))
    return graph.node("Add", scaled, _per_channel(layer.bias, shape))


def _gelu(graph: Graph, layer: nn.GELU, x: str, shape: Shape) -> str:
    bent = graph.node("Mul", graph.node("Mul", x, x), 2 * layer.STEEPNESS * layer.BEND)
    gate = graph.node("Sigmoid", graph.node("Mul", x, graph.node("Add", bent, 2 * layer.STEEPNESS)))
    return graph.node("Mul", x, gate)


def _patches(graph: Graph, layer: nn.Patches, x: str, shape: Shape) -> str:
    channels, height, width = shape
    size = layer.size
    rows, columns = layer.grid(height, width)
    padded = graph.node("Pad", x, np.array([0, 0, 0, 0, 0, 0, rows * size - height, columns * size - width]))
    squares = graph.node(
        "Transpose", graph.reshape(padded, 0, channels, rows, size, columns, size), perm=[0, 2, 4, 1, 3, 5]
    )
    return graph.reshape(squares, 0, rows * columns, channels * size * size)


def _attention(graph: Graph, layer: nn.Attention, x: str, shape: Shape) -> str:
    features, tokens = shape
    per_head = features // layer.heads

    def by_head(part: nn.Layer, order: list[int]) -> str:
        split = graph.reshape(graph.layer(part, x, shape), 0, tokens, layer.heads, per_head)
        return graph.node("Transpose", split, perm=order)

    matches = graph.node("MatMul", by_head(layer.query, [0, 2, 1, 3]), by_head(layer.key, [0, 2, 3, 1]))
    weights = graph.node("Softmax", graph.node("Div", matches, math.sqrt(per_head)), axis=-1)
    gathered = graph.node("MatMul", weights, by_head(layer.value, [0, 2, 1, 3]))
    joined = graph.reshape(graph.node("Transpose", gathered, perm=[0, 2, 1, 3]), 0, tokens, features)
    return graph.layer(layer.output, joined, shape)


def _plain(operator: str, **attributes: Any) -> Callable[..., str]:
    return lambda graph, layer, x, shape: graph.node(operator, x, **attributes)


_WRITERS: dict[type, Callable[..., str]] = {
    nn.Sequential: _sequential,
    nn.Residual: lambda graph, layer, x, shape: graph.node("Add", graph.layer(layer.branch, x, shape), x),
    Scale: _scale,
    nn.Dense: lambda graph, layer, x, shape: graph.node("Gemm", x, layer.weight, transB=1),
    nn.TokenDense: lambda graph, layer, x, shape: graph.node("MatMul", x, layer.weight.T),
    nn.Bias: _bias,
    nn.Convolution: _convolution,
    WinogradConvolution: _convolution,
    nn.MaxPool: _pool,
    nn.AvgPool: _pool,
    nn.Flatten: _flatten,
    SeparateMaps: _plain("Flatten", axis=2),  # (N, maps, height, width) to (N * maps, height * width)
    nn.BatchNorm: _batch_norm,
    nn.LayerNorm: _layer_norm,
    nn.ReLU: _plain("Relu"),
    nn.Sigmoid: _plain("Sigmoid"),
    nn.Tanh: _plain("Tanh"),
    nn.GELU: _gelu,
    nn.Dropout: _plain("Identity"),  # it acts only in training
    nn.Patches: _patches,
    nn.Positions: lambda graph, layer, x, shape: graph.node("Add", x, layer.positions.T),
    nn.MeanOfTokens: _plain("ReduceMean", axes=[1], keepdims=0),
    nn.Attention: _attention,
}
