"""Asking a network backwards: which pixels speak for a class, and what image it takes a class to be."""

import numpy as np

from mnistnn.model.model import Model
from mnistnn.model.textbook import read_matrices
from mnistnn.nn.book import backquery
from mnistnn.nn.layers import Array, Sigmoid, Tanh, batch_last
from mnistnn.nn.sequential import Sequential

_STEPS = 60
_STEP = 0.15  # of full ink, at the pixel that moves most
_FADE = 0.97  # ink that does not earn its place fades by this at each step


def saliency(model: Model, images: Array, labels: Array) -> Array:
    """(images, height, width): how much more ink at each pixel would favour that image's label.

    It is the gradient of the label's output minus the mean of all outputs. A last sigmoid or tanh is
    left out, since its slope vanishes just where the network is sure.
    """
    layers = model.network.layers
    network = Sequential(layers[:-1] if isinstance(layers[-1], Sigmoid | Tanh) else layers)
    size = model.size.micro_batch
    gradients = []
    for start in range(0, len(images), size):
        outputs, backward = network.forward(batch_last(images[start : start + size]))
        wanted = labels[start : start + size].repeat(model.size.votes)
        dy = np.full_like(outputs, -1 / len(outputs))
        dy[wanted, np.arange(len(wanted))] += 1
        gradients.append(backward(dy)[0][:, 0].transpose(2, 0, 1))
    return np.concatenate(gradients)


def book_backquery(model: Model, labels: Array) -> Array:
    """The textbook's backquery, for its own network: (labels, height, width) of inputs, 0.01 to 0.99."""
    targets = np.where(labels[:, None] == np.arange(len(model.classes)), 0.99, 0.01)
    return backquery(*read_matrices(model.network), targets).reshape(-1, *model.metadata.image_stats.shape)


def activation_maximization(model: Model, labels: Array) -> Array:
    """Backquery for any network, by gradient ascent on the pixels: (labels, height, width), 0 to 255.

    Left to itself, the ascent finds speckle. So each step is blurred, counts for less towards the
    edges, and is measured on a noisy copy that is moved by up to a pixel.
    """
    rng = np.random.default_rng(0)
    height, width = model.metadata.image_stats.shape
    middle = np.outer(np.hanning(height + 2)[1:-1], np.hanning(width + 2)[1:-1]).astype(np.float32)
    ink = np.tile(0.3 * middle, (len(labels), 1, 1))
    for _ in range(_STEPS):
        down, right = rng.integers(-1, 2, 2).tolist()
        noisy = (ink + 0.5 * middle * rng.standard_normal(ink.shape, np.float32)).clip(0, 1)
        gradient = saliency(model, 255 * np.roll(noisy, (down, right), (1, 2)), labels)
        step = _blur(np.roll(gradient, (-down, -right), (1, 2))) * np.sqrt(middle)
        step /= np.abs(step).max(axis=(1, 2), keepdims=True).clip(1e-30)
        ink = (_FADE * ink + _STEP * step).clip(0, 1)
    return 255 * ink


def _blur(images: Array) -> Array:
    framed = np.pad(images, ((0, 0), (1, 1), (1, 1)))
    rows = framed[:, :-2] + 2 * framed[:, 1:-1] + framed[:, 2:]
    blurred: Array = rows[:, :, :-2] + 2 * rows[:, :, 1:-1] + rows[:, :, 2:]
    return blurred
