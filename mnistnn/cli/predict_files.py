"""Which files `predict` reads, and whether it may write where it is told to."""

from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from mnistnn.cli.common import note
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.core.folders import files_under
from mnistnn.core.outputs import check_output, is_replaceable
from mnistnn.export.answers import SUFFIXES
from mnistnn.images.picture import has_pages, is_picture, page_frames
lazy from mnistnn.data.sources import holds_rows


class Input(NamedTuple):
    path: Path
    frame: int = 0
    page: int | None = None  # from 1, in a file of several
    of_pixels: bool = False  # a table with an image in each row

    @property
    def name(self) -> str:
        return f"{self.path}, page {self.page}" if self.page else str(self.path)


def gather_inputs(files: Iterable[Path], show: Path | None) -> tuple[list[Input], bool]:
    """With each folder replaced by its pictures, and each TIFF or PDF by its pages; and whether a folder had none."""
    inputs = []
    failed = False
    for path in files:
        if path.is_dir():
            pictures = _pictures_in(path, show)
            failed |= not pictures
            inputs += [page for picture in pictures for page in _pages(picture)]
        else:
            inputs += [Input(path, of_pixels=True)] if _is_table(path) else _pages(path)
    return inputs, failed


def check_outputs(show: Path | None, output: Path | None, header: str, inputs: list[Path]) -> None:
    if show:
        if show.suffix.lower() != ".png":
            raise MnistnnError(f"--show writes a PNG picture, not {show}. Give a name such as found.png.")
        check_output(show, inputs)
    if output:
        if output.suffix.lower() not in SUFFIXES:
            raise MnistnnError(f"-o writes a CSV or xlsx file, not {output}. Give a name such as answers.csv.")
        check_output(output, inputs, header)


def _pictures_in(folder: Path, show: Path | None) -> list[Path]:
    files = files_under(folder)
    if show:
        files = [path for path in files if path.name != show.name or not is_replaceable(path)]
    is_read = has_pages if find_spec("pypdfium2") else is_picture
    if others := [path.relative_to(folder) for path in files if not is_read(path)]:
        note(f"Left out what is no picture in {folder}: {listing(others)} ({len(others):,} in all)")
    if len(others) == len(files):
        note(f"Error: {folder} holds no pictures. Name a folder of pictures, or the files themselves.")
    return list(filter(is_read, files))


def _is_table(path: Path) -> bool:
    return not has_pages(path) and holds_rows(path)


def _pages(path: Path) -> list[Input]:
    with suppress(MnistnnError):  # it is reported when its turn comes to be read
        if len(frames := page_frames(path, path.suffix)) > 1:
            return [Input(path, frame, page) for page, frame in enumerate(frames, 1)]
    return [Input(path)]
