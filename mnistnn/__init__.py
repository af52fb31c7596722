"""Neural networks for handwritten digits, in plain NumPy. See `docs/python.md`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

if TYPE_CHECKING:
    from mnistnn.core.errors import MnistnnError as MnistnnError
    from mnistnn.data.dataset import Dataset as Dataset
    from mnistnn.data.sources import load_data as load_data
    from mnistnn.handwriting.reading import read_picture as read_picture
    from mnistnn.model.model import Model as Model
    from mnistnn.model.model import load_model as load_model
    from mnistnn.model.recipe import load_recipe as load_recipe
    from mnistnn.model.textbook import NeuralNetwork as NeuralNetwork
    from mnistnn.training.classifier import Classifier as Classifier
    from mnistnn.training.evaluation import evaluate as evaluate
    from mnistnn.training.run import Training as Training
    from mnistnn.training.run import train as train
    from mnistnn.views.plots import plot as plot

# Each name is imported when it is first used, so that `mnistnn --help` need not wait for NumPy.
_HOMES = {
    "Classifier": "training.classifier",
    "Dataset": "data.dataset",
    "MnistnnError": "core.errors",
    "Model": "model.model",
    "NeuralNetwork": "model.textbook",
    "Training": "training.run",
    "evaluate": "training.evaluation",
    "load_data": "data.sources",
    "load_model": "model.model",
    "load_recipe": "model.recipe",
    "plot": "views.plots",
    "read_picture": "handwriting.reading",
    "train": "training.run",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mnistnn' has no attribute {name!r}")
    return getattr(import_module(f"mnistnn.{_HOMES[name]}"), name)
