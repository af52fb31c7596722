"""What goes on between the input and the answer: the sizes of the signals, where the classes lie, and attention."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from mnistnn.core.errors import MnistnnError, listing, suggestion
from mnistnn.model.model import Model
from mnistnn.model.signals import measure_signals
from mnistnn.nn.attention import Attention
from mnistnn.nn.layers import Array, batch_last
from mnistnn.nn.tokens import Patches
from mnistnn.views.context import ViewContext
from mnistnn.views.labels import short_names
from mnistnn.views.pictures import BLUE, COLOURS, INK, MUTED
from mnistnn.views.plots.common import AMOUNT, WIDTH, show_pixels, titled_figure

_SIGNAL_IMAGES = 256
_MOST_NAMED_LAYERS = 24
_EMBEDDED_IMAGES = 2000
_EMBEDDED_VALUES = 20_000_000  # in all; large layers get fewer images
_MOST_NAMED_CLASSES = 30
_MOST_HEADS = 8
_MOST_ATTENTION_LAYERS = 8


def gradients(context: ViewContext) -> Figure:
    model = context.model
    some = context.eval_set.split.subsample(min(_SIGNAL_IMAGES, 4 * model.size.micro_batch))
    before = "before training" if model.metadata.seed is not None else "fresh weights"
    figure = titled_figure(
        context.name,
        "How large the signals are, layer by layer",
        f"on {len(some):,} of {context.scored_on}. Level lines are healthy. "
        "Gradients that fall steeply towards the input have vanished: those layers hardly learn.",
        6.2,
    )
    forwards, backwards = figure.subplots(1, 2)
    for weights, label, colour, style in (
        (model.untrained(), before, MUTED, "o--"),
        (model, "after training", BLUE, "o-"),
    ):
        names, activations, lengths = zip(*measure_signals(weights, some.images, some.positions), strict=True)
        forwards.plot(activations, style, color=colour, label=label)
        backwards.plot(lengths, style, color=colour)
    _by_layer(forwards, "Forwards: how much each layer's outputs vary", names)
    _by_layer(backwards, "Backwards: the length of each layer's gradient", names)
    forwards.legend()
    return figure


def _by_layer(axes: Axes, title: str, names: tuple[str, ...]) -> None:
    """On a logarithmic scale of at least two decades, so that a level line looks level."""
    sizes = np.concatenate([np.asarray(line.get_ydata(), float) for line in axes.lines])
    shown = sizes[(sizes > 0) & np.isfinite(sizes)]
    if len(shown) < len(sizes):
        axes.set_xlabel("Sizes that are exactly zero cannot be drawn on this scale.")
    low, high = np.log10([shown.min(), shown.max()]) if len(shown) else (0, 0)
    margin = max(0.3, 1 - (high - low) / 2)
    axes.set_ylim(10 ** (low - margin), 10 ** (high + margin))
    axes.set_yscale("log", nonpositive="mask")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())
    step = 1 + len(names) // _MOST_NAMED_LAYERS
    axes.set_xticks(range(0, len(names), step), names[::step], rotation=0 if len(names) <= 5 else 90)
    axes.set_title(title, loc="left", size=14)
    axes.grid(axis="y")


def embedding(context: ViewContext) -> Figure:
    """The pixels beside one layer's outputs, by default those that the last layer reads."""
    model = context.model
    sizes = {name: values.size for name, values in model.activations(context.eval_set.split.images[0]).items()}
    layer = context.layer or list(sizes)[-2 if len(sizes) > 2 else -1]
    if layer not in sizes:
        raise MnistnnError(
            f"{context.name} has no layer {layer}.{suggestion(layer, sizes)} It has: {listing(sizes, 40)}."
        )
    count = min(_EMBEDDED_IMAGES, max(2, _EMBEDDED_VALUES // max(sizes[layer], sizes["input"])))
    some = context.eval_set.split.subsample(count)
    figure = titled_figure(
        context.name,
        "Where the classes lie",
        f"a dot for each of {len(some):,} of {context.scored_on}, seen along the two directions in which they vary "
        "most (PCA). Classes that overlap here may still lie apart in other directions.",
    )
    panels = {
        "The pixels": some.images.reshape(len(some), -1),
        f"After {layer}": _outputs_of(model, layer, some.images),
    }
    for axes, (title, vectors) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        points, share = principal_plane(vectors)
        _scatter_by_class(axes, points, some.positions, short_names(some.classes, 12))
        axes.set_title(
            f"{title}: {vectors.shape[1]:,} numbers, {share:.0%} of their variance shown", loc="left", size=13
        )
    return figure


def _outputs_of(model: Model, name: str, images: Array) -> Array:
    """(images, values)."""
    rows = []
    for start in range(0, len(images), model.size.micro_batch):
        some = np.asarray(images[start : start + model.size.micro_batch])
        *_, y = (y for layer, y in model.network.trace(batch_last(some)) if layer.name == name)
        rows.append(np.moveaxis(y, -1, 0).reshape(len(some), -1))
    return np.concatenate(rows)


def principal_plane(vectors: Array) -> tuple[Array, float]:
    """Each row's place along the two directions of greatest variance, and their share of all the variance."""
    centred = vectors - vectors.mean(axis=0, dtype=np.float32)
    # Repeated multiplying turns any few directions into those of the greatest variance.
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], 12), np.float32)
    for _ in range(10):
        basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
    places, sizes, _ = np.linalg.svd(centred @ basis, full_matrices=False)
    points = np.zeros((len(vectors), 2))
    points[:, : len(sizes)] = (places * sizes)[:, :2]
    return points, float((points**2).sum() / max(np.square(centred, dtype=float).sum(), 1e-30))


