"""The sheets that Training reads: the images, and for fixed filters their pooled maps."""

import numpy as np

from mnistnn.export.workbook.cells import SQUARE, WIDE, Block, Workbook, around, check_formula, tiles
from mnistnn.export.workbook.network_sheets import lay_out
from mnistnn.export.workbook.replay import Replay
from mnistnn.export.workbook.samples import shade_ink


def image_blocks(run: Replay) -> list[Block]:
    count, height, width = run.images.shape
    return tiles(Block("Images", 4, 1, height, width), count, across=1)


def places_block(run: Replay) -> Block:
    """Numbers the cells of a pooling window, for the formulas that find its largest."""
    image = image_blocks(run)[0]
    return image.part(0, image.width + 2, *run.window)


def maps_block(run: Replay) -> Block:
    """A row for each sample: its class, then its unscaled values."""
    return Block("Maps", 4, 3, len(run.labels), 1 + run.record["x"].shape[1])


def add_images_sheet(book: Workbook, run: Replay) -> None:
    images = image_blocks(run)
    places = places_block(run)
    book.add_sheet("Images", "The training images. Type over a pixel, and the training changes.")
    book.size_cells(places, SQUARE)
    labels = dict(zip(run.image_of, run.labels, strict=True))
    for index, (block, image) in enumerate(zip(images, run.images, strict=True)):
        book.text(block.part(-1, 0), f"image {index + 1} ({run.model.classes[labels[index]]})", "caption")
        book.fill(block, image, "pixel")
    shade_ink(book, around(images))
    if run.learns_filters:
        book.text(places.part(-1, 0), "the places of a pooling window", "caption")
        book.fill(places, np.arange(places.height * places.width).reshape(places.width, -1).T, "label")


def add_maps_sheet(book: Workbook, run: Replay) -> None:
    maps = maps_block(run)
    images = image_blocks(run)
    _, conv, pool, *_ = lay_out(run.model)
    count = maps.height
    size = maps.width - 1
    book.add_sheet("Maps", f"The training samples: each image through each filter of {conv.biases.sheet}, then pooled.")
    book.size_cells(maps, WIDE)
    for column, label in enumerate(
        ["sample", "image", "filter", "class", *(f"value {i + 1}" for i in range(size))], -3
    ):
        book.text(maps.part(-1, column), label, "label")
    numbers = np.column_stack([np.arange(count), run.image_of, run.filter_of, run.labels])
    book.fill(maps.part(0, -3, count, 4), numbers + 1, "label")

    formulas = [
        _pooled(images[image], conv.units[kernel][0], run.window, run.filters.stride, *place)
        for image, kernel in zip(run.image_of, run.filter_of, strict=True)
        for place in np.ndindex(pool.values.shape[1:])
    ]
    check_formula(max(formulas, key=len), "--training", "Use smaller filters.")
    book.fill(maps.part(0, 1, count, size), run.samples, "plain", formulas)
    book.shade(maps.part(0, 1, count, size))


def _pooled(image: Block, kernel: Block, window: tuple[int, int], stride: int, row: int, column: int) -> str:
    """An array formula: the largest, over one pooling window, of each weight times the image under it."""
    height, width = window
    size = (height - 1) * stride + 1, (width - 1) * stride + 1
    first = image.part(row * height * stride, column * width * stride, *size)
    places = np.ndindex(kernel.height, kernel.width)
    answers = "+".join(f"{kernel.part(a, b)}*{first.part(a, b, *size)}" for a, b in places)
    if stride > 1:  # leaves out the places that the filter steps over
        offsets = f"MOD(ROW({first})-{first.top + 1},{stride})+MOD(COLUMN({first})-{first.left + 1},{stride})"
        answers = f"IF({offsets}=0,{answers})"
    return f"{{=MAX({answers})}}"
