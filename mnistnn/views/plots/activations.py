"""One image on its way through every layer, from left to right."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mnistnn.model.model import Model
from mnistnn.nn.layers import Array
from mnistnn.views.context import ViewContext, percent
from mnistnn.views.inside import Activation, convolutions, layer_activations
from mnistnn.views.pictures import reach
from mnistnn.views.plots.parts import below, short_names, show_pixels, show_shares, show_signed, slide

_LANES = 8  # up to this many maps are followed one by one
_COLUMNS = 9


def activations(context: ViewContext) -> Figure:
    model, (number, image, true) = context.model, context.chosen()
    layers, shares = layer_activations(model, image), model.probabilities(image)[0]
    if model.size.votes > 1:
        shares = model.scores(image)[0]  # the plain mean, so that a reader can check it against the votes
    names = short_names(model.classes, 16)
    verdict = f"{names[shares.argmax()]} ({percent(shares.max())})"
    lanes = len(layers[0].values) if len(convolutions(model)) == 1 and len(layers) <= 5 else 0
    followed = 1 < lanes <= _LANES and layers[0].values.ndim == 3
    rows = -(-(len(layers) + 2) // _COLUMNS)
    figure = slide(
        context,
        f"Through every layer: {names[true]}, read as {verdict}",
        f"image #{number} of {context.eval_set}. Red is positive and blue negative, on each layer's own scale.",
        max(7.2, 1.8 + 1.1 * lanes) if followed else 1.2 + 5.4 * rows,
    )
    start, end = _in_lanes(figure, model, image, layers) if followed else _in_columns(figure, layers, rows)
    show_pixels(start, image)
    start.set_title("image\n{}×{}".format(*image.shape), size=11)
    show_shares(end, shares, model.classes)
    end.set_box_aspect(0.3 * min(len(shares), 10))
    end.set_title("mean of the votes" if model.size.votes > 1 else "probabilities", size=11)
    return figure


def _in_columns(figure: Figure, layers: list[Activation], rows: int) -> tuple[Axes, Axes]:
    """A column for each layer. Returns the places of the image and of the answer."""
    count = len(layers) + 2
    columns = -(-count // rows)
    widths = [1.0, *(1.3 if activation.values.size > 20 else 0.7 for activation in layers), 1.1] if rows == 1 else None
    grid = figure.add_gridspec(rows, columns, width_ratios=widths)
    start, *middle, end = (figure.add_subplot(grid[index]) for index in range(count))
    for axes, activation in zip(middle, layers, strict=True):
        _show_stage(axes, activation, min(1.0, 2.6 / columns))
    return start, end


def _in_lanes(figure: Figure, model: Model, image: Array, layers: list[Activation]) -> tuple[Axes, Axes]:
    """A row for each filter, for as long as its map stays apart from the others."""
    kernels, voting = convolutions(model)[0][1].weight[:, 0], model.size.votes > 1
    steps = [Activation("filters", "{}×{}".format(*kernels.shape[1:]), kernels), *layers[: -1 if voting else None]]
    widths = [1.0, *(1.0 if activation.values.ndim > 1 else 0.7 for activation in steps), *[1.0] * voting, 1.1]
    grid = figure.add_gridspec(len(kernels), len(widths), width_ratios=widths)
    for column, activation in enumerate(steps, 1):
        if activation.values.ndim == 1:
            _show_stage(figure.add_subplot(grid[:, column]), activation, 0.4)
            continue
        for lane, values in enumerate(activation.values):
            axes = figure.add_subplot(grid[lane, column])
            cells = values if values.ndim == 2 else activation._replace(values=values).sheet(9).values
            show_signed(axes, cells, 1.2 * reach(activation.values), 9 * (max(cells.shape) <= 3))
            if lane == 0:
                axes.set_title(f"{activation.name}\n{activation.kind}", size=11)
    if voting:
        for lane, vote in enumerate(model.votes(image)[0]):
            axes = figure.add_subplot(grid[lane, -2])
            show_shares(axes, vote, model.classes, 3)
            axes.set_box_aspect(0.6)
            if lane == 0:
                axes.set_title(f"{layers[-1].name}\neach map's vote", size=11)
    return figure.add_subplot(grid[:, 0]), figure.add_subplot(grid[:, -1])


def _show_stage(axes: Axes, activation: Activation, aspect: float) -> None:
    few = activation.values.ndim == 1 and activation.values.size <= 20
    sheet = activation.sheet(0.01 if few else aspect)
    show_signed(axes, sheet.values, digits=10 * few)
    if few:
        axes.set_aspect(0.6 if activation.values.size <= 12 else 0.35)
    axes.set_title(f"{activation.name}\n" + activation.kind.replace(", ", ",\n").replace(" max", "\nmax"), size=11)
    below(axes, sheet.caption.replace(" (", "\n("), size=9)
