"""From a recipe and data to a trained model.

`plan` picks the images and builds the model, `run` keeps the record, and `backprop` or `book_rule`
changes the weights.
"""

from mnistnn.training.run import Progress, Training, train

__all__ = ["Progress", "Training", "train"]
