"""Reading `predict`'s inputs, side by side and in order."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mnistnn.cli.common import silence_pillow
from mnistnn.cli.predict_answers import answer_rows, printed, table_rows, workbook_rows
from mnistnn.cli.predict_files import Input
from mnistnn.core.errors import MnistnnError
from mnistnn.export.answers import Cell
from mnistnn.handwriting.networks import packaged_model, parted_by_job
from mnistnn.handwriting.reading import read_counting_changes, read_images
from mnistnn.handwriting.results import Number, Reading
from mnistnn.images.changes import Changes
from mnistnn.images.picture import open_picture, page_frames
from mnistnn.images.pixels import given_format
from mnistnn.parallel.threads import core_count, thread_pool
lazy from mnistnn.data.sources import read_unlabelled
lazy from mnistnn.model.model import Model, check_alike, load_model
lazy from mnistnn.parallel.jobs import run_locally

_CHUNK = 16  # inputs that are handed out together
_CHUNKS_PER_PROCESS = 4  # fewer would not repay its start


class Request(NamedTuple):
    models: list[Model]
    pixels: str | None
    table: bool
    as_json: bool
    show: bool
    to_workbook: bool
    threads: int | None = None  # for each picture


class Answer(NamedTuple):
    source: Input
    lines: list[str]  # to print
    rows: list[list[Cell]]  # to save
    fault: str = ""
    changes: Changes | None = None  # to a picture that a model got whole
    reading: Reading | None = None  # only to be shown, since it holds on to its picture


def load_models(weights: tuple[Path, ...]) -> list[Model]:
    if not weights:
        return []
    models = [load_model(path) for path in weights]
    check_alike(parted_by_job(models)[1])
    return models


def answers(inputs: list[Input], request: Request) -> Iterator[Answer]:
    request = request._replace(threads=max(1, core_count() // max(len(inputs), 1)))
    chunks = [inputs[start : start + _CHUNK] for start in range(0, len(inputs), _CHUNK)]
    processes = min(core_count(), len(chunks) // _CHUNKS_PER_PROCESS)
    if processes < 2 or request.show:
        with thread_pool() as pool:
            for chunk in chunks:
                yield from pool.map(partial(_answer, request), chunk)
        return
    # A small picture's time goes on many short calls, which hold Python's lock, so threads gain little.
    waiting = {}
    due = 0
    for number, done in run_locally(_answer_chunk, request, list(enumerate(chunks)), processes, "Read fewer at once."):
        waiting[number] = done
        while due in waiting:
            yield from waiting.pop(due)
            due += 1


def _answer_chunk(request: Request, numbered: tuple[int, list[Input]]) -> tuple[int, list[Answer]]:
    return numbered[0], [_answer(request, source) for source in numbered[1]]


def _answer(request: Request, source: Input) -> Answer:
    silence_pillow()  # this may be another process
    ids = None
    changes = Changes()
    try:
        if source.of_pixels:
            reading, ids = _read_pixels(source.path, request)
        else:
            reading = _read_picture(source, request, changes)
    except MnistnnError as error:
        return Answer(source, [], [], str(error))
    fault = ""
    if reading.illegible:
        fault = f"{source.name} has writing that is too small or too crowded to read. Take a closer photo."
    elif request.table and not reading.lines:
        fault = f"{source.name} holds no numbers to make a table of."
    rows = table_rows(reading) if request.table else answer_rows(source, reading, ids)
    lines = list(printed(source, reading, request.as_json, rows if request.table else None))
    if request.table and request.to_workbook:
        rows = workbook_rows(source, reading)
    return Answer(source, lines, rows, fault, changes, reading if request.show else None)


def _read_picture(source: Input, request: Request, changes: Changes) -> Reading:
    if source.page is None:
        page_frames(source.path, source.path.suffix)  # a file that was cut short must not pass for its first page
    picture = open_picture(source.path, frame=source.frame)
    return read_counting_changes(picture, request.models, given_format(request.pixels), changes, request.threads)


def _read_pixels(path: Path, request: Request) -> tuple[Reading, list[str] | None]:
    models = parted_by_job(request.models)[1] or [packaged_model()]
    images, ids = read_unlabelled(path, models[0].metadata.image_stats, request.pixels)
    models[0].check_shape(images.shape[1:], path)
    return Reading([[Number(read_images(images, models))]]), ids
