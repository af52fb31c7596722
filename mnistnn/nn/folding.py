"""Trained batch normalisation only scales and shifts each map, which the filter before it and a bias can do as well."""

import numpy as np

from mnistnn.nn.batchnorm import EPSILON, BatchNorm
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layers import Bias, Layer
from mnistnn.nn.sequential import Residual, Sequential


def folded(network: Sequential) -> Sequential:
    """A network that gives the same answers in fewer steps."""
    layers: list[Layer] = []
    for layer in network.layers:
        if isinstance(layer, Residual) and isinstance(layer.branch, Sequential):
            layers.append(Residual(folded(layer.branch)))
        elif isinstance(layer, BatchNorm) and layers and isinstance(before := layers[-1], Convolution):
            gain = layer.weight / np.sqrt(layer.variance + EPSILON)
            layers[-1] = Convolution(before.weight * gain[:, None, None, None], before.padding, before.stride)
            layers.append(Bias(layer.bias - layer.mean * gain))
        else:
            layers.append(layer)
    return Sequential(layers)
