"""Teaching the recogniser a user's own kind of writing: `train --from reader`.

Most of every batch is cut from the user's pictures. A part is generated, or it would forget the rest.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.data.augmentation import augment
from mnistnn.data.sources import load_data
from mnistnn.handwriting.detection import Line
from mnistnn.handwriting.networks import FRAME, OTHER, RECOGNISER_OUTPUTS, SYMBOLS
from mnistnn.handwriting.page import Page
from mnistnn.handwriting.strips import cut_strip
from mnistnn.handwriting.words import Word
from mnistnn.handwriting.writing import Writing
from mnistnn.images.picture import open_picture, page_frames
from mnistnn.model.metadata import Run
from mnistnn.model.model import Model
from mnistnn.model.recipe import Augment
from mnistnn.nn.descent import NetworkOptimizer
from mnistnn.nn.layers import Array, Layer
from mnistnn.nn.optimizers import Optimizer
from mnistnn.parallel.threads import ThreadPool, thread_pool
from mnistnn.reader_training.alignment import corrected_words
from mnistnn.reader_training.corrections import Correction
from mnistnn.reader_training.draws import Rng, pick
from mnistnn.reader_training.glyphs import Alphabet, own_alphabet
from mnistnn.reader_training.losses import RecogniserLoss
from mnistnn.reader_training.run import as_batch, descend, updates_in
from mnistnn.reader_training.strips import STRIP, LabelledStrip, random_strip
from mnistnn.training.loop import Batch, Step, compute_gradients
from mnistnn.training.optimizer import recipe_optimizer

_RECIPE = {"batch_size": 32, "lr": 0.003, "optimizer.adam_lr": 0.001, "schedule.warmup": 0.1}
_GENERATED = 0.25  # of each batch
_DISTORTION = Augment(elastic=1.2, thicken=0.5)
_KEPT = 0.2  # of the old weights, in the new ones. It costs little of the gain, and undoes most of the forgetting
_SHARD = 8  # strips
_FROZEN = 11  # layers. The first three convolutions find strokes, which are alike in any hand
# A run is longer for more words, so that a few are not learned by heart.
_FEWEST_SAMPLES = 1000
_SAMPLES_PER_WORD = 30
_MOST_SAMPLES = 6400
_CUTS = 8  # of each word, each a little different, as the detector's measures are
_MARGIN = 1.0  # heights of a digit: the most paper that is taken between a word and its neighbour
_WIDEST = 2 * STRIP[1]
_LEAST_AGREEMENT = 0.3  # the share of the symbols that are read right already, if the table fits the pictures
_ENOUGH_TO_TELL = 50  # symbols
_REHEARSED = 1500  # of MNIST's images
_VARIANTS = 100  # of each symbol that is drawn


class Example(NamedTuple):
    read: str
    text: str
    cuts: list[Array]


class Teaching:
    def __init__(
        self, start: Model, corrections: Sequence[Correction], source: Path, threads: int | None, **settings: Any
    ) -> None:
        if start.classes != RECOGNISER_OUTPUTS:
            raise MnistnnError("Only the line reader can be taught. Use --from reader.")
        self.threads = threads
        self.source = str(source.resolve())
        with thread_pool(threads) as pool:
            each = pool.map(partial(_examples_in, start.for_inference), corrections)
        self.pictures = sum(map(bool, each))
        self.examples = [example for examples in each for example in examples]
        _check_fit(self.examples, source)
        if unused := [one.picture.name for one, found in zip(corrections, each, strict=True) if one.text and not found]:
            warn(f"Left out {len(unused):,} pictures in which no writing was found: {listing(unused, 5)}.")

        samples = min(_FEWEST_SAMPLES + _SAMPLES_PER_WORD * len(self.examples), _MOST_SAMPLES)
        self.recipe = start.metadata.recipe.changed(_RECIPE | {"samples": samples}).changed(settings)
        self.start = start
        self.model = start.copy()

    @property
    def misread(self) -> int:
        """Of the examples, before the teaching."""
        return sum(example.read != example.text for example in self.examples)

    def run(self, seed: int) -> Iterator[Step]:
        mnist = load_data("mnist").train.take(slice(_REHEARSED))
        rng = np.random.default_rng(seed)
        alphabet = own_alphabet(mnist.images, mnist.labels, _VARIANTS, rng)
        network = self.model.network
        for layer in network.layers[:_FROZEN]:
            layer.trainable = False
        batches = (self._shards(alphabet, rng) for _ in range(updates_in(self.recipe)))
        # Without an `rng`, batch normalisation keeps the statistics that it has.
        learn = partial(compute_gradients, network, RecogniserLoss(), rng=None)
        parts = recipe_optimizer(network, self.recipe.optimizer, self.recipe.lr).parts
        # Only the weights are updated, not batch normalisation's statistics.
        optimizer = NetworkOptimizer([part for part in parts if isinstance(part.optimizer, Optimizer)])
        yield from descend(batches, learn, optimizer, self.recipe, self.threads)
        if not all(np.isfinite(array).all() for array in network.arrays.values()):
            raise MnistnnError("The loss blew up, so nothing was saved. Try a smaller --lr.")
        old = self.start.network.arrays
        for name, array in network.parameters.items():
            array += _KEPT * (old[name] - array)
        self._record(seed)

    def _shards(self, alphabet: Alphabet, rng: Rng) -> list[Batch]:
        """One batch. Strips of like width go together, as each shard is padded to its widest."""
        size = self.recipe.batch_size
        strips = [random_strip(alphabet, rng) for _ in range(round(_GENERATED * size))]
        strips += [_as_strip(pick(self.examples, rng), rng) for _ in range(size - len(strips))]
        strips.sort(key=lambda strip: strip.pixels.size, reverse=True)
        return [as_batch(shard, size) for shard in batched(strips, _SHARD, strict=False)]

    def _record(self, seed: int) -> None:
        assert self.recipe.samples
        run = Run(
            recipe=self.recipe,
            source=self.source,
            classes=RECOGNISER_OUTPUTS,
            images=self.pictures,
            validation=0,
            samples=self.recipe.samples,
            epochs=round(self.recipe.samples * (1 - _GENERATED) / len(self.examples), 1),
            updates=self.recipe.samples // self.recipe.batch_size,
            seed=seed,
            ending="finished",
        )
        self.model.metadata = replace(self.model.metadata, seed=None, runs=(*self.model.metadata.runs, run))


def _examples_in(recogniser: Layer, correction: Correction) -> list[Example]:
    path, page, text = correction
    frames = page_frames(path, path.suffix)
    if not 0 < page <= len(frames):
        raise MnistnnError(f"{path} has no page {page}. Correct the table's name for it.")
    writing = Writing.upright(Page(open_picture(path, frame=frames[page - 1]), ThreadPool(1)), recogniser)
    words = [word for row in writing.rows() for word in row]
    read = [_merged(word.text.replace("_", "")) or OTHER for word in words]
    rng = np.random.default_rng(0)
    examples = []
    for word, was, meant in zip(words, read, corrected_words(read, text), strict=True):
        if meant.strip(OTHER):
            cuts = [_cut(writing.page, word, words, rng) for _ in range(_CUTS)]
            if cuts := [cut for cut in cuts if 2 * FRAME * len(meant) <= cut.shape[1] <= _WIDEST]:
                examples.append(Example(was, _merged(meant), cuts))
    return examples


def _merged(text: str) -> str:
    """A word's letters count as one symbol."""
    return re.sub(f"[{OTHER}]+", OTHER, text)


