"""A picture in grey, at sizes a factor of two apart."""

import numpy as np
from PIL import Image

from mnistnn.images.picture import PIXELS, Picture
from mnistnn.nn.layers import Array
from mnistnn.parallel.threads import ThreadPool

Box = tuple[float, float, float, float]  # left, top, right and bottom

_CLOSE_UP = 48  # pixels for the height of a digit
_AROUND = 0.3  # heights of a digit


def grown(box: Box, margin: float) -> Box:
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin


def enclosing(boxes: Array) -> Box:
    left, top = boxes[:, :2].min(axis=0).tolist()
    right, bottom = boxes[:, 2:].max(axis=0).tolist()
    return left, top, right, bottom


def distances_to(boxes: Array, points: Array) -> Array:
    """From each point x + iy to the nearest of the boxes, sideways or upwards. Within a box, it is negative."""
    x = points.real[..., None]
    y = points.imag[..., None]
    left, top, right, bottom = boxes.T
    sideways = np.maximum(left - x, x - right)
    upwards = np.maximum(top - y, y - bottom)
    return np.asarray(np.maximum(sideways, upwards).min(axis=-1, initial=np.inf))


class Page:
    """Level 0 is the picture as it was opened, and places are in its pixels. Level 1 is half as wide, -1 twice."""

    def __init__(self, picture: Picture, pool: ThreadPool, quarters: int = 0) -> None:
        """The picture is turned clockwise by `quarters` of a turn. The threads share out its tiles and lines."""
        self.picture = picture
        self.pool = pool
        self.quarters = quarters
        self.levels = {0: self._turned_grey(picture)}
        self.width, self.height = self.levels[0].size

    def _turned_grey(self, picture: Picture) -> Image.Image:
        grey = picture.image.convert("L")
        return grey.rotate(-90 * self.quarters, expand=True) if self.quarters else grey

    def level(self, number: int) -> Image.Image:
        if number not in self.levels:
            if number > 0:
                self.levels[number] = self.level(number - 1).reduce(2)
            else:
                finer = self._turned_grey(self.picture.reopened(4 * PIXELS))
                self.levels[number] = finer.resize((2 * self.width, 2 * self.height), Image.Resampling.BICUBIC)
        return self.levels[number]

    def cut(self, box: Box, scale: float) -> tuple[Image.Image, Box]:
        """The part of `box` that is on the page, enlarged by about `scale`; and which part that is."""
        left = min(max(box[0], 0), self.width - 1)
        top = min(max(box[1], 0), self.height - 1)
        right = max(min(box[2], self.width), left + 1)
        bottom = max(min(box[3], self.height), top + 1)
        was_shrunk = self.picture.size != self.picture.image.size
        number = max(int(np.floor(-np.log2(scale) - 0.5)), -1 if was_shrunk and scale > 1.5 else 0)
        size = max(round((right - left) * scale), 1), max(round((bottom - top) * scale), 1)
        step = 2.0**number
        source = left / step, top / step, right / step, bottom / step
        return self.level(number).resize(size, Image.Resampling.BICUBIC, source), (left, top, right, bottom)

    def close_up(self, box: Box, height: float) -> Image.Image:
        """For a person to look at: the box and a little around it. `height` is that of the writing."""
        return self.cut(grown(box, _AROUND * height), _CLOSE_UP / max(height, (box[3] - box[1]) / 2))[0]

    def in_original(self, box: Box | Array) -> list[int]:
        """In whole pixels of the original, the way up that a viewer shows it."""
        left, top, right, bottom = box[0] / self.width, box[1] / self.height, box[2] / self.width, box[3] / self.height
        for _ in range(self.quarters):
            left, top, right, bottom = top, 1 - right, bottom, 1 - left
        width, height = self.picture.size
        x = min(max(round(left * width), 0), width - 1)
        y = min(max(round(top * height), 0), height - 1)
        return [x, y, max(min(round(right * width), width), x + 1), max(min(round(bottom * height), height), y + 1)]
