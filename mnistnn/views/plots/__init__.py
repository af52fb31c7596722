"""The views of `mnistnn visualize --show`. Each makes a figure of a `ViewContext`."""

from collections.abc import Callable

from matplotlib.figure import Figure

from mnistnn.views.context import ViewContext
from mnistnn.views.plots import activations, answers, learning, pixels, weights

VIEWS: dict[str, Callable[[ViewContext], Figure]] = {
    "marks": answers.marks,
    "mistakes": answers.mistakes,
    "confusion": answers.confusion,
    "votes": answers.votes,
    "curves": learning.curves,
    "robustness": learning.robustness,
    "weights": weights.weights,
    "filters": weights.filters,
    "activations": activations.activations,
    "backquery": pixels.backquery,
    "saliency": pixels.saliency,
}
