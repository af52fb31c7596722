"""True back-propagation, a batch at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mnistnn.data.augmentation import augment
from mnistnn.data.dataset import Split
from mnistnn.model import Model
from mnistnn.nn.layers import Array, SeparateMaps
from mnistnn.nn.network import Network, batch_last
from mnistnn.nn.optimizers import SGD, AdamW, Muon, Optimizer
from mnistnn.nn.schedules import pace
from mnistnn.threads import Team

Step = tuple[Array, Array]  # for each sample of one step: its loss, and whether the answer was right

_PART_SIZE = 80_000  # weights that one thread updates at a time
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
        self.micro_batch = model.architecture.micro_batch
        self.order_rng = rng
        self.parts = list(self._make_parts())

        # A batch is cut into even pieces, whatever the number of threads. Each piece has its own
        # random numbers and the gradients are added in order, so the threads' timing changes nothing.
        size = min(self.recipe.batch_size, len(self.samples))
        self.pieces = -(-size // (self.micro_batch * (1 if self.recipe.hardest == 1 else 2)))
        if size * model.architecture.multiplications >= _WORTH_SHARING:
            self.pieces += self.pieces % 2  # cores come in even numbers
        self.piece_rngs = rng.spawn(self.pieces)

    def batches(self) -> Iterator[Array]:
        """Which samples make up each batch: all of them, shuffled afresh for every pass."""
        count, size = len(self.samples), self.recipe.batch_size
        for done in range(0, self.length, count):
            order = self.order_rng.permutation(count)[: self.length - done]
            yield from (order[start : start + size] for start in range(0, len(order), size))

    def steps(self, team: Team) -> Iterator[Step]:
        schedule, done = self.recipe.schedule, 0
        for batch in self.batches():
            yield self._step(batch, pace((done + len(batch) / 2) / self.length, schedule.type, schedule.warmup), team)
            done += len(batch)

    def all_right(self) -> bool:
        """Whether the weights, as they stand, get every training sample right."""
        for start in range(0, len(self.samples), self.micro_batch):
            piece = slice(start, start + self.micro_batch)
            if (self.network.outputs(batch_last(self.samples[piece])).argmax(axis=0) != self.labels[piece]).any():
                return False
        return True

    def _step(self, batch: Array, pace: float, team: Team) -> Step:
        size = -(-len(batch) // self.pieces)
        share = 1 / min(self.recipe.batch_size, len(self.samples))  # a short last batch counts for less

        def measure(piece: int) -> tuple[Array, Array, dict[str, Array]]:
            return self._measure(batch[piece * size : (piece + 1) * size], share, self.piece_rngs[piece])

        losses, right, gradients = zip(*team.share(measure, range(-(-len(batch) // size))), strict=True)

        def update(part: _Part) -> None:
            total = gradients[0][part.name][part.rows]
            for piece in gradients[1:]:
                total += piece[part.name][part.rows]
            part.optimizer.step(total, pace)

        if len(gradients) > 1 or self.parts[0].optimizer.weight.size > _PART_SIZE // 2:
            team.share(update, self.parts)
        else:  # too little work to wake a thread for
            for part in self.parts:
                update(part)
        return np.concatenate(losses), np.concatenate(right)

    def _measure(self, chosen: Array, share: float, rng: np.random.Generator) -> tuple[Array, Array, dict[str, Array]]:
        """Forwards and backwards for a few samples: their losses, which were right, and the gradients."""
        samples, labels = augment(self.samples[chosen], self.recipe.augment, rng), self.labels[chosen]
        outputs, ways_back = self.network.forward(batch_last(samples), rng)
        losses, dy = self.loss.measure(outputs, labels)
        right = outputs.argmax(axis=0) == labels
        if self.recipe.hardest < 1:
            # Going backwards costs twice what going forwards does, and easy samples teach little.
            hardest = np.argsort(-losses, kind="stable")[: max(1, round(len(labels) * self.recipe.hardest))]
            del ways_back
            outputs, ways_back = self.network.forward(batch_last(samples[hardest]), rng)
            _, dy = self.loss.measure(outputs, labels[hardest])
        return losses, right, self.network.gradients(ways_back, dy * share)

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
