"""The pages of a PDF file, such as a scanner makes, as pictures."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

from PIL import Image
lazy import pypdfium2

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError, needing_extra

_SCALE = 300 / 72  # pixels for each point: 300 to the inch
_MOST_PIXELS = 12_000_000  # a photo saved as a PDF may claim to be a metre wide
_ONE_AT_A_TIME = threading.Lock()  # PDFium is not made for threads


def is_pdf(file: IO[bytes]) -> bool:
    start = file.read(5)
    file.seek(0)
    return start == b"%PDF-"


class PdfFile:
    def __init__(self, file: IO[bytes], name: object) -> None:
        self.file = file
        self.name = name

    @property
    def pages(self) -> int:
        with self._document() as document:
            count = len(document)
        if count > limits.PDF_PAGES:
            raise MnistnnError(f"{self.name} is past the limit of {limits.PDF_PAGES:,} pages. Split it.")
        return count

    def picture(self, number: int) -> Image.Image:
        """Of the page with that number, from 0."""
        with self._document() as document, closing(document[number]) as page:
            scale = min(_SCALE, math.sqrt(_MOST_PIXELS / math.prod(page.get_size())))
            with closing(page.render(scale)) as bitmap:
                picture: Image.Image = bitmap.to_pil().convert("RGB")
        return picture

    @contextmanager
    def _document(self) -> Iterator[Any]:
        with _ONE_AT_A_TIME:
            with needing_extra("pdf", f"{self.name} is a PDF, which"):
                document = pypdfium2.PdfDocument(self.file)
            with closing(document):
                yield document
