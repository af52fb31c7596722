"""The mathematics: arrays in, arrays out. No files, no printing, nothing but NumPy. See `docs/nn.md`.

Read in this order: `layers`, `sequential`, `losses`, `optimizers`, `descent`, `checking`; then `convolution`,
`pooling` and `batchnorm`; then `tokens`, `attention` and `layernorm`. `book` is the textbook's own rule, `ctc` is
the loss that reads lines, and `winograd` only makes some convolutions faster.

The batch is always the last axis. Vectors are (features, batch), so that a dense layer is the textbook's `W @ x`.
Tokens are (features, tokens, batch). Maps are (height, channels, width, batch); `convolution` says why.
"""

lazy from mnistnn.nn.attention import Attention, attend
lazy from mnistnn.nn.batchnorm import BatchNorm
lazy from mnistnn.nn.checking import GradientError, check_gradients
lazy from mnistnn.nn.convolution import Convolution
lazy from mnistnn.nn.descent import optimizer_for, shuffled_batches
lazy from mnistnn.nn.fresh import batch_norm, conv, dense, layer_norm, random_weights, self_attention
lazy from mnistnn.nn.layernorm import LayerNorm
lazy from mnistnn.nn.layers import (
    GELU,
    Bias,
    Dense,
    Dropout,
    Flatten,
    Layer,
    ReLU,
    Sigmoid,
    Tanh,
    batch_last,
    channel_sums,
    per_channel,
    sigmoid,
)
lazy from mnistnn.nn.losses import CrossEntropy, Loss, SquaredError, log_softmax, softmax
lazy from mnistnn.nn.optimizers import SGD, AdamW, Muon, Optimizer
lazy from mnistnn.nn.pooling import AvgPool, MaxPool
lazy from mnistnn.nn.sequential import Residual, Sequential
lazy from mnistnn.nn.tokens import MeanOfTokens, Patches, Positions, TokenDense

__all__ = [
    "GELU",
    "SGD",
    "AdamW",
    "Attention",
    "AvgPool",
    "BatchNorm",
    "Bias",
    "Convolution",
    "CrossEntropy",
    "Dense",
    "Dropout",
    "Flatten",
    "GradientError",
    "Layer",
    "LayerNorm",
    "Loss",
    "MaxPool",
    "MeanOfTokens",
    "Muon",
    "Optimizer",
    "Patches",
    "Positions",
    "ReLU",
    "Residual",
    "Sequential",
    "Sigmoid",
    "SquaredError",
    "Tanh",
    "TokenDense",
    "attend",
    "batch_last",
    "batch_norm",
    "channel_sums",
    "check_gradients",
    "conv",
    "dense",
    "layer_norm",
    "log_softmax",
    "optimizer_for",
    "per_channel",
    "random_weights",
    "self_attention",
    "shuffled_batches",
    "sigmoid",
    "softmax",
]
