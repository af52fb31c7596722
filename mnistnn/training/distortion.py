"""Data augmentation: the network learns from a freshly distorted copy of each batch."""

from dataclasses import dataclass

import numpy as np

from mnistnn.data.augmentation import augment
from mnistnn.model.recipe import Augment
from mnistnn.nn.layers import Layer
from mnistnn.nn.losses import Loss
from mnistnn.training.loop import Batch, GradientFn, Step


@dataclass
class Augmented:
    gradient_fn: GradientFn
    settings: Augment

    def __call__(self, network: Layer, loss: Loss, batch: Batch, rng: np.random.Generator) -> Step:
        distorted = batch._replace(inputs=augment(batch.inputs, self.settings, rng))
        return self.gradient_fn(network, loss, distorted, rng)
