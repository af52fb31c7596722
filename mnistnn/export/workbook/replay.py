"""Training by plain gradient descent, one sample at a time, with every number written down."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.model.model import Model
from mnistnn.model.recipe import Augment, Loss, Optimizer, Schedule
from mnistnn.nn import layers as nn
from mnistnn.nn.convolution import Convolution
from mnistnn.nn.layers import Array, batch_last
from mnistnn.nn.optimizers import SGD
from mnistnn.nn.pooling import MaxPool
from mnistnn.nn.sequential import Sequential
from mnistnn.training.evaluation import DataSource, open_source
from mnistnn.training.loop import shuffled_batches
from mnistnn.training.run import Training

_SGD_RATE = 0.2  # for a recipe whose own rate was meant for another optimizer
_FRONT, _BACK = [nn.Scale, Convolution, MaxPool], [nn.Dense, nn.Bias, nn.Sigmoid, nn.Dense, nn.Bias]


@dataclass
class Replay:
    model: Model  # in float64, with the weights after the last step
    rate: float
    is_own_run: bool  # whether these are the very updates that trained the user's model
    samples: Array  # the unscaled maps (count, values), or images (count, height, width), that it uses
    labels: Array
    order: Array  # (steps,) of positions in `samples`
    start: dict[str, Array]  # the weights before the first step
    record: dict[str, Array]  # each (steps, values): "dense1", "dense1.weight", "dense1.weight.gradient", ...

    @property
    def window(self) -> tuple[int, int]:
        return next(layer.window for layer in self.model.network.layers if isinstance(layer, MaxPool))


def check_recipe(model: Model) -> None:
    """The table's formulas are written for the lesson's two networks, in any size."""
    layers, recipe = model.network.layers, model.metadata.recipe
    kinds, filters = [type(layer) for layer in layers], layers[1]
    if isinstance(filters, Convolution) and kinds == [*_FRONT, nn.Flatten, *_BACK]:
        fits = filters.trainable and filters.stride == 1 and not any(filters.padding)
    else:
        fits = kinds == [*_FRONT, nn.SeparateMaps, *_BACK]
    if not fits or recipe.loss != Loss() or model.network.arrays["input.offset"].any():
        raise MnistnnError(
            "--training needs the layers, input and loss of --config lines or learned-filters, with one "
            f"hidden layer, and this model ({recipe.name}) differs. Drop --training, or train one of those."
        )


def replay(trained: Model, data: DataSource | None, steps: int) -> Replay:
    """Starts from the weights, samples and order that the model's seed gives."""
    recipe, seed = trained.metadata.recipe, trained.metadata.seed
    dataset = open_source(trained, data)
    trained.check_shape(dataset.train.images.shape[1:], dataset.source)
    settings = {"batch_size": 1, "samples": steps, "classes": list(trained.classes)}
    training = Training.prepare(recipe.changed(settings), dataset, seed=seed or 0)
    batches = shuffled_batches(training.plan.per_epoch, 1, steps, training.rng)
    used, order = np.unique(np.concatenate(list(batches)), return_inverse=True)
    model, images, labels = (
        training.model.in_float64(),
        training.plan.train.images,
        training.plan.task.labels[used],
    )

    layers, votes = model.network.layers, model.size.votes
    if isinstance(layers[3], nn.SeparateMaps):
        unscaled, network = Sequential(layers[1:4]), Sequential(layers[4:])
        each = (unscaled(batch_last(images[[i // votes]].astype(float)))[:, i % votes] for i in used)
        samples = np.array(list(each))
        inputs = samples * recipe.input.scale
    else:
        network, samples = model.network, images[used]
        inputs = samples

    rate = recipe.lr if recipe.optimizer.type == "sgd" else _SGD_RATE
    start = {name: array.copy() for name, array in network.parameters.items()}
    record = _descend(model, network, inputs[order], labels[order], rate)
    rule = (recipe.optimizer, recipe.batch_size, recipe.schedule, recipe.augment)
    is_own_run = (
        rule == (Optimizer(type="sgd", momentum=0), 1, Schedule(), Augment())
        and seed is not None
        and trained.metadata.trained_on == training.model.metadata.trained_on
    )
    return Replay(model, rate, is_own_run, samples, labels, order, start, record)


def _descend(model: Model, network: Sequential, inputs: Array, labels: Array, rate: float) -> dict[str, Array]:
    optimizers = {name: SGD(array, rate, momentum=0) for name, array in network.parameters.items()}
    record: dict[str, list[Array]] = defaultdict(list)
    for step in range(len(labels)):
        x, label = batch_last(inputs[step : step + 1]), labels[step : step + 1]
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
    rows, count, columns = maps.shape[0] // height, maps.shape[1], maps.shape[2] // width
    windows = maps[: rows * height, :, : columns * width].reshape(rows, height, count, columns, width)
    return np.asarray(windows.transpose(2, 0, 3, 4, 1).reshape(-1, height * width).argmax(axis=1))
