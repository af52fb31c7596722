"""Lab 1. Write a layer, get its derivative wrong, and find out.

Question: a PReLU is a ReLU that lets some of the negative side through, and learns how much. If its derivative is
wrong, would you notice from the training?

Expected: hardly. The wrong layer trains without complaint, and scores within two points of the right one. But it
has pushed its slopes the wrong way, and `check_gradients` names the mistake at once.
"""

import sys
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np

import mnistnn
from mnistnn import nn

SMALL = "--small" in sys.argv  # a quick and rougher run
UNITS = 20


@dataclass(eq=False)
class PReLU(nn.Layer):
    """y = x where x is positive, and slope * x elsewhere. x is (features, batch)."""

    slope: np.ndarray  # (features,); every array field is trained

    def forward(self, x, rng=None):
        steepness = np.where(x > 0, 1, self.slope[:, None])  # how much y changes with x
        negative_part = np.minimum(x, 0)  # how much y changes with the slope
        y = steepness * x
        # The chain rule: multiply each by dy. A slope serves every image, so it gets the sum over the batch.
        return y, self.derivatives(dx=lambda dy: dy * steepness, slope=lambda dy: (dy * negative_part).sum(axis=1))


class WrongPReLU(PReLU):
    """One slip: it takes the size of the negative part, and so loses its sign."""

    def forward(self, x, rng=None):
        steepness = np.where(x > 0, 1, self.slope[:, None])
        negative_part = np.abs(np.minimum(x, 0))
        y = steepness * x
        return y, self.derivatives(dx=lambda dy: dy * steepness, slope=lambda dy: (dy * negative_part).sum(axis=1))


figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
for kind in WrongPReLU, PReLU:
    layer = kind(np.full(UNITS, 0.1))
    layers = [{"type": "dense", "units": UNITS}, layer, {"type": "dense"}]
    model = mnistnn.train("dense", layers=layers, epochs=1 if SMALL else 3, lr=0.01, validation=5000)
    print(f"{kind.__name__} accuracy: {model.metadata.history[-1].validation:.4f}")

    slopes = model.network.arrays[f"{kind.__name__.lower()}1.slope"]
    axes.plot(np.sort(slopes), "o", label=kind.__name__)
    try:
        nn.check_gradients(layer, shape=(UNITS,))
        print(f"{kind.__name__} passes the check.")
    except nn.GradientError as error:
        print(error)

axes.axhline(0.1, color="grey", linestyle=":", label="at the start")
axes.set(title="The slopes that were learned", xlabel="unit, sorted", ylabel="slope", xticks=[])
axes.legend()
figure.savefig("own_layer.png")

# Your turn: make a slip in `dx` instead, such as leaving out the slope. What does the check say now?
