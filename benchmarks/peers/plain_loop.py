"""The book's rule as the book writes it: one image at a time, in float64."""

import json
import time

import numpy as np

import mnistnn


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


data = mnistnn.load_data("mnist")
rng = np.random.default_rng(0)
W, V = rng.normal(0, 784**-0.5, (200, 785)), rng.normal(0, 200**-0.5, (10, 201))
images, targets = data.train.images.reshape(-1, 784) / 255 * 0.99 + 0.01, np.eye(10) * 0.98 + 0.01

began = time.perf_counter()
for _ in range(5):
    for image, label in zip(images, data.train.labels, strict=True):
        x = np.append(image, 1)
        h = np.append(sigmoid(np.dot(W, x)), 1)
        y = sigmoid(np.dot(V, h))
        e = targets[label] - y
        b = np.dot(V.T, e)
        V += np.dot((0.1 * e * y * (1 - y))[:, None], h[None])
        W += np.dot((0.1 * b * h * (1 - h))[:-1, None], x[None])
seconds = time.perf_counter() - began

hidden = sigmoid((data.test.images.reshape(-1, 784) / 255 * 0.99 + 0.01) @ W[:, :-1].T + W[:, -1])
answers = (hidden @ V[:, :-1].T + V[:, -1]).argmax(axis=1)
print(json.dumps({"seconds": seconds, "performance": (answers == data.test.labels).mean()}))
