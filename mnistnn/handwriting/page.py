"""A picture in grey, at sizes a factor of two apart."""

import numpy as np
from PIL import Image

from mnistnn.images.picture import PIXELS, Picture
from mnistnn.nn.layers import Array
from mnistnn.parallel.threads import ThreadPool

Box = tuple[float, float, float, float]  # left, top, right and bottom


class Page:
    """Level 0 is the picture as it was opened, and places are in its pixels. Level 1 is half as wide, -1 twice."""

    def __init__(self, picture: Picture, pool: ThreadPool) -> None:
        # The threads share out its tiles, and then its lines.
        self.picture = picture
        self.pool = pool
        self.levels = {0: picture.image.convert("L")}
        self.width, self.height = picture.image.size

    def level(self, number: int) -> Image.Image:
        if number not in self.levels:
            if number > 0:
                self.levels[number] = self.level(number - 1).reduce(2)
            else:
                finer = self.picture.reopened(4 * PIXELS).image.convert("L")
                self.levels[number] = finer.resize((2 * self.width, 2 * self.height), Image.Resampling.BICUBIC)
        return self.levels[number]

    def cut(self, box: Box, scale: float) -> tuple[Image.Image, Box]:
        """The part of `box` that is on the page, enlarged by about `scale`; and which part that is."""
        left = min(max(box[0], 0), self.width - 1)
        top = min(max(box[1], 0), self.height - 1)
        right = max(min(box[2], self.width), left + 1)
        bottom = max(min(box[3], self.height), top + 1)
        finest = -1 if self.picture.size[0] > self.width else 0
        number = max(int(np.floor(-np.log2(scale) - 0.5)), finest if scale > 1.5 else 0)
        size = max(round((right - left) * scale), 1), max(round((bottom - top) * scale), 1)
        step = 2.0**number
        source = left / step, top / step, right / step, bottom / step
        return self.level(number).resize(size, Image.Resampling.BICUBIC, source), (left, top, right, bottom)

    def in_original(self, box: Box | Array) -> list[int]:
        """In whole pixels of the upright original."""
        width, height = self.picture.size
        left, top, right, bottom = box
        across = width / self.width
        down = height / self.height
        left = min(max(round(left * across), 0), width - 1)
        top = min(max(round(top * down), 0), height - 1)
        return [
            left,
            top,
            max(min(round(right * across), width), left + 1),
            max(min(round(bottom * down), height), top + 1),
        ]
