"""Lab 3. An autoencoder: a network whose target is its own input.

Question: squeeze each image of 784 pixels into 16 numbers, and unfold it again. The best that a linear map can do is
known: it is PCA. How much better are layers with ReLUs between them?

Expected: less than half of PCA's squared error, 0.011 against 0.027 for each pixel.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import mnistnn
from mnistnn import nn

SMALL = "--small" in sys.argv  # a quick and rougher run
CODE = 16  # numbers
BATCH = 128
LENGTH = 55_000 * (1 if SMALL else 5)  # images shown

rng = np.random.default_rng(0)
images = mnistnn.load_data("mnist").train.images.reshape(-1, 784) / np.float32(255)
train = images[:55_000]
held_out = nn.batch_last(images[55_000:])  # (pixels, images)

encoder = nn.Sequential([nn.dense(784, 256, rng, "he"), nn.ReLU(), nn.dense(256, CODE, rng)])
decoder = nn.Sequential([nn.dense(CODE, 256, rng, "he"), nn.ReLU(), nn.dense(256, 784, rng), nn.Sigmoid()])
network = nn.Sequential([encoder, decoder])
optimizer = nn.optimizer_for(network, nn.AdamW, lr=0.006)

for step, chosen in enumerate(nn.shuffled_batches(len(train), BATCH, LENGTH, rng)):
    x = nn.batch_last(train[chosen])
    y, backward = network.forward(x, rng)
    _, dy = nn.SquaredError().loss_and_grad(y, x)  # the target is x itself
    _, gradients = backward(dy / BATCH, need_dx=False)
    optimizer.step(gradients, lr_factor=min(step / 50, 1 - step * BATCH / LENGTH))  # up quickly, then slowly down

# PCA keeps the directions in which the images vary most.
mean = train.mean(axis=0)[:, None]
directions = np.linalg.eigh(np.cov(train, rowvar=False, dtype=np.float32)).eigenvectors[:, -CODE:]
rows = {
    "original": held_out,
    "PCA": mean + directions @ (directions.T @ (held_out - mean)),
    "autoencoder": network(held_out),
}
for name in "PCA", "autoencoder":
    print(f"{name} squared error: {np.mean((rows[name] - held_out) ** 2):.4f}")

figure, strips = plt.subplots(3, figsize=(10, 3.6), layout="constrained")
for axes, (name, columns) in zip(strips, rows.items(), strict=True):
    axes.imshow(np.hstack(columns.T[:12].reshape(-1, 28, 28)), cmap="gray_r", vmin=0, vmax=1)
    axes.set(ylabel=name, xticks=[], yticks=[])
figure.suptitle(f"Held-out digits, and what is left of them after {CODE} numbers")
figure.savefig("autoencoder.png")

# Your turn: take the codes of two digits from `encoder`, and give `decoder` the points between them.
