"""Asking a network backwards: which pixels speak for a class, and what image it takes a class to be."""

import numpy as np

from mnistnn.model.model import Model
from mnistnn.model.textbook import read_matrices
from mnistnn.nn.book import backquery
from mnistnn.nn.book import targets as book_targets
from mnistnn.nn.layers import Array, Sigmoid, Tanh, batch_last
from mnistnn.nn.sequential import Sequential

_STEPS = 60
_STEP = 0.15  # of full ink, at the pixel that moves most
_FADE = 0.97  # ink that does not earn its place fades by this at each step
_MOST_STEPS = 300  # towards another answer
_RIVALS = 3
_SHORTEST_STEP = 3  # lengths of a change, in pixel values
_LONGEST_STEP = 40


def saliency(model: Model, images: Array, labels: Array) -> Array:
    """(images, height, width): how much more ink at each pixel would favour that image's label.

    It is the gradient of the label's output minus the mean of all outputs. A last sigmoid or tanh is
    left out, since its slope vanishes just where the network is sure.
    """
    network = _without_last_squashing(model)
    size = model.size.micro_batch
    gradients = []
    for start in range(0, len(images), size):
        outputs, backward = network.forward(batch_last(images[start : start + size]))
        wanted = labels[start : start + size].repeat(model.size.votes)
        dy = np.full_like(outputs, -1 / len(outputs))
        dy[wanted, np.arange(len(wanted))] += 1
        gradients.append(backward(dy)[0][:, 0].transpose(2, 0, 1))
    return np.concatenate(gradients)


def smallest_flip(model: Model, image: Array) -> Array | None:
    """A nearby image of whole pixel values that gets another answer; None if none was found (after DeepFool).

    Close to an image the network is nearly linear. So for each rival class, the gap between the outputs and its
    gradient say how far away the border is. We step towards the nearest, and repeat until we are across.
    """
    network = _without_last_squashing(model)
    answer = int(model.positions(image[None])[0])
    moved = np.array(image, np.float32)
    for _ in range(_MOST_STEPS):
        outputs = network(batch_last(moved[None])).mean(axis=1)
        rivals = np.argsort(-outputs, kind="stable")[: 1 + _RIVALS]
        rivals = rivals[rivals != answer]
        own, *theirs = saliency(model, np.tile(moved, (1 + len(rivals), 1, 1)), np.array([answer, *rivals]))
        gradients = (np.array(theirs) - own) / model.size.votes
        gradients[((moved <= 0) & (gradients < 0)) | ((moved >= 255) & (gradients > 0))] = 0  # no room to move
        lengths = np.sqrt((gradients.astype(float) ** 2).sum(axis=(1, 2))).clip(1e-30)
        distances = (outputs[answer] - outputs[rivals]) / lengths
        nearest = distances.argmin()
        step = np.clip(distances[nearest], _SHORTEST_STEP, _LONGEST_STEP)
        moved = (moved + step * gradients[nearest] / lengths[nearest]).clip(0, 255).astype(np.float32)
        whole = np.rint(moved).astype(np.uint8)
        if model.positions(whole[None])[0] != answer:
            return np.asarray(whole)
    return None


def _without_last_squashing(model: Model) -> Sequential:
    layers = model.network.layers
    return Sequential(layers[:-1] if isinstance(layers[-1], Sigmoid | Tanh) else layers)


def book_backquery(model: Model, labels: Array) -> Array:
    """The textbook's backquery, for its own network: (labels, height, width) of inputs, 0.01 to 0.99."""
    targets = book_targets(labels, len(model.classes))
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
