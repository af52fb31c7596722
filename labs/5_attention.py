"""Lab 5. Attention, written by you and checked against ours.

Question: cut an image into 16 patches, and let each become a vector, a token. In attention, every token asks a
question (its query), compares it with what each token offers (the keys), and takes a mean of their values, weighted
by how well they match. Is that all there is to it?

Expected: yes. The short layer below passes the gradient check and agrees with mnistnn's own to 1e-12. One such layer
in a small network reads over 90% of the digits.
"""

import sys
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np

import mnistnn
from mnistnn import nn

SMALL = "--small" in sys.argv  # a quick and rougher run
FEATURES = 32


@dataclass(eq=False)
class MyAttention(nn.Layer):
    """One head. x is (features, tokens, batch), and each matrix is (features, features)."""

    query: np.ndarray
    key: np.ndarray
    value: np.ndarray

    def weights(self, tokens):
        """(batch, keys, queries), from tokens (batch, features, tokens). Each query's column adds up to 1."""
        matches = (self.key @ tokens).mT @ (self.query @ tokens)
        return nn.softmax(matches / len(self.key) ** 0.5, axis=1)

    def forward(self, x, rng=None):
        tokens = x.transpose(2, 0, 1).copy()  # with the batch first, @ works on each image's matrix
        q = self.query @ tokens
        k = self.key @ tokens
        v = self.value @ tokens
        weights = self.weights(tokens)
        y = v @ weights

        def backward(dy, need_dx=True):
            # The same steps from last to first. For y = A @ B, A gets dy @ B.mT, and B gets A.mT @ dy.
            dy = dy.transpose(2, 0, 1).copy()
            dv = dy @ weights.mT
            d_weights = v.mT @ dy
            d_matches = weights * (d_weights - (weights * d_weights).sum(axis=1, keepdims=True))  # the softmax
            d_matches /= len(self.key) ** 0.5
            dq = k @ d_matches
            dk = q @ d_matches.mT
            d_tokens = self.query.T @ dq + self.key.T @ dk + self.value.T @ dv
            gradients = {
                self.full_name("query"): (dq @ tokens.mT).sum(axis=0),
                self.full_name("key"): (dk @ tokens.mT).sum(axis=0),
                self.full_name("value"): (dv @ tokens.mT).sum(axis=0),
            }
            return d_tokens.transpose(1, 2, 0), gradients

        return y.transpose(1, 2, 0), backward


rng = np.random.default_rng(0)
matrices = [nn.random_weights((FEATURES, FEATURES), rng).astype(float) for _ in range(3)]
mine = MyAttention(*matrices)
nn.check_gradients(mine, shape=(FEATURES, 16))

# mnistnn's layer has a fourth matrix, to mix several heads. The identity makes it do nothing.
ours = nn.Attention(*map(nn.TokenDense, [*matrices, np.eye(FEATURES)]), heads=1)
x = rng.standard_normal((FEATURES, 16, 5))
print(f"largest difference: {np.abs(mine(x) - ours(x)).max():.1e}")

layers = [
    {"type": "patches", "size": 7, "units": FEATURES},
    {"type": "layernorm"},
    {"type": "residual", "layers": [mine]},
    {"type": "gelu"},
    {"type": "dense"},
]
model = mnistnn.train("vit", layers=layers, samples=15_000 if SMALL else 110_000, validation=5000)
print(f"accuracy: {model.metadata.history[-1].validation:.4f}")

learned = next(layer for layer in model.network.walk() if isinstance(layer, MyAttention))
figure, panels = plt.subplots(1, 6, figsize=(11, 2.5), layout="constrained")
for axes, image in zip(panels, mnistnn.load_data("mnist").train.images, strict=False):
    tokens = model.trace(image)["layernorm1"].T[np.newaxis]
    taken = learned.weights(tokens)[0].mean(axis=1).reshape(4, 4)
    axes.imshow(taken, cmap="Oranges", extent=(-0.5, 27.5, 27.5, -0.5))
    axes.contour(image, levels=[128], colors="black")
    axes.set_axis_off()
figure.suptitle("The patches that the others take most from")
figure.savefig("attention.png")

# Your turn: delete `backward`'s body and write it again, until the check passes. Then give the layer two heads.
