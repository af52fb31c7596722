"""Lab 4. Fool a network, then train against it.

Question: back-propagation also gives the gradient at the pixels. Move every pixel by a tenth of full ink, each the
way that raises the loss (Goodfellow, Shlens and Szegedy, 2015). You would still read the digit. Does the network?

Expected: no. It falls from over 95% to under 25%. Trained on such images as well, it keeps over 80% of them right.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import mnistnn
from mnistnn import nn

SMALL = "--small" in sys.argv  # a quick and rougher run
STRENGTH = 0.1  # of full ink
BATCH = 128
LENGTH = 55_000 * (1 if SMALL else 4)  # images shown

rng = np.random.default_rng(0)
data = mnistnn.load_data("mnist").train
images = data.images.reshape(-1, 784) / np.float32(255)
held_out = nn.batch_last(images[55_000:])  # (pixels, images)
held_out_labels = data.labels[55_000:]


def backpropagate(network, x, labels):
    """The loss's gradient at the pixels, and at the weights."""
    outputs, backward = network.forward(x)
    _, d_outputs = nn.CrossEntropy().loss_and_grad(outputs, labels)
    return backward(d_outputs / len(labels))


def attack(network, x, labels, strength=STRENGTH):
    dx, _ = backpropagate(network, x, labels)
    return (x + strength * np.sign(dx)).clip(0, 1)


def trained(with_attacks):
    network = nn.Sequential([nn.dense(784, 200, rng, "he"), nn.ReLU(), nn.dense(200, 10, rng)])
    optimizer = nn.optimizer_for(network, nn.AdamW, lr=0.004)
    for step, chosen in enumerate(nn.shuffled_batches(55_000, BATCH, LENGTH, rng)):
        x = nn.batch_last(images[chosen])
        labels = data.labels[chosen]
        if with_attacks:  # half of each batch is attacked, with the weights as they are now
            x[:, ::2] = attack(network, x[:, ::2], labels[::2])
        _, gradients = backpropagate(network, x, labels)
        optimizer.step(gradients, lr_factor=1 - step * BATCH / LENGTH)
    return network


def accuracy(network, strength):
    attacked = attack(network, held_out, held_out_labels, strength)
    return np.mean(network(attacked).argmax(axis=0) == held_out_labels)


networks = {"plain": trained(with_attacks=False), "hardened": trained(with_attacks=True)}
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
strengths = np.linspace(0, 2 * STRENGTH, 5)
for name, network in networks.items():
    print(f"{name} accuracy: {accuracy(network, 0):.4f}")
    print(f"{name} accuracy under attack: {accuracy(network, STRENGTH):.4f}")
    right.plot(strengths, [accuracy(network, strength) for strength in strengths], "o-", label=name)
right.set(title="Accuracy under attack", xlabel="change of each pixel, as a share of full ink", ylim=(0, 1))
right.legend()

some = held_out[:, :6]
fooling = attack(networks["plain"], some, held_out_labels[:6])
left.imshow(np.vstack([np.hstack(x.T.reshape(-1, 28, 28)) for x in (some, fooling)]), cmap="gray_r")
left.set_xticks(14 + 28 * np.arange(6), [f"read as {answer}" for answer in networks["plain"](fooling).argmax(axis=0)])
left.set(title="Digits, and the same after the attack on the plain network", yticks=[])
figure.savefig("adversarial.png")

# Your turn: attack in ten small steps instead of one. Does the hardened network still hold?
