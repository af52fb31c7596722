"""From a gradient to a change of weights. Each optimizer looks after one array, in place."""

import math

import numpy as np

from mnistnn.nn.layers import Array


class Optimizer:
    def __init__(self, weight: Array, rate: float, momentum: float, decay: float = 0.0) -> None:
        self.weight, self.rate, self.momentum, self.decay = weight, rate, momentum, decay
        self.velocity = np.zeros_like(weight)

    def step(self, gradient: Array, pace: float = 1.0) -> None:
        """One update. `pace` is the share of the rate that the schedule allows at this moment."""
        rate = self.rate * pace
        # A running sum in which older gradients fade.
        self.velocity *= self.momentum
        self.velocity += gradient
        if self.decay:
            self.weight *= 1 - rate * self.decay
        self.weight -= self.change(gradient, rate)

    def change(self, gradient: Array, rate: float) -> Array:
        raise NotImplementedError


class SGD(Optimizer):
    """Straight downhill. With a momentum of 0 the velocity is the gradient itself."""

    def change(self, gradient: Array, rate: float) -> Array:
        return rate * self.velocity


class AdamW(Optimizer):
    """Divides each weight's step by the usual size of its gradient (Loshchilov and Hutter, 2019)."""

    EPSILON = 1e-8

    def __init__(self, weight: Array, rate: float, momentum: float, decay: float, beta2: float) -> None:
        super().__init__(weight, rate, momentum, decay)
        self.beta2 = beta2
        self.squares = np.zeros_like(weight)
        self.steps = 0

    def change(self, gradient: Array, rate: float) -> Array:
        self.steps += 1
        self.squares *= self.beta2
        self.squares += np.square(gradient)
        # These turn the two fading sums into a mean and a root mean square.
        to_mean = (1 - self.momentum) / (1 - self.momentum**self.steps)
        to_rms = math.sqrt((1 - self.beta2) / (1 - self.beta2**self.steps))
        change: Array = np.sqrt(self.squares)
        change += self.EPSILON / to_rms
        np.divide(self.velocity, change, out=change)
        change *= rate * to_mean / to_rms
        return change


class Muon(Optimizer):
    """Steps about equally far in every direction that the gradient matrix has (Jordan, 2024)."""

    def change(self, gradient: Array, rate: float) -> Array:
        ahead = self.momentum * self.velocity  # Nesterov: where the velocity is about to go
        ahead += gradient
        matrix = ahead.reshape(len(ahead), -1)
        outputs, inputs = matrix.shape
        if outputs <= inputs:
            return equalize(matrix, rate).reshape(ahead.shape)
        return equalize(matrix.T, rate * math.sqrt(outputs / inputs)).T.reshape(ahead.shape)


def equalize(wide: Array, size: float) -> Array:
    """Brings the singular values of a wide matrix close to `size`, by three Newton-Schulz steps.

    A step is X ← P X, with P = aI + bG + cG² and G = X Xᵀ. It turns G into P G P, so the steps can
    all be taken on these small square matrices, and X is touched only once, at the end.
    """
    a, b, c = 3.4445, -4.775, 2.0315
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
