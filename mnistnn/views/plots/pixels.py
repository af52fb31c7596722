"""The network asked backwards, with its answers as images."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mnistnn.nn.layers import Array
from mnistnn.views import backwards
from mnistnn.views.context import MOST_CLASSES, ViewContext
from mnistnn.views.labels import end_of, format_confidence, short_names
from mnistnn.views.pictures import INK
from mnistnn.views.plots.common import WIDTH, caption_below, gallery, show_pixels, show_signed, titled_figure

_COLUMNS = 10


def backquery(context: ViewContext) -> Figure:
    model = context.model
    labels = np.arange(min(len(model.classes), MOST_CLASSES))
    book = model.metadata.recipe.optimizer.type == "book"
    method = (
        "each target sent backwards through the weights, as in the book. Red asks for ink and blue for none."
        if book
        else "a grey blur, changed step by step to raise that class's output (gradient ascent)."
    )
    if len(labels) < len(model.classes):
        method += f" Shown: the first {len(labels)} of {len(model.classes):,} classes."
    columns = len(labels) if len(labels) <= 5 else math.ceil(math.sqrt(2.5 * len(labels)))
    height = 1.1 + -(-len(labels) // columns) * (0.6 + min(0.9 * WIDTH / columns, 3.5))
    figure = titled_figure(context.name, "The network's idea of each class", method, height)
    names = short_names(model.classes, 13)
    images = (backwards.book_backquery if book else backwards.activation_maximization)(model, labels)
    for axes, image, name in zip(gallery(figure, len(labels), columns), images, names, strict=False):
        if book:
            show_signed(axes, image - np.median(image))
        else:
            show_pixels(axes, image)
        axes.set_title(name, size=min(16, 1250 / columns / max(map(len, names))), pad=4)
    return figure


def saliency(context: ViewContext) -> Figure:
    """With a chosen image, for its likeliest classes. Without, for the first image of each class."""
    model = context.model
    split = context.eval_set.split
    if context.image is None:
        numbers = np.unique(split.positions, return_index=True)[1][:_COLUMNS]
        confidences = model.calibrated(split.images[numbers])
        labels = confidences.argmax(axis=1)
    else:
        number, image, _ = context.selected_image()
        labels = np.argsort(-model.calibrated(image[None])[0], kind="stable")[:5]
        numbers = np.full(len(labels), number)
        confidences = model.calibrated(split.images[numbers])
    images = split.images[numbers]
    figure = titled_figure(
        context.name,
        "Which pixels matter",
        f"more ink on red speaks for the class named, and on blue against it. From {context.scored_on}.",
        2.4 + 2 * min(WIDTH / len(images), 2.5),
    )
    columns = figure.subplots(2, len(images), squeeze=False).T
    gradients = backwards.saliency(model, images, labels)
    names = short_names(model.classes, 13)
    size = min(14, 1150 / len(images) / max(map(len, names)))
    for index, (upper, lower) in enumerate(columns):
        number = int(numbers[index])
        label = labels[index]
        image = images[index]
        show_pixels(upper, image)
        upper.set_title(f"#{number}\n{names[split.positions[number]]}", size=size)
        caption_below(upper, end_of(context.place(number), 18), size=7.5)
        show_signed(lower, gradients[index])
        lower.set_title(f"{names[label]}\n{format_confidence(confidences[index, label])}", size=size)
        if min(image.shape) > 1 and image.min() < 127.5 < image.max():
            lower.contour(image, levels=[127.5], colors=INK, linewidths=0.9)
    return figure


def adversarial(context: ViewContext) -> Figure:
    """For the chosen image, or else for the first of each class."""
    model = context.model
    split = context.eval_set.split
    numbers = np.unique(split.positions, return_index=True)[1][:_COLUMNS].tolist()
    if context.image is not None:
        numbers = [context.selected_image()[0]]
    figure = titled_figure(
        context.name,
        "A small change that flips the answer",
        "each image, the smallest change found (red adds ink and blue takes it away, much magnified), and the result. "
        f"Pixels run from 0 to 255. From {context.scored_on}.",
        2.7 + 3 * min(WIDTH / len(numbers), 2),
    )
    names = short_names(model.classes, 9)
    size = min(13, 105 / len(numbers))

    def show_with_answer(axes: Axes, image: Array, above: str = "") -> None:
        probabilities = model.calibrated(image[None])[0]
        show_pixels(axes, image)
        axes.set_title(f"{above}{names[probabilities.argmax()]} ({format_confidence(probabilities.max())})", size=size)

    for number, (before, change, after) in zip(numbers, figure.subplots(3, len(numbers), squeeze=False).T, strict=True):
        image = split.images[number]
        show_with_answer(before, image, f"#{number}\n")
        flipped = backwards.smallest_flip(model, image)
        if flipped is None:
            change.set_title("none found", size=size)
            change.set_axis_off()
            after.set_axis_off()
            continue
        difference = flipped.astype(float) - image
        show_signed(change, difference)
        change.set_title(f"mean {np.abs(difference).mean():.1f}\nmost {np.abs(difference).max():.0f}", size=size)
        show_with_answer(after, flipped)
    return figure
