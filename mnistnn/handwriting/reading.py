"""Reading the digits in a picture."""

import os
import signal
import threading
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.core.threads import core_count
from mnistnn.handwriting.page import find_symbols
from mnistnn.handwriting.picture import Picture, PictureSource, open_picture
from mnistnn.model.model import PACKAGED, Model, apply_temperature, load_model
from mnistnn.nn.layers import Array

DOUBTFUL = 0.9  # below this confidence, an answer is shown with its runner-up
_DIGITS = frozenset("0123456789")
_PICTURES_PER_WORKER = 32
_worker_model: Model | None = None


@dataclass(frozen=True, eq=False)
class Digit:
    label: str
    confidence: float
    runner_up: str
    runner_up_confidence: float
    box: list[int]  # left, top, right and bottom, in the pixels of the upright original
    probabilities: Array  # one for each of the model's classes
    image: Array  # what the network received

    @property
    def doubtful(self) -> bool:
        return self.confidence < DOUBTFUL


@dataclass(frozen=True, eq=False)
class Reading:
    lines: list[list[Digit]]

    @property
    def digits(self) -> list[Digit]:
        """In reading order."""
        return [digit for line in self.lines for digit in line]

    @property
    def text(self) -> str:
        """Empty for a blank page. A newline parts the lines, and a space parts labels that are words."""
        between = " " if any(len(digit.label) > 1 for digit in self.digits) else ""
        return "\n".join(between.join(digit.label for digit in line) for line in self.lines)

    @property
    def confidence(self) -> float:
        """That every digit is right."""
        return float(np.prod([digit.confidence for digit in self.digits]))


def read_picture(source: PictureSource | Picture, model: Model | None = None) -> Reading:
    """Reads a file, a file's bytes or a Pillow image, with the packaged model unless given another."""
    model = model or packaged_model()
    picture = source if isinstance(source, Picture) else open_picture(source)
    critic = critic_for(model.classes)
    lines = find_symbols(picture, model.metadata.image_stats, critic)
    if not (symbols := [symbol for line in lines for symbol in line]):
        return Reading([])
    images = np.array([symbol.image for symbol in symbols])
    if critic and model is critic.model:  # it has already scored them
        probabilities = apply_temperature(critic.scores(images), model.metadata.temperature)
    else:
        probabilities = model.probabilities(images)
    digits = iter(_digits(images, probabilities, [symbol.box for symbol in symbols], model.classes))
    return Reading([[next(digits) for _ in line] for line in lines])


def read_pictures(
    sources: Sequence[PictureSource | Picture], model: Model
) -> Generator[Reading | MnistnnError, None, None]:
    """In order, each picture's reading or what is wrong with its file. Many are shared among the cores."""
    workers = min(core_count(), len(sources) // _PICTURES_PER_WORKER)
    if workers < 2:
        yield from (_attempt(source, model) for source in sources)
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    # Processes, not threads: a small picture's time goes on many short calls, which hold Python's lock.
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(model,))
    try:
        yield from pool.map(_attempt, sources, chunksize=8)
    except BrokenExecutor:
        raise MnistnnError("A process that read pictures was killed, perhaps for memory. Read fewer.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(source: PictureSource | Picture, model: Model | None = None) -> Reading | MnistnnError:
    try:
        return read_picture(source, model or _worker_model)
    except MnistnnError as error:
        return error


def _start_worker(model: Model) -> None:
    from multiprocessing import parent_process

    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    global _worker_model
    _worker_model = model
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()


def read_images(images: Array, model: Model) -> list[Digit]:
    """One answer for each image that is ready for the network, such as a table's rows."""
    whole = [0, 0, images.shape[2], images.shape[1]]
    return _digits(images, model.probabilities(images), [whole] * len(images), model.classes)


@cache
def packaged_model() -> Model:
    return load_model(PACKAGED)


def critic_for(classes: Iterable[str]) -> "_PackagedCritic | None":
    """The packaged model has been taught what is not a digit, so it finds digits for other models too."""
    return _PackagedCritic() if all(name in _DIGITS for name in classes) else None


class _PackagedCritic:
    def __init__(self) -> None:
        self.model = packaged_model()
        self.style = self.model.metadata.image_stats
        self.seen: dict[bytes, Array] = {}

    def scores(self, images: Array) -> Array:
        keys = [image.tobytes() for image in images]
        if not all(key in self.seen for key in keys):
            self.seen.update(zip(keys, self.model.scores(images), strict=True))
        return np.array([self.seen[key] for key in keys])

    def sureness(self, images: Array) -> Array:
        best = 1 - 0.9 * self.model.metadata.recipe.loss.smoothing  # the most that training asks of a score
        return np.asarray(np.minimum(self.scores(images).max(axis=1) / best, 1))


def _digits(images: Array, probabilities: Array, boxes: list[list[int]], classes: tuple[str, ...]) -> list[Digit]:
    ranked = np.argsort(-probabilities, axis=1, kind="stable")[:, :2]
    chances = np.take_along_axis(probabilities, ranked, axis=1).tolist()
    return [
        Digit(classes[first], chance, classes[second], second_chance, box, row, image)
        for (first, second), (chance, second_chance), box, row, image in zip(
            ranked.tolist(), chances, boxes, probabilities, images, strict=True
        )
    ]
