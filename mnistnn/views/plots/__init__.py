"""The views of `mnistnn visualize --show`, each as a Matplotlib figure."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from mnistnn.core.errors import MnistnnError, listing, suggestion
from mnistnn.core.wording import file_name
from mnistnn.model.model import Model, load_model
from mnistnn.scoring.evaluation import DataSource, as_dataset, open_source
from mnistnn.views.context import ViewContext
from mnistnn.views.figure import choose_fonts, plot_style
from mnistnn.views.plots import activations, answers, dataset, learning, pixels, weights

ModelSource = Model | str | Path

_OF_ONE_MODEL: dict[str, Callable[[ViewContext], Figure]] = {
    "marks": answers.marks,
    "mistakes": answers.mistakes,
    "confusion": answers.confusion,
    "votes": answers.votes,
    "robustness": learning.robustness,
    "weights": weights.weights,
    "filters": weights.filters,
    "activations": activations.activations,
    "backquery": pixels.backquery,
    "saliency": pixels.saliency,
}
VIEWS = ("data", "curves", *_OF_ONE_MODEL)


@plot_style()
def plot(
    view: str,
    model: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource] | None = None,
    data: DataSource | None = None,
    *,
    image: int | None = None,
) -> Figure:
    """One view of a model or a weights file. `docs/views.md` lists the views.

    "curves" also compares several models: a list, or a dict that names them. "data" needs none.
    `data` replaces the model's own test images, and `image` is the number of one of them.
    """
    if view not in VIEWS:
        named = f"There is no view `{view}`.{suggestion(view, VIEWS)}" if isinstance(view, str) else ""
        raise MnistnnError(f"{named or 'Name the view first, and then the model.'} The views: {listing(VIEWS)}.")
    models = _named_models(model)
    if len(models) > 1 and view != "curves":
        raise MnistnnError(f"`{view}` shows one model, not {len(models)}. Only `curves` compares several.")
    if view == "data" and not models and data is not None:
        figure = dataset.classes(as_dataset(data))
    elif not models:
        raise MnistnnError(f"`{view}` needs a model{' or data' * (view == 'data')}.")
    elif view == "curves":
        figure = learning.curves(models)
    else:
        ((name, only),) = models.items()
        context = ViewContext(only, name, data, image)
        figure = dataset.classes(open_source(only, data)) if view == "data" else _OF_ONE_MODEL[view](context)
    choose_fonts(figure)
    return figure


def _named_models(given: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource] | None) -> dict[str, Model]:
    if given is None or isinstance(given, ModelSource):
        given = [] if given is None else [given]
    if not isinstance(given, Mapping):
        names = [each.metadata.recipe.name if isinstance(each, Model) else file_name(each) for each in given]
        if len(set(names)) < len(names):  # files are then told apart by their paths, and models by their order
            names = [f"{names[n]} ({n + 1})" if isinstance(each, Model) else str(each) for n, each in enumerate(given)]
        given = dict(zip(names, given, strict=True))
    return {str(name): each if isinstance(each, Model) else load_model(each) for name, each in given.items()}
