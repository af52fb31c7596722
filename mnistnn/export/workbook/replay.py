"""Training by plain gradient descent, one sample at a time, with every number written down."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.model.model import Model
from mnistnn.model.recipe import Augment, Loss, Optimizer, Schedule
from mnistnn.nn import layers as nn
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.descent import shuffled_batches
from mnistnn.nn.layers import Array, batch_last
from mnistnn.nn.optimizers import SGD
from mnistnn.nn.pooling import MaxPool
from mnistnn.nn.sequential import Sequential
from mnistnn.scoring.evaluation import DataSource, open_source
from mnistnn.training.run import Training

_SGD_RATE = 0.2  # for a recipe whose own rate was meant for another optimizer
_FRONT = [nn.Scale, Convolution, MaxPool]
_BACK = [nn.Dense, nn.Bias, nn.Sigmoid, nn.Dense, nn.Bias]


@dataclass
class Replay:
    model: Model  # in float64, with the weights after the last step
    rate: float
    images: Array  # those that it uses, with the filters' padding
    samples: Array  # those images, or for fixed filters the unscaled maps (count, values) that it uses
    labels: Array  # of each sample
    image_of: Array  # each sample's position in `images`
    filter_of: Array  # for fixed filters, the one that made each sample
    order: Array  # (steps,) of positions in `samples`
    start: dict[str, Array]  # the weights before the first step
    record: dict[str, Array]  # each (steps, values): "dense1", "dense1.weight", "dense1.weight.gradient", ...

    @property
    def filters(self) -> Convolution:
        return next(layer for layer in self.model.network.layers if isinstance(layer, Convolution))

    @property
    def learns_filters(self) -> bool:
        return self.filters.trainable

    @property
    def window(self) -> tuple[int, int]:
        return next(layer.window for layer in self.model.network.layers if isinstance(layer, MaxPool))


def check_recipe(model: Model) -> None:
    """The table's formulas are written for the lesson's two networks, in any size."""
    layers = model.network.layers
    recipe = model.metadata.recipe
    kinds = [type(layer) for layer in layers]
    filters = layers[1]
    if isinstance(filters, Convolution) and kinds == [*_FRONT, nn.Flatten, *_BACK]:
        fits = filters.trainable and filters.stride == 1
    else:
        fits = kinds == [*_FRONT, nn.SeparateMaps, *_BACK]
    if not fits or recipe.loss != Loss() or model.network.arrays["input.offset"].any():
        raise MnistnnError(
            "--training needs the layers, input and loss of --config book, lines or learned-filters, with one "
            f"hidden layer, and this model ({recipe.name}) differs. Drop --training, or train one of those."
        )


def replay(trained: Model, data: DataSource | None, steps: int) -> Replay:
    """Starts from the weights, samples and order that the model's seed gives."""
    recipe = trained.metadata.recipe
    seed = trained.metadata.seed
    dataset = open_source(trained, data)
    trained.check_shape(dataset.train.images.shape[1:], dataset.source)
    settings = {"batch_size": 1, "samples": steps, "classes": list(trained.classes)}
    training = Training.prepare(recipe.changed(settings), dataset, seed=seed or 0)
    batches = shuffled_batches(training.plan.per_epoch, 1, steps, training.rng)
    used, order = np.unique(np.concatenate(list(batches)), return_inverse=True)
    model = training.model.in_float64()
    votes = training.model.size.votes
    chosen, image_of = np.unique(used // votes, return_inverse=True)
    images = training.plan.train.images[chosen]
    labels = training.plan.train.positions[chosen][image_of]

    layers = model.network.layers
    filters = model.network.layers[1]
    if isinstance(layers[3], nn.SeparateMaps):
        unscaled = Sequential(layers[1:4])
        network = Sequential(layers[4:])
        maps = np.array([unscaled(batch_last(image[None].astype(float))).T for image in images])
        samples = maps[image_of, used % votes]
        inputs = samples * recipe.input.scale
    else:
        network = model.network
        samples = images
        inputs = images

    rate = recipe.lr if recipe.optimizer.type == "sgd" else _SGD_RATE
    start = {name: array.copy() for name, array in network.parameters.items()}
    record = _descend(model, network, inputs[order], labels[order], rate)
    assert isinstance(filters, Convolution)
    top, left, bottom, right = filters.padding
    padded = np.pad(images, [(0, 0), (top, bottom), (left, right)])
    return Replay(model, rate, padded, samples, labels, image_of, used % votes, order, start, record)


def is_own_run(trained: Model, data: DataSource | None, run: Replay) -> bool:
    """Whether these are the very updates that trained the model: they must give its first recorded loss."""
    recipe = trained.metadata.recipe
    history = trained.metadata.history
    rule = (recipe.optimizer, recipe.batch_size, recipe.schedule, recipe.augment)
    if rule != (Optimizer(type="sgd", momentum=0), 1, Schedule(), Augment()):
        return False
    if trained.metadata.seed is None or not history:
        return False
    first = history[0]
    losses = (run if first.samples <= len(run.order) else replay(trained, data, first.samples)).record["loss"]
    return bool(abs(losses[: first.samples].mean() - first.loss) < 1e-5)  # training itself is in float32


def _descend(model: Model, network: Sequential, inputs: Array, labels: Array, rate: float) -> dict[str, Array]:
    optimizers = {name: SGD(array, rate, momentum=0) for name, array in network.parameters.items()}
    record: dict[str, list[Array]] = defaultdict(list)
    for step in range(len(labels)):
        x = batch_last(inputs[step : step + 1])
        label = labels[step : step + 1]
        outputs, backward = network.forward(x)
        loss, dy = model.loss.loss_and_grad(outputs, label)
        noted = {"x": x, "scores": model.loss.scores(outputs), "loss": loss}
        noted["right"] = 1 * (outputs.argmax(axis=0) == label)
        for layer, y in network.trace(x):
            noted[layer.name] = y
            if isinstance(layer, nn.Flatten):
                noted["x"] = y
            elif isinstance(layer, MaxPool):
                noted["winner"] = _winners(noted.pop("conv1"), *layer.window)

        _, gradients = backward(dy, need_dx=False)
        # A bias's gradient is the gradient at its unit's sum: the delta of the textbooks.
        noted["x.delta"] = network.arrays["dense1.weight"].T @ gradients["dense1.bias"]
        for name, gradient in gradients.items():
            optimizers[name].step(gradient)
            noted |= {f"{name}.gradient": gradient, name: network.arrays[name]}
        for name, values in noted.items():
            record[name].append(values.flatten())
    return {name: np.array(rows) for name, rows in record.items()}


def _winners(maps: Array, height: int, width: int) -> Array:
    """Where each window's largest value lies, counted from 0 down its columns, as the engine breaks ties."""
    rows = maps.shape[0] // height
    count = maps.shape[1]
    columns = maps.shape[2] // width
    windows = maps[: rows * height, :, : columns * width].reshape(rows, height, count, columns, width)
    return np.asarray(windows.transpose(2, 0, 3, 4, 1).reshape(-1, height * width).argmax(axis=1))
