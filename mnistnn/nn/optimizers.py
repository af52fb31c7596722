"""From a gradient to a change of weights. Each optimizer looks after one array, in place."""

import math
from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Array


@dataclass(eq=False)
class Optimizer:
    """Write `update`. Make any arrays that it needs to remember in `__post_init__`."""

    weight: Array
    lr: float
    momentum: float = 0.0
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        self.velocity = np.zeros_like(self.weight)  # the gradients so far, the older ones faded by the momentum

    def step(self, gradient: Array, lr_factor: float = 1.0) -> None:
        """One update. `lr_factor` is the share of the learning rate that the schedule allows now."""
        lr = self.lr * lr_factor
        if self.weight_decay:
            self.weight *= 1 - lr * self.weight_decay
        self.weight -= self.update(gradient, lr)

    def update(self, gradient: Array, lr: float) -> Array:
        """What to subtract from the weights."""
        raise NotImplementedError(f"{type(self).__name__} needs a method `update(self, gradient, lr)`.")


class SGD(Optimizer):
    """Straight downhill. With a momentum of 0 the velocity is the gradient itself."""

    def update(self, gradient: Array, lr: float) -> Array:
        self.velocity *= self.momentum
        self.velocity += gradient
        return lr * self.velocity


@dataclass(eq=False)
class AdamW(Optimizer):
    """Divides each weight's step by the usual size of its gradient (Loshchilov and Hutter, 2019)."""

    momentum: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        self.m = np.zeros_like(self.weight)  # the gradients so far, the older ones faded by the momentum
        self.v = np.zeros_like(self.weight)  # their squares, faded by beta2
        self.t = np.zeros((), int)  # the steps so far; an array like the rest, so that it is shared and saved alike

    def update(self, gradient: Array, lr: float) -> Array:
        self.t += 1
        self.m *= self.momentum
        self.m += gradient
        self.v *= self.beta2
        self.v += gradient * gradient
        # The update is lr * mean / (root mean square + epsilon). Dividing the sums by their counts would give those
        # means, but it is quicker to move the counts to the two plain numbers.
        m_count = _faded_count(self.momentum, int(self.t))
        root_v_count = math.sqrt(_faded_count(self.beta2, int(self.t)))
        size = np.sqrt(self.v, out=np.empty_like(self.v))
        size += self.epsilon * root_v_count
        update: Array = np.divide(self.m, size, out=size)
        update *= lr * root_v_count / m_count
        return update


def _faded_count(fading: float, steps: int) -> float:
    """1 + fading + fading² + ...: how many gradients a faded sum holds."""
    return (1 - fading**steps) / (1 - fading)


@dataclass(eq=False)
class Muon(Optimizer):
    """Steps about equally far in every direction that the gradient matrix has (Jordan, 2024)."""

    momentum: float = 0.9

    def update(self, gradient: Array, lr: float) -> Array:
        self.velocity *= self.momentum
        self.velocity += gradient
        ahead = self.momentum * self.velocity + gradient  # Nesterov: where the velocity is about to go
        matrix = ahead.reshape(len(ahead), -1)
        outputs, inputs = matrix.shape
        if outputs <= inputs:
            return orthogonalize(matrix, lr).reshape(ahead.shape)
        return orthogonalize(matrix.T, lr * math.sqrt(outputs / inputs)).T.reshape(ahead.shape)


def orthogonalize(wide: Array, size: float) -> Array:
    """Brings the singular values of a wide matrix close to `size`, by three Newton-Schulz steps.

    A step is X ← P X, with P = aI + bG + cG² and G = X Xᵀ. It turns G into P G P, so the steps can
    all be taken on these small square matrices, and X is touched only once, at the end.
    """
    a = 3.4445
    b = -4.775
    c = 2.0315
    gram = wide @ wide.T
    norm = math.sqrt(gram.trace()) + 1e-12
    gram /= norm * norm
    steps: list[Array] = []
    for _ in range(3):
        if steps:
            gram = steps[-1] @ gram @ steps[-1]
        step = b * gram + c * (gram @ gram)
        step.flat[:: len(step) + 1] += a
        steps.append(step)
    result: Array = (steps[2] @ steps[1] @ steps[0] * (size / norm)) @ wide
    return result
