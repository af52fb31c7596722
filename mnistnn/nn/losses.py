"""How wrong the outputs are, and which way to move them. Outputs are (classes, batch)."""

from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Array


@dataclass
class Loss:
    """Write `loss_and_grad`."""

    smoothing: float = 0.0  # the share of the target that is spread evenly over all classes

    def targets(self, outputs: Array, labels: Array) -> Array:
        """A column for each label: 1 for its class and 0 for the others. Targets that are columns already stay."""
        if labels.ndim > 1:
            return labels
        targets = np.full_like(outputs, self.smoothing / len(outputs))
        targets[labels, np.arange(len(labels))] += 1 - self.smoothing
        return targets

    def scores(self, outputs: Array) -> Array:
        """The outputs as this loss reads them: one score per class."""
        return softmax(outputs)

    def loss_and_grad(self, outputs: Array, labels: Array) -> tuple[Array, Array]:
        """Each sample's loss, (batch,), and its gradient at the outputs, (classes, batch)."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `loss_and_grad(self, outputs, labels)`.")

    def is_right(self, outputs: Array, labels: Array) -> Array:
        """(batch,): whether each sample's largest output is its label's."""
        right: Array = outputs.argmax(axis=0) == labels
        return right


class CrossEntropy(Loss):
    """Softmax and its loss as one, because together their gradient is just probability - target."""

    def loss_and_grad(self, outputs: Array, labels: Array) -> tuple[Array, Array]:
        log_probabilities = log_softmax(outputs)
        targets = self.targets(outputs, labels)
        return -(targets * log_probabilities).sum(axis=0), np.exp(log_probabilities) - targets


class SquaredError(Loss):
    def scores(self, outputs: Array) -> Array:
        return outputs

    def loss_and_grad(self, outputs: Array, labels: Array) -> tuple[Array, Array]:
        errors = outputs - self.targets(outputs, labels)
        return (errors * errors).reshape(-1, errors.shape[-1]).sum(axis=0) / 2, errors


def softmax(outputs: Array, axis: int = 0) -> Array:
    """Positive shares that add up to 1."""
    probabilities: Array = np.exp(outputs - outputs.max(axis, keepdims=True))  # as in `log_softmax`
    probabilities /= probabilities.sum(axis, keepdims=True)
    return probabilities


def log_softmax(outputs: Array, axis: int = 0) -> Array:
    shifted = outputs - outputs.max(axis, keepdims=True)  # changes nothing, but keeps exp from overflowing
    result: Array = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
    return result
