"""The views of `mnistnn visualize --show`, each as a Matplotlib figure."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from mnistnn.core.errors import MnistnnError, listing, suggestion
from mnistnn.core.wording import file_name
from mnistnn.model.model import Model, load_classifier
from mnistnn.scoring.evaluation import DataSource, as_dataset, open_source
from mnistnn.views.context import ViewContext
from mnistnn.views.figure import choose_fonts, plot_style
from mnistnn.views.pictures import COLOURS
from mnistnn.views.plots import activations, answers, dataset, inside, learning, pixels, weights

ModelSource = Model | str | Path

_OF_ONE_MODEL: dict[str, Callable[[ViewContext], Figure]] = {
    "marks": answers.marks,
    "mistakes": answers.mistakes,
    "confusion": answers.confusion,
    "votes": answers.votes,
    "weights": weights.weights,
    "filters": weights.filters,
    "activations": activations.activations,
    "backquery": pixels.backquery,
    "saliency": pixels.saliency,
    "adversarial": pixels.adversarial,
    "gradients": inside.gradients,
    "embedding": inside.embedding,
    "attention": inside.attention,
}
VIEWS = ("data", "curves", "robustness", *_OF_ONE_MODEL)


@plot_style()
def plot(
    view: str,
    model: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource] | None = None,
    data: DataSource | None = None,
    *,
    image: int | None = None,
    layer: str | None = None,
) -> Figure:
    """One view of a model or a weights file. `docs/views.md` lists the views.

    "curves" and "robustness" also compare several models: a list, or a dict that names them. "data" needs none.
    `data` replaces the model's own test images, `image` is the number of one of them, and `layer` is for "embedding".
    """
    if view not in VIEWS:
        named = f"There is no view `{view}`.{suggestion(view, VIEWS)}" if isinstance(view, str) else ""
        raise MnistnnError(f"{named or 'Name the view first, and then the model.'} The views: {listing(VIEWS)}.")
    contexts = [ViewContext(each, name, data, image, layer) for name, each in _named_models(model).items()]
    if contexts:
        figure = _of_models(view, contexts)
    elif view == "data" and data is not None:
        figure = dataset.classes(as_dataset(data))
    else:
        raise MnistnnError(f"`{view}` needs a model{' or data' * (view == 'data')}.")
    choose_fonts(figure)
    return figure


def _of_models(view: str, contexts: list[ViewContext]) -> Figure:
    if len(contexts) > len(COLOURS):
        raise MnistnnError(f"A plot compares up to {len(COLOURS)} models, not {len(contexts)}. Leave some out.")
    if view == "curves":
        return learning.curves({context.name: context.model for context in contexts})
    if view == "robustness":
        return learning.robustness(contexts)
    only, *others = contexts
    if others:
        raise MnistnnError(f"`{view}` shows one model, not {len(contexts)}. Only `curves` and `robustness` compare.")
    return dataset.classes(open_source(only.model, only.data)) if view == "data" else _OF_ONE_MODEL[view](only)


def _named_models(given: ModelSource | Sequence[ModelSource] | Mapping[str, ModelSource] | None) -> dict[str, Model]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        sources = [given] if isinstance(given, ModelSource) else given
        given = dict(zip(_names(sources), sources, strict=True))
    return {str(name): each if isinstance(each, Model) else load_classifier(each) for name, each in given.items()}


def _names(sources: Sequence[ModelSource]) -> list[str]:
    """Where short names are alike, files are told apart by their paths, and models by their order."""
    names = [each.metadata.recipe.name if isinstance(each, Model) else file_name(each) for each in sources]
    if len(set(names)) == len(names):
        return names
    return [f"{names[n]} ({n + 1})" if isinstance(each, Model) else str(each) for n, each in enumerate(sources)]
