"""Layers with fresh random weights, for building a network by hand."""

import math

import numpy as np

from mnistnn.nn.attention import Attention
from mnistnn.nn.batchnorm import BatchNorm
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layernorm import LayerNorm
from mnistnn.nn.layers import Array, Bias, Dense, Layer, Rng
from mnistnn.nn.sequential import Sequential
from mnistnn.nn.tokens import TokenDense

type Init = str | float  # "centred", "he", "zeros", or the deviation of normal weights


def deviation_of(init: Init, inputs: int) -> float:
    """A sum of n random terms is √n times as large as one, so weights of 1/√n keep the signal's size.

    A ReLU then drops half of it, which He et al. (2015) make up for with √(2/n).
    """
    if not isinstance(init, str):
        return init
    deviations = {"centred": inputs**-0.5, "he": math.sqrt(2 / inputs), "zeros": 0.0}
    if init not in deviations:
        raise ValueError(f'init must be "centred", "he", "zeros" or a number, not {init!r}.')
    return float(deviations[init])


def random_weights(shape: tuple[int, ...], rng: Rng = None, init: Init = "centred") -> Array:
    """`shape` starts with the outputs. Without a generator, the weights differ from run to run."""
    normal = np.random.default_rng(rng).standard_normal(shape, np.float32)
    return normal * deviation_of(init, math.prod(shape[1:]))


def dense(inputs: int, outputs: int, rng: Rng = None, init: Init = "centred") -> Layer:
    """With a bias."""
    return Sequential([Dense(random_weights((outputs, inputs), rng, init)), Bias(np.zeros(outputs, np.float32))])


def conv(channels: int, filters: int, kernel: int, rng: Rng = None, init: Init = "centred", padding: int = 0) -> Layer:
    """With a bias."""
    weight = random_weights((filters, channels, kernel, kernel), rng, init)
    return Sequential([Convolution(weight, (padding, padding, padding, padding)), Bias(np.zeros(filters, np.float32))])


def self_attention(features: int, heads: int = 1, rng: Rng = None) -> Attention:
    rng = np.random.default_rng(rng)
    query, key, value, output = (TokenDense(random_weights((features, features), rng)) for _ in range(4))
    return Attention(query, key, value, output, heads)


def batch_norm(features: int, dtype: type[np.floating] = np.float32) -> BatchNorm:
    ones = np.ones(features, dtype)
    zeros = np.zeros(features, dtype)
    return BatchNorm(weight=ones, bias=zeros, mean=zeros.copy(), variance=ones.copy())


def layer_norm(features: int, dtype: type[np.floating] = np.float32) -> LayerNorm:
    return LayerNorm(weight=np.ones(features, dtype), bias=np.zeros(features, dtype))
