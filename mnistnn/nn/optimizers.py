"""From a gradient to a change of weights. Each optimizer looks after one array, in place."""

import math
from dataclasses import dataclass

import numpy as np

from mnistnn.nn.layers import Array


@dataclass(eq=False)
class Optimizer:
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
        raise NotImplementedError


class SGD(Optimizer):
    """Straight downhill. With a momentum of 0 the velocity is the gradient itself."""

    def update(self, gradient: Array, lr: float) -> Array:
        self.velocity *= self.momentum
        self.velocity += gradient
        return lr * self.velocity


@dataclass(eq=False)
class AdamW(Optimizer):
    """Divides each weight's step by the usual size of its gradient (Loshchilov and Hutter, 2019)."""

    beta2: float = 0.999
    epsilon: float = 1e-8

    def __post_init__(self) -> None:
        self.m = np.zeros_like(self.weight)  # a moving average of the gradient
        self.v = np.zeros_like(self.weight)  # and of its square
        self.t = 0

    def update(self, gradient: Array, lr: float) -> Array:
        beta1 = self.momentum
        beta2 = self.beta2
        self.t += 1
        self.m *= beta1
        self.m += (1 - beta1) * gradient
        self.v *= beta2
        self.v += (1 - beta2) * gradient**2
        # Both averages start at 0, so early on they are too small. As the paper suggests, the rate makes up for that.
        m_share = 1 - beta1**self.t
        root_v_share = math.sqrt(1 - beta2**self.t)
        update: Array = self.m / (np.sqrt(self.v) + self.epsilon * root_v_share)
        update *= lr * root_v_share / m_share
        return update


class Muon(Optimizer):
    """Steps about equally far in every direction that the gradient matrix has (Jordan, 2024)."""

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
