"""Neural networks for handwritten digits, in plain NumPy. See `docs/python.md`."""

# A lazy name is imported when it is first used, so `mnistnn --help` need not wait for NumPy.
from mnistnn.core.version import __version__
lazy import mnistnn.nn as nn
lazy from mnistnn.core.errors import MnistnnError
lazy from mnistnn.data.dataset import Dataset
lazy from mnistnn.data.sources import load_data
lazy from mnistnn.handwriting.reading import read_picture
lazy from mnistnn.model.model import Model, load_model
lazy from mnistnn.model.recipe import load_recipe
lazy from mnistnn.model.textbook import NeuralNetwork
lazy from mnistnn.scoring.evaluation import evaluate
lazy from mnistnn.training.classifier import Classifier
lazy from mnistnn.training.run import Training, train
lazy from mnistnn.views.plots import plot

__all__ = [
    "Classifier",
    "Dataset",
    "MnistnnError",
    "Model",
    "NeuralNetwork",
    "Training",
    "__version__",
    "evaluate",
    "load_data",
    "load_model",
    "load_recipe",
    "nn",
    "plot",
    "read_picture",
    "train",
]


def __dir__() -> list[str]:
    return __all__
