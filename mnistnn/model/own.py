"""A user's own layers, loss and optimizer in a model.

A weights file never names code to import. It holds each own layer's class name and fields, and whoever loads it
brings the classes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mnistnn import nn
from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError
from mnistnn.nn.layers import Layer
from mnistnn.nn.losses import Loss
from mnistnn.nn.optimizers import Optimizer

type Description = dict[str, Any]  # of a value, in JSON
type Brought = Iterable[type[Layer] | Layer]

_NOT_STATE = ("name", "default_name")


@dataclass(frozen=True)
class Own:
    layers: tuple[Layer, ...] = ()  # as they were given; a network gets copies
    loss: Loss | None = None
    optimizer: type[Optimizer] | None = None

    def __bool__(self) -> bool:
        return bool(self.layers or self.loss or self.optimizer)


def split_own(settings: Mapping[str, Any], earlier: Own) -> tuple[dict[str, Any], Own]:
    """The settings as plain recipe keys, and the objects that were among them. Those left out stay as `earlier`."""
    plain = dict(settings)
    layers = earlier.layers
    loss = earlier.loss
    optimizer = earlier.optimizer
    if isinstance(plain.get("layers"), list | tuple):
        found: list[Layer] = []
        plain["layers"] = _as_specs(plain["layers"], found)
        layers = tuple(found)
    if not isinstance(plain.get("loss", {}), dict):
        loss = plain.pop("loss")
        if not isinstance(loss, Loss):
            raise MnistnnError(f"loss= takes an object of a subclass of nn.Loss, such as MyLoss(), not {loss!r}.")
    if not isinstance(plain.get("optimizer", {}), dict):
        optimizer = plain.pop("optimizer")
        if not (isinstance(optimizer, type) and issubclass(optimizer, Optimizer)):
            raise MnistnnError(f"optimizer= takes a subclass of nn.Optimizer, such as nn.SGD, not {optimizer!r}.")
    return plain, Own(layers, loss, optimizer)


def _as_specs(layers: Iterable[Any], found: list[Layer]) -> list[Any]:
    specs = []
    for layer in layers:
        if isinstance(layer, type):
            raise MnistnnError(f"`layers` takes layers, not their classes: write {layer.__name__}(...).")
        if isinstance(layer, Layer):
            specs.append({"type": "own", "number": len(found), "layer": describe(layer)})
            found.append(layer)
        elif isinstance(layer, dict) and isinstance(layer.get("layers"), list | tuple):
            specs.append(layer | {"layers": _as_specs(layer["layers"], found)})
        else:
            specs.append(layer)
    return specs


def describe(value: object) -> Description:
    """Enough to make the value again, but for the numbers in a layer's arrays, which are stored beside it."""
    if isinstance(value, Layer):
        arrays = {field: [array.dtype.str, array.shape] for field, array in value.own_arrays.items()}
        others = {field: item for field, item in vars(value).items() if field not in (*arrays, *_NOT_STATE)}
        fields = {field: describe(item) for field, item in others.items()}
        return {"class": type(value).__name__, "arrays": arrays, "fields": fields}
    if isinstance(value, list | tuple):
        items = [describe(item) for item in value]
        if not any("unsaved" in item for item in items):
            return {"list" if isinstance(value, list) else "tuple": items}
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return {"float": repr(value)}  # JSON has no infinity
    if value is None or isinstance(value, bool | int | str):
        return {"value": value}
    return {"unsaved": type(value).__name__}


class Rebuilder:
    """Makes layers from their descriptions. Our own classes need not be brought."""

    def __init__(self, brought: Brought, origin: object) -> None:
        ours = (getattr(nn, name) for name in nn.__all__)
        known = [*(each for each in ours if isinstance(each, type) and issubclass(each, Layer)), *brought]
        self.classes = {
            kind.__name__: kind for kind in (each if isinstance(each, type) else type(each) for each in known)
        }
        self.examples = {type(each).__name__: each for each in known if isinstance(each, Layer)}
        self.origin = origin
        self.weights = 0

    def layer(self, described: Description) -> Layer:
        name = described["class"]
        if name not in self.classes:
            raise MnistnnError(
                f"{self.origin} has a layer of its maker's own, {name}, and a weights file holds no code. "
                f"In Python, bring the class: mnistnn.load_model(path, layers=[{name}])"
            )
        layer = object.__new__(self.classes[name])
        for field, (dtype, shape) in described["arrays"].items():
            vars(layer)[field] = self._zeros(shape, np.dtype(dtype))
        for field, item in described["fields"].items():
            vars(layer)[field] = self._value(item, name, field)
        return layer

    def _zeros(self, shape: list[int], dtype: np.dtype) -> Any:
        self.weights += np.prod(shape, dtype=object)
        if dtype.kind not in "buif" or self.weights > limits.WEIGHTS:
            raise ValueError("a layer's arrays are too large, or hold no numbers")
        return np.zeros(shape, dtype)

    def _value(self, described: Description, owner: str, field: str) -> Any:
        match described:
            case {"class": _}:
                return self.layer(described)
            case {"list": items}:
                return [self._value(item, owner, field) for item in items]
            case {"tuple": items}:
                return tuple(self._value(item, owner, field) for item in items)
            case {"float": text}:
                return float(text)
            case {"value": value}:
                return value
        if owner not in self.examples:
            raise MnistnnError(
                f"{self.origin} cannot hold `{field}` of {owner}, a {described['unsaved']}. "
                f"Bring a layer that has it, instead of the class: layers=[{owner}(...)]"
            )
        return getattr(self.examples[owner], field)
