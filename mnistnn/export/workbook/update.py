"""The numbers that the sheet One step shows."""

import numpy as np

from mnistnn.nn.book import targets as book_targets
from mnistnn.nn.layers import Array, sigmoid
from mnistnn.nn.losses import softmax


class Update:
    """Every number of one update: by the book's rule, or by back-propagation from softmax and cross-entropy."""

    def __init__(self, x: Array, W: Array, V: Array, label: int, rate: float, *, book_rule: bool) -> None:
        """W and V hold the biases as their last columns, so x and h end in a constant 1."""
        self.W = W
        self.V = V
        self.label = label
        self.rate = rate
        self.book_rule = book_rule
        self.x = np.append(x, 1.0)
        self.u = W @ self.x
        self.h = np.append(sigmoid(self.u), 1.0)
        self.slope = (self.h * (1 - self.h))[:-1]
        self.z = V @ self.h
        if book_rule:
            self.t = book_targets(np.array([label]), len(V))[0]
            self.y, self.loss = self.answer(self.z)
            self.e = self.t - self.y
            self.dz = -self.e * self.y * (1 - self.y)
        else:
            self.t = np.eye(len(V))[label]
            self.y, self.loss = self.answer(self.z)
            self.e = self.dz = self.y - self.t
        self.passed_back = self.e @ V[:, :-1]
        self.du = (-1 if book_rule else 1) * self.passed_back * self.slope

        # The same input once more, with the new weights.
        self.new_h = np.append(sigmoid((W - rate * np.outer(self.du, self.x)) @ self.x), 1.0)
        self.new_V = V - rate * np.outer(self.dz, self.h)
        self.new_z = self.new_V @ self.new_h

    def answer(self, z: Array) -> tuple[Array, float]:
        """The outputs y for these sums, and their loss."""
        if self.book_rule:
            y = sigmoid(z)
            return y, float((self.t - y) @ (self.t - y) / 2)
        y = softmax(z)
        return y, float(-np.log(max(y[self.label], 1e-300)))