def _cut(page: Page, word: Word, words: list[Word], rng: Rng) -> Array:
    """The word's part of its strip: up to half way to its neighbours, or else to the strip's ends."""
    line = word.line
    before = [other.box[2] for other in words if other.line is line and other.box[0] < word.box[0]]
    after = [other.box[0] for other in words if other.line is line and other.box[0] > word.box[0]]
    left = max((max(before) + word.box[0]) / 2, word.box[0] - _MARGIN * line.height) if before else -math.inf
    right = min((min(after) + word.box[2]) / 2, word.box[2] + _MARGIN * line.height) if after else math.inf
    strip = cut_strip(page, _mismeasured(line, rng))
    start, stop = strip.column_at(np.array([left, right])).astype(int)
    return strip.pixels[:, start:stop].astype(np.float16)


def _mismeasured(line: Line, rng: Rng) -> Line:
    size = math.exp(rng.normal(0, 0.08))
    return line._replace(
        middles=line.middles + 1j * line.height * rng.normal(0, 0.05),
        heights=line.heights * size,
        height=line.height * size,
        slant=line.slant + rng.normal(0, 0.1),
        width=line.width * math.exp(rng.normal(0, 0.15)),
    )


def _as_strip(example: Example, rng: Rng) -> LabelledStrip:
    cut = pick(example.cuts, rng)
    before = int(rng.integers(max(STRIP[1] - cut.shape[1], 0) + 1))
    pixels = np.pad(cut, ((0, 0), (before, -(before + cut.shape[1]) % FRAME)))
    (pixels,) = augment(pixels[None], _DISTORTION, rng)
    return LabelledStrip(pixels, [SYMBOLS.index(symbol) for symbol in example.text])


def _check_fit(examples: list[Example], source: Path) -> None:
    if not examples:
        raise MnistnnError(f"No writing that its table speaks of was found in {source}. See what `predict` reads.")
    symbols = sum(len(example.text) for example in examples)
    agreed = sum(a == b for example in examples for a, b in zip(example.read, example.text, strict=False))
    if symbols > _ENOUGH_TO_TELL and agreed < _LEAST_AGREEMENT * symbols:
        raise MnistnnError(
            f"Only {agreed / symbols:.0%} of the symbols in the table are like those read in {source}. "
            "Check that each text stands beside its own picture's name."
        )
