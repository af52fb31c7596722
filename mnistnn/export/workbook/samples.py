"""The images that a workbook offers, and the Pixels sheet on which the reader picks and changes one."""

from typing import NamedTuple

import numpy as np

from mnistnn.core.errors import MnistnnError, warn
from mnistnn.export.workbook.cells import SQUARE, Block, Workbook, around, tiles
from mnistnn.model.model import Model
from mnistnn.nn.layers import Array
from mnistnn.scoring.evaluation import DataSource, select_eval_set

_PLAIN = 20
_MISREAD = 4
_SEARCHED = 500
_CELLS = 20_000
_PICKED_NUMBER = Block("Samples", 3, 0)
PICKED_CLASS = f"INDEX(SampleClasses,{_PICKED_NUMBER.fixed})"


class Samples(NamedTuple):
    images: Array  # (count, height, width)
    names: list[str]
    classes: list[str]
    origin: str

    def starting_with(self, index: int) -> Samples:
        order = [index, *(other for other in range(len(self.names)) if other != index)]
        return Samples(
            self.images[order], [self.names[i] for i in order], [self.classes[i] for i in order], self.origin
        )


def choose_samples(model: Model, data: DataSource | None) -> Samples:
    """A few images of each class, a few that the model misreads, and a blank one to draw on."""
    blank = np.zeros((1, *model.metadata.image_stats.shape), np.uint8)
    try:
        eval_set = select_eval_set([model], data, seen_too=True, quiet=True)
    except MnistnnError as error:
        if data:
            raise
        warn(f"The workbook's only sample is a plain stroke. {error}")
        stroke = blank.copy()
        height, width = blank.shape[1:]
        stroke[:, height // 5 : height - height // 5, max(0, width // 2 - 1) : width // 2 + 1] = 255
        return Samples(np.concatenate([stroke, blank]), ["a stroke", "blank"], [model.classes[0]] * 2, "no data set")

    split = eval_set.split
    room = max(1, _CELLS // blank.size)
    plain = split.first_per_class(-(-_PLAIN // len(split.classes))).take(slice(min(_PLAIN, room)))
    rest = split.take(slice(_PLAIN, _SEARCHED))
    wrong = np.flatnonzero(np.array(model.classes)[model.positions(rest.images)] != rest.names)
    misread = rest.take(wrong[: min(_MISREAD, room - len(plain))])
    kinds = [*plain.names, *(f"{name}, a hard one" for name in misread.names)]
    names = [f"sample {number} ({kind[:100]})" for number, kind in enumerate(kinds, 1)]
    images = np.concatenate([plain.images, misread.images, blank])
    classes = [*plain.names, *misread.names]
    return Samples(images, [*names, "blank"], [*map(str, classes), model.classes[0]], str(eval_set))


def pixel_grid(image: Array) -> Block:
    return Block("Pixels", 4, 1, *image.shape)


def add_pixels_sheet(book: Workbook, image: Array, first_name: str) -> Block:
    """Returns the corner of the free space beside the grid.

    Each pixel copies the picked sample until it is typed over. They all have the same relative
    formula, so copying any other pixel onto it puts it right again.
    """
    sheet = book.add_sheet("Pixels", "The image, from 0 (paper) to 255 (ink). Type over any pixel.")
    grid = pixel_grid(image)
    beside = grid.part(0, max(grid.width, 15) + 1)
    book.size_cells(beside, SQUARE)
    book.name("Pixels", grid)
    book.fill(grid, image, "pixel", map(str, _picked(image).cells()))
    sheet.data_validation(
        *grid.corners,
        {"validate": "decimal", "criteria": "between", "minimum": 0, "maximum": 255}
        | {"error_message": "A pixel is a number from 0 to 255."},
    )
    differs = f"=B5<>INDEX(Picked,ROW()-{grid.top},COLUMN()-{grid.left})"
    sheet.conditional_format(
        *grid.corners, {"type": "formula", "criteria": differs, "format": book.styles["typed over"]}
    )
    shade_ink(book, grid)

    book.text(grid.part(-2, 0), "Pick a sample:", "heading")
    picker = grid.part(-2, 5, 1, 10)
    sheet.merge_range(*picker.corners, "", book.styles["control"])
    book.text(picker, first_name, "control")
    book.name("Sample", picker.part(0, 0))
    sheet.data_validation(*picker.part(0, 0).corners, {"validate": "list", "source": "=SampleNames"})

    status = "Typed-over pixels stay when you pick another sample. To undo, copy any other pixel onto them."
    formula = f'IF(SUMPRODUCT(--(Pixels<>Picked))>0,"{status}","The image is the sample, unchanged.")'
    book.formula(grid.part(grid.height, 0), formula, "The image is the sample, unchanged.", "caption")
    return beside


def add_samples_sheet(book: Workbook, samples: Samples) -> None:
    images = samples.images
    count = len(samples.names)
    sheet = book.add_sheet("Samples", f"The images on the list, from {samples.origin}.")
    numbers = Block("Samples", 4, 0, count)
    names = Block("Samples", 4, 1, count)
    book.fill(numbers, np.arange(1, count + 1), "label")
    book.name("SampleNames", names)
    book.name("SampleClasses", names.part(0, 1, count))
    book.text(names.part(-1, 1), "class", "caption")
    for row, name in enumerate(samples.classes):
        book.text(names.part(row, 1), name)

    picked = _picked(images[0])
    stack = tiles(picked.part(0, picked.width + 2, picked.height, picked.width), count, across=1)
    book.size_cells(stack[0], SQUARE)
    sheet.set_column_pixels(1, 1, 170)
    sheet.set_column_pixels(2, 2, 70)
    for block, cell, image, name in zip(stack, names.cells(), images, samples.names, strict=True):
        book.text(cell, name)
        book.text(block.part(-1, 0), name, "caption")
        book.fill(block, image, "pixel")

    # EXACT, because MATCH would read a * or ? in a class name as a wildcard.
    number = _PICKED_NUMBER
    book.formula(number, f"MAX(1,SUMPRODUCT(EXACT(SampleNames,Sample)*{numbers}))", 1, "label")
    book.text(number.part(0, 1), "is the picked one", "caption")
    book.text(picked.part(-1, 0), "the picked one", "caption")
    book.name("Picked", picked)
    start = f"INDEX({around(stack).fixed},({number.fixed}-1)*{picked.height + 1}"
    places = np.ndindex(picked.height, picked.width)
    book.fill(picked, images[0], "pixel", (f"{start}+{row + 1},{column + 1})" for row, column in places))
    shade_ink(book, around([picked, *stack]))


def _picked(image: Array) -> Block:
    return Block("Samples", 4, 3, *image.shape)


def shade_ink(book: Workbook, block: Block) -> None:
    paper = {"min_type": "num", "min_value": 0, "min_color": "#F3F3F3"}
    ink = {"max_type": "num", "max_value": 255, "max_color": "#707070"}
    book.sheets[block.sheet].conditional_format(*block.corners, {"type": "2_color_scale"} | paper | ink)
