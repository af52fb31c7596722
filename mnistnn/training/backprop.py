"""True back-propagation, a batch at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mnistnn.data.augmentation import augment
from mnistnn.data.dataset import Split
from mnistnn.model import Model
from mnistnn.nn.layers import Array, SeparateMaps
from mnistnn.nn.network import Network, batch_last
from mnistnn.nn.optimizers import SGD, AdamW, Muon, Optimizer
from mnistnn.nn.schedules import pace
from mnistnn.threads import Result, Team

Step = tuple[Array, Array]  # for each sample of one step: its loss, and whether the answer was right
Gradients = dict[str, Array]
_Measured = tuple[Array, Array, list[Gradients]]  # a step's losses and answers, and each piece's gradients
_Task = Callable[[slice, np.random.Generator], Result]  # work on one piece, with that piece's random numbers

_SAMPLES_PER_MISTAKE = 4
_PART_SIZE = 160_000  # weights that one thread updates at a time
_GRADIENTS_AT_ONCE = 30_000_000  # numbers
_WORTH_SHARING = 15_000_000  # multiplications in one batch's way forward


class _Part(NamedTuple):
    """Some rows of one learned array, with their optimizer."""

    name: str
    rows: slice
    optimizer: Optimizer


class Backpropagation:
    def __init__(self, model: Model, split: Split, rng: np.random.Generator) -> None:
        self.recipe, self.loss = model.info.recipe, model.loss
        self.network, self.samples, self.labels = trainable_part(model, split)
        self.length = self.recipe.samples or self.recipe.epochs * len(self.samples)
        self.batch_size = min(self.recipe.batch_size, len(self.samples))
        self.micro_batch, self.multiplications = model.architecture.micro_batch, model.architecture.multiplications
        self.parts = list(self._make_parts())
        self.many_weights = model.architecture.weights > _PART_SIZE // 4
        self.pieces_at_once = max(2, min(32, _GRADIENTS_AT_ONCE // model.architecture.weights))
        self.order_rng, self.piece_rngs = rng, rng.spawn(len(self.pieces(self.batch_size)))

    def pieces(self, count: int, stretch: int = 1) -> list[slice]:
        """Cuts a batch into equal pieces for the threads.

        The cuts ignore how many threads there are, each piece has its own random numbers, and the
        gradients are added in order. So neither the threads' number nor their timing changes anything.
        """
        pieces = -(-count // (self.micro_batch * stretch))
        if count * self.multiplications >= _WORTH_SHARING:
            pieces = min(count, pieces + pieces % 2)  # cores come in even numbers
        return [slice(count * n // pieces, count * (n + 1) // pieces) for n in range(pieces)]

    def batches(self) -> Iterator[Array]:
        """Which samples make up each batch: all of them, shuffled afresh for every pass."""
        count, size = len(self.samples), self.batch_size
        for done in range(0, self.length, count):
            order = self.order_rng.permutation(count)[: self.length - done]
            yield from (order[start : start + size] for start in range(0, len(order), size))

    def steps(self, team: Team) -> Iterator[Step]:
        schedule, done = self.recipe.schedule, 0
        measure = self._measure_all if self.recipe.hardest == 1 else self._measure_hardest
        for batch in self.batches():
            losses, right, gradients = measure(batch, team)
            self._update(gradients, pace((done + len(batch) / 2) / self.length, schedule.type, schedule.warmup), team)
            done += len(batch)
            yield losses, right

    def all_right(self) -> bool:
        """Whether the weights, as they stand, get every training sample right."""
        for start in range(0, len(self.samples), self.micro_batch):
            piece = slice(start, start + self.micro_batch)
            if (self.network.outputs(batch_last(self.samples[piece])).argmax(axis=0) != self.labels[piece]).any():
                return False
        return True

    def _measure_all(self, batch: Array, team: Team) -> _Measured:
        return self._back_propagate(lambda piece, rng: self._fetch(batch[piece], rng), self.labels[batch], team)

    def _measure_hardest(self, batch: Array, team: Team) -> _Measured:
        """Going backwards costs twice what going forwards does, and easy samples teach little."""

        def try_out(piece: slice, rng: np.random.Generator) -> tuple[Array, Array]:
            samples = self._fetch(batch[piece], rng)
            return samples, self.network.outputs(batch_last(samples))

        # With no way back to keep, twice as many images fit in a piece.
        tried, outputs = zip(*self._each_piece(try_out, self.pieces(len(batch), 2), team), strict=True)
        joined, labels = np.hstack(outputs), self.labels[batch]
        losses, right = self.loss.measure(joined, labels)[0], joined.argmax(axis=0) == labels
        # A diet of mistakes alone would make the network unlearn what it has right. So while there
        # are many, early on or with hard data, more samples are taken.
        count = max(math.ceil(len(batch) * self.recipe.hardest), _SAMPLES_PER_MISTAKE * int((~right).sum()))
        hardest, samples = np.argsort(-losses, kind="stable")[:count], np.concatenate(tried)
        *_, gradients = self._back_propagate(lambda piece, _: samples[hardest[piece]], labels[hardest], team)
        return losses, right, gradients

    def _fetch(self, chosen: Array, rng: np.random.Generator) -> Array:
        return augment(self.samples[chosen], self.recipe.augment, rng)

    def _back_propagate(self, samples: _Task[Array], labels: Array, team: Team) -> _Measured:
        """Forwards and backwards. `samples` gives the samples of any piece of `labels`."""

        def learn(piece: slice, rng: np.random.Generator) -> tuple[Array, Array, Gradients]:
            outputs, ways_back = self.network.forward(batch_last(samples(piece, rng)), rng)
            losses, dy = self.loss.measure(outputs, labels[piece])
            # Divided by the full size, so that a short last batch counts for less.
            gradients = self.network.gradients(ways_back, dy / self.batch_size)
            return losses, outputs.argmax(axis=0) == labels[piece], gradients

        pieces = self.pieces(len(labels))
        losses: list[Array] = []
        right: list[Array] = []
        gradients: list[Gradients] = []
        for start in range(0, len(pieces), self.pieces_at_once):
            if gradients:  # a very large batch: add up what there is, to free its memory
                gradients = [{name: _total(gradients, name, slice(None)) for name in gradients[0]}]
            for each in self._each_piece(learn, pieces[start : start + self.pieces_at_once], team):
                losses.append(each[0])
                right.append(each[1])
                gradients.append(each[2])
        return np.concatenate(losses), np.concatenate(right), gradients

    def _update(self, gradients: Sequence[Gradients], pace: float, team: Team) -> None:
        def update(part: _Part) -> None:
            part.optimizer.step(_total(gradients, part.name, part.rows), pace)

        if self.many_weights:
            team.share(update, self.parts)
        else:  # too little work to wake a thread for
            for part in self.parts:
                update(part)

    def _each_piece(self, task: _Task[Result], pieces: list[slice], team: Team) -> list[Result]:
        return team.share(lambda job: task(*job), list(zip(pieces, self.piece_rngs, strict=False)))

    def _make_parts(self) -> Iterator[_Part]:
        """The largest arrays first, so that the threads finish together."""
        rate, settings = self.recipe.lr, self.recipe.optimizer
        last_layer = self.network.layers[-1][0]
        for name, array in sorted(self.network.learned.items(), key=lambda item: -item[1].size):
            bias = array.ndim == 1
            decay = 0.0 if bias else settings.decay
            if settings.type == "muon" and not bias and not name.startswith(f"{last_layer}."):
                yield _Part(name, slice(None), Muon(array, rate, settings.momentum, decay))
                continue
            # SGD and AdamW treat each weight by itself, so a large array can be done in bands of rows.
            bands = -(-array.size // _PART_SIZE)
            height = -(-len(array) // bands)
            for rows in (slice(top, top + height) for top in range(0, len(array), height)):
                if settings.type == "sgd":
                    yield _Part(name, rows, SGD(array[rows], rate, settings.momentum, decay))
                else:
                    adam_rate = settings.adam_lr if settings.type == "muon" else rate
                    yield _Part(name, rows, AdamW(array[rows], adam_rate, settings.momentum, decay, settings.beta2))


def _total(gradients: Sequence[Gradients], name: str, rows: slice) -> Array:
    """The pieces' gradients for those rows, added in order into the first."""
    total: Array = gradients[0][name][rows]
    for piece in gradients[1:]:
        total += piece[name][rows]
    return total


def trainable_part(model: Model, split: Split) -> tuple[Network, Array, Array]:
    """The network to train, with its samples and their labels.

    Mostly these are the whole network and the images. With `separate-maps`, the maps never change,
    so they are computed once, and each is a sample for the layers that follow.
    """
    layers = model.network.layers
    cut = next((index + 1 for index, (_, layer) in enumerate(layers) if isinstance(layer, SeparateMaps)), None)
    if cut is None:
        return model.network, split.images, split.labels
    front, size = Network(layers[:cut]), model.architecture.micro_batch
    maps = [front.outputs(batch_last(split.images[start : start + size])).T for start in range(0, len(split), size)]
    return Network(layers[cut:]), np.concatenate(maps), split.labels.repeat(model.architecture.votes)
