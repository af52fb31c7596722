"""Lab 2. Vanishing gradients, and their three cures.

Question: a sigmoid's slope is a quarter at most, and back-propagation multiplies by it in every layer. What reaches
the first of eight such layers, and what can be done about it?

Expected: less than a thousandth of the gradient, and the network stays at guessing, about 10%. Each cure brings it
above 80%: ReLUs with weights of the right size, batch normalisation, and short cuts around the layers.
"""

import sys
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np

import mnistnn
from mnistnn import nn

SMALL = "--small" in sys.argv  # a quick and rougher run
SIZES = [784, *[64] * 8]  # the input, and eight hidden layers
BATCH = 64

rng = np.random.default_rng(0)
data = mnistnn.load_data("mnist").train
inputs = nn.batch_last(data.images.reshape(-1, 784) / np.float32(255))  # (pixels, images)
held_out = slice(55_000, None)


def sigmoids(inputs, outputs):
    return nn.Sequential([nn.dense(inputs, outputs, rng), nn.Sigmoid()])


def relus(inputs, outputs):
    """A ReLU's slope is 1 wherever it is on. He's weights make up for the half that is off."""
    return nn.Sequential([nn.dense(inputs, outputs, rng, init="he"), nn.ReLU()])


def batch_norm(inputs, outputs):
    """Stretching the sums to a deviation of 1 stretches their gradient too."""
    return nn.Sequential([nn.dense(inputs, outputs, rng), nn.batch_norm(outputs), nn.Sigmoid()])


def short_cuts(inputs, outputs):
    """y = x + block(x), so the gradient also has a way back that passes no sigmoid."""
    if inputs != outputs:
        return nn.dense(inputs, outputs, rng)
    return nn.Residual(nn.Sequential([nn.Sigmoid(), nn.dense(inputs, outputs, rng)]))


def gradients_for(network, chosen):
    outputs, backward = network.forward(inputs[:, chosen], rng)
    _, d_outputs = nn.CrossEntropy().loss_and_grad(outputs, data.labels[chosen])
    _, gradients = backward(d_outputs / len(chosen))
    return gradients


figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
for block in sigmoids, relus, batch_norm, short_cuts:
    name = block.__name__.replace("_", " ")
    network = nn.Sequential([*(block(*sizes) for sizes in pairwise(SIZES)), nn.dense(SIZES[-1], 10, rng)])

    at_the_start = gradients_for(network, np.arange(256))
    matrices = [key for key, array in network.parameters.items() if array.ndim == 2]
    lengths = [np.linalg.norm(at_the_start[key]) for key in matrices]
    left.semilogy(range(1, len(lengths) + 1), lengths, "o-", label=name)

    optimizer = nn.optimizer_for(network, nn.SGD, lr=0.05)
    for chosen in nn.shuffled_batches(55_000, BATCH, 30_000 if SMALL else 110_000, rng):
        optimizer.step(gradients_for(network, chosen))
    accuracy = np.mean(network(inputs[:, held_out]).argmax(axis=0) == data.labels[held_out])
    right.bar_label(right.bar(name, accuracy), fmt="{:.0%}")
    print(f"{name} first gradient over last: {lengths[0] / lengths[-1]:.6f}")
    print(f"{name} accuracy: {accuracy:.4f}")

left.set(title="The gradient of each layer's weights, before training", xlabel="layer")
left.legend()
right.set(title="Accuracy on held-out images", ylim=(0, 1.05))
figure.savefig("vanishing_gradients.png")

# Your turn: give the plain sigmoids nn.AdamW with lr=0.001. Why does an optimizer that rescales gradients help?
