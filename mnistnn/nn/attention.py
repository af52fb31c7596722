"""Self-attention (Vaswani et al., 2017): each token gathers what it needs from all the others.

Every token makes three vectors: a query (what it is looking for), a key (what it has) and a value (what it hands
on). A token's output is the mean of all the values, weighted by how well their keys match its query.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Array, Backward, Gradients, Layer, Rng
from mnistnn.nn.losses import softmax


def attention_weights(q: Array, k: Array) -> Array:
    """(..., keys, queries), from (..., features, tokens). Each query's column adds up to 1.

    Dot products grow with the root of the number of features. Dividing by it keeps the softmax from saturating.
    """
    return softmax(_keys_outermost(k.mT @ q) / math.sqrt(q.shape[-2]), axis=-2)


def _keys_outermost(pairs: Array) -> Array:
    """The same array, laid out so that a sum over the keys adds long runs of memory. That is far quicker."""
    return np.ascontiguousarray(pairs.swapaxes(0, -2)).swapaxes(0, -2)


def attend(q: Array, k: Array, v: Array) -> tuple[Array, Callable[[Array], tuple[Array, Array, Array]]]:
    """The output, and a function from its gradient to those of q, k and v. All are (..., features, tokens)."""
    weights = attention_weights(q, k)

    def backward(dy: Array) -> tuple[Array, Array, Array]:
        d_weights = _keys_outermost(v.mT @ dy)
        # Through the softmax: a weight can only gain what the others in its column lose.
        d_matches = weights * (d_weights - (weights * d_weights).sum(axis=-2, keepdims=True))
        d_matches /= math.sqrt(q.shape[-2])
        return k @ d_matches, q @ d_matches.mT, dy @ weights.mT

    return v @ weights, backward


@dataclass(eq=False)
class Attention(Layer):
    """Each head attends by itself, with its own share of the features. `output` then mixes the heads."""

    query: Layer  # all four are dense layers on tokens
    key: Layer
    value: Layer
    output: Layer
    heads: int = 1

    def forward(self, x: Array, rng: Rng = None) -> tuple[Array, Backward]:
        x = _swapped(x)  # (features, batch, tokens): now every head's matrix is there without a copy
        q, query_backward = self.query.forward(x, rng)
        k, key_backward = self.key.forward(x, rng)
        v, value_backward = self.value.forward(x, rng)
        gathered, attend_backward = attend(self._by_head(q), self._by_head(k), self._by_head(v))
        y, output_backward = self.output.forward(_joined(gathered), rng)

        def backward(dy: Array, need_dx: bool = True) -> tuple[Array, Gradients]:
            d_gathered, gradients = output_backward(_swapped(dy))
            dq, dk, dv = attend_backward(self._by_head(d_gathered))
            # x went three ways, so its gradient is the sum of three.
            dx = np.zeros_like(x)
            for way_back, d_way in (query_backward, dq), (key_backward, dk), (value_backward, dv):
                d_part, more_gradients = way_back(_joined(d_way))
                dx += d_part
                gradients |= more_gradients
            return _swapped(dx), gradients

        return _swapped(y), backward

    def weights(self, x: Array) -> Array:
        """(batch, heads, keys, queries): where each head looks."""
        x = _swapped(x)
        return attention_weights(self._by_head(self.query(x)), self._by_head(self.key(x)))

    def describe(self) -> str:
        return f"attention with {self.heads} head{'s' * (self.heads > 1)}"

    def _by_head(self, tokens: Array) -> Array:
        """From (features, batch, tokens) to (batch, heads, a head's features, tokens)."""
        _, batch, count = tokens.shape
        return tokens.reshape(self.heads, -1, batch, count).transpose(2, 0, 1, 3)


def _joined(by_head: Array) -> Array:
    """The other way round."""
    batch, _, _, count = by_head.shape
    return by_head.transpose(1, 2, 0, 3).reshape(-1, batch, count)


def _swapped(tokens: Array) -> Array:
    return np.ascontiguousarray(tokens.mT)
