"""Random models that between them use every layer and option, for testing the exports."""

import numpy as np

from mnistnn.images.stats import ImageStats
from mnistnn.model.metadata import Metadata
from mnistnn.model.model import Model
from mnistnn.model.recipe import load_recipe

ODD_RECIPES = {
    "padding and stride": {
        "layers": [
            {"type": "tanh"},
            {"type": "conv", "filters": 3, "kernel": [4, 3], "padding": "same", "stride": 2},
            {"type": "relu"},
            {"type": "conv", "filters": 2, "kernel": 2, "padding": [3, 1], "bias": False},
            {"type": "maxpool", "window": [3, 2]},
            {"type": "sigmoid"},
            {"type": "dropout"},
            {"type": "dense", "units": 1},
            {"type": "dense"},
        ],
        "input.offset": -0.3,
    },
    "votes under squared error": {
        "layers": [
            {"type": "conv", "fixed": [[[1, -1]], [[0.5, 2]], [[-1, 0]]]},
            {"type": "maxpool", "window": 4},
            {"type": "separate-maps"},
            {"type": "tanh"},
            {"type": "residual", "layers": [{"type": "dropout"}, {"type": "batchnorm"}]},
            {"type": "dense"},
        ],
        "loss.type": "squared-error",
    },
    "residual blocks": {
        "layers": [
            {"type": "conv", "filters": 2, "kernel": 3, "bias": False},
            {"type": "batchnorm"},
            {"type": "relu"},
            {
                "type": "residual",
                "layers": [
                    {"type": "tanh"},
                    {"type": "conv", "filters": 2, "kernel": 3, "padding": "same"},
                    {"type": "residual", "layers": [{"type": "batchnorm"}]},
                ],
            },
            {"type": "relu"},
            {"type": "avgpool", "window": [2, 3]},
            {"type": "avgpool", "window": "global"},
            {"type": "dense", "units": 4},
            {"type": "residual", "layers": [{"type": "dense", "units": 4}, {"type": "batchnorm"}]},
            {"type": "dense"},
        ],
    },
    "maps of one cell": {
        "layers": [{"type": "conv", "filters": 70, "kernel": [13, 10]}, {"type": "dense"}],
    },
}


def random_model(classes=("a", "b", "c"), shape=(13, 10), **settings):
    """Its data does not exist, and every array is random, the biases and each pixel's offset too."""
    recipe = load_recipe("dense", **settings)
    rng = np.random.default_rng(0)
    model = Model(Metadata(recipe=recipe, classes=tuple(classes), source="gone", image_stats=ImageStats(shape)), rng)
    for array in model.network.arrays.values():
        array += rng.normal(0, 0.1, array.shape)
    return model