def _scatter_by_class(axes: Axes, points: Array, labels: Array, names: list[str]) -> None:
    colours = np.take(COLOURS, labels, mode="wrap")
    axes.scatter(points[:, 0], points[:, 1], s=9, c=colours, alpha=0.55, linewidths=0)
    for label in np.unique(labels)[:_MOST_NAMED_CLASSES]:
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": COLOURS[label % len(COLOURS)]}
        x, y = np.median(points[labels == label], axis=0)
        axes.text(x, y, names[label], bbox=box, ha="center", va="center", weight="bold")
    axes.set(xticks=[], yticks=[], frame_on=False)


def attention(context: ViewContext) -> Figure:
    model = context.model
    if not any(isinstance(layer, Attention) for layer in model.network.walk()):
        raise MnistnnError(f"{context.name} has no attention. The recipe `vit` has. Try --show saliency.")
    number, image, true = context.selected_image()
    maps = dict(list(attention_maps(model, image).items())[:_MOST_ATTENTION_LAYERS])
    heads = min(max(map(len, maps.values())), _MOST_HEADS)
    figure = titled_figure(
        context.name,
        f"Where each head looks, in a {short_names(model.classes, 16)[true]}",
        f"image {context.named(number)} of {context.scored_on}. The darker a patch, the more all the patches together "
        "take from it. The figure is the largest such share.",
        1.1 + len(maps) * (0.4 + min(WIDTH / (heads + 1), 2.6)),
    )
    grid = figure.subplots(len(maps), heads + 1, squeeze=False)
    for axes in grid.flat:
        axes.set_axis_off()
    show_pixels(grid[0, 0], image)
    height, width = image.shape
    for row, (name, layer_maps) in zip(grid, maps.items(), strict=True):
        for head, (axes, shares) in enumerate(zip(row[1:], layer_maps, strict=False), 1):
            axes.imshow(
                shares, cmap=AMOUNT, vmin=0, vmax=1.3 * layer_maps.max(), extent=(-0.5, width - 0.5, height - 0.5, -0.5)
            )
            if min(image.shape) > 1 and image.min() < 127.5 < image.max():
                axes.contour(image, levels=[127.5], colors=INK, linewidths=1.2)
            axes.set_title(f"{name}, head {head}: {shares.max():.0%}", size=min(12, 70 / (heads + 1)))
    return figure


def attention_maps(model: Model, image: Array) -> dict[str, Array]:
    """For each attention layer, (heads, rows, columns): the mean weight that the queries give to each patch."""
    maps = {}
    grid = (1, -1)
    x = batch_last(np.asarray(image)[None])
    for layer, y in model.network.trace(x):
        if isinstance(layer, Patches):
            grid = layer.grid(x.shape[0], x.shape[2])
        if isinstance(layer, Attention):
            maps[layer.name] = layer.weights(x)[0].mean(axis=-1).reshape(layer.heads, *grid)
        x = y
    return maps
