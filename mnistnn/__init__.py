"""Neural networks for handwritten digits, in plain NumPy. See `docs/python.md`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from mnistnn.data.dataset import Dataset as Dataset
    from mnistnn.errors import MnistnnError as MnistnnError
    from mnistnn.evaluation import evaluate as evaluate
    from mnistnn.model import Model as Model
    from mnistnn.reading import read_picture as read_picture
    from mnistnn.recipe import load_recipe as load_recipe
    from mnistnn.sources import load_data as load_data
    from mnistnn.textbook import NeuralNetwork as NeuralNetwork
    from mnistnn.training import Training as Training
    from mnistnn.training import train as train
    from mnistnn.weights import load_model as load_model

# Each name is imported when it is first used, so that `mnistnn --help` need not wait for NumPy.
_HOMES = {
    "Dataset": "data.dataset",
    "MnistnnError": "errors",
    "Model": "model",
    "NeuralNetwork": "textbook",
    "Training": "training",
    "evaluate": "evaluation",
    "load_data": "sources",
    "load_model": "weights",
    "load_recipe": "recipe",
    "read_picture": "reading",
    "train": "training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mnistnn' has no attribute {name!r}")
    return getattr(import_module(f"mnistnn.{_HOMES[name]}"), name)
