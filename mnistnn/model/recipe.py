"""A recipe says what network to build and how to train it. `docs/recipes.md` describes every key."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, field

from mnistnn.core import limits
from mnistnn.core.errors import MnistnnError, listing, suggestion
from mnistnn.model.layer_specs import (
    Count,
    Dense,
    LayerSpec,
    Proportion,
    Real,
    Section,
    SeparateMaps,
    Sigmoid,
    Whole,
    walk,
)

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the recipes inside the package; a checkout keeps them beside it.
FOLDER = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

_ACTIVATIONS = ("relu", "gelu", "sigmoid", "tanh")

Positive = Annotated[float, Meta(gt=0, le=1e30)]
Amount = Annotated[float, Meta(ge=0, le=1e3)]


class Input(Section, frozen=True):
    scale: Positive = 1 / 255
    offset: Real = 0.0
    subtract_mean: bool = False


class Loss(Section, frozen=True):
    type: Literal["cross-entropy", "squared-error", "ctc", "cells"] = "cross-entropy"
    smoothing: Proportion = 0.0


class Optimizer(Section, frozen=True):
    type: Literal["sgd", "adamw", "muon", "book"] = "adamw"
    momentum: Proportion = 0.9
    beta2: Proportion = 0.99
    decay: Amount = 0.0
    adam_lr: Positive = 0.008  # under Muon, the rate of the biases and the last layer


class Schedule(Section, frozen=True):
    type: Literal["constant", "linear", "cosine"] = "constant"
    warmup: Proportion = 0.0


class Augment(Section, frozen=True):
    rotate: Amount = 0.0  # degrees
    scale: Proportion = 0.0
    shear: Amount = 0.0
    shift: Amount = 0.0  # pixels
    elastic: Amount = 0.0  # pixels
    thicken: Annotated[float, Meta(ge=0, le=1)] = 0.0  # pixels
    mirror: bool = False


class Data(Section, frozen=True):
    source: str = "mnist"
    classes: list[str | int] | None = None
    per_class: Count | None = None
    validation: Whole = 0
    balance: bool = True  # whether the images of rare classes are repeated
    drawn: Annotated[int, Meta(ge=0, le=10**6)] = 0  # digits drawn by `data.strokes`, added to the source's


class Recipe(Section, frozen=True):
    layers: Annotated[list[LayerSpec], Meta(min_length=1)]
    name: str = "recipe"
    epochs: Count = 5
    samples: Count | None = None  # the length of the run, instead of `epochs`
    min_updates: Whole = 0  # few images get more epochs, to make about this many updates
    until_all_right: bool = False
    batch_size: Count = 128
    lr: Positive = 0.001
    hardest: Annotated[float, Meta(gt=0, le=1)] = 1.0
    init: Literal["centred", "he", "zeros", "book", "uniform"] | Amount = "centred"
    shrink_to_fit: bool = False  # whether small images may change the layers
    input: Input = field(default_factory=Input)
    loss: Loss = field(default_factory=Loss)
    optimizer: Optimizer = field(default_factory=Optimizer)
    schedule: Schedule = field(default_factory=Schedule)
    augment: Augment = field(default_factory=Augment)
    data: Data = field(default_factory=Data)

    def __post_init__(self) -> None:
        specs = list(walk(self.layers))
        if len(specs) > limits.LAYERS:
            raise MnistnnError(f"Recipe {self.name} has more than the limit of {limits.LAYERS} layers. Use fewer.")
        if SeparateMaps() in specs and self.augment != Augment():
            raise MnistnnError(f"Recipe {self.name}: separate-maps needs maps that never change. Use no augmentation.")
        if self.optimizer.type == "book":
            _check_book(self)

    @property
    def slides(self) -> bool:
        """Whether the network answers at every place of a picture of any size, as the page networks do."""
        return self.loss.type in ("ctc", "cells")

    def check_classifies(self, name: object) -> None:
        if self.slides:
            raise MnistnnError(
                f"{name} reads whole lines, not single images. It is for `predict --weights` and `train --from`."
            )

    @property
    def has_book_layers(self) -> bool:
        return [type(layer) for layer in self.layers] == [Dense, Sigmoid, Dense, Sigmoid]

    def changed(self, settings: Mapping[str, Any]) -> Recipe:
        """A copy with other values, such as {"lr": 0.3, "hidden": [100], "optimizer.momentum": 0.8}."""
        table = msgspec.to_builtins(self)
        if settings.keys() & {"epochs", "samples"}:  # a length that is asked for is kept to
            table |= {"samples": None, "min_updates": 0}
        for key, value in settings.items():
            key = key.replace("-", "_")
            value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
            if key == "hidden":
                table["layers"] = _with_hidden(table["layers"], value, self.name)
            elif key == "activation":
                table["layers"] = _with_activation(table["layers"], value)
            elif key == "dropout":
                table["layers"] = _with_dropout(table["layers"], value)
            else:
                *path, last = _full_key(key).split(".")
                _reach(table, path, last)[last] = value
        return _from_table(table, f"Recipe {self.name}")

    def to_toml(self) -> str:
        return msgspec.toml.encode(_without_none(msgspec.to_builtins(self))).decode()


def recipe_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def load_recipe(name: str | Path = "book", /, **settings: Any) -> Recipe:
    """The built-in recipe of that name or the TOML file at that path, with `settings` changed."""
    path = FOLDER / f"{name}.toml" if name in recipe_names() else Path(name)
    if not path.is_file():
        known = recipe_names()
        raise MnistnnError(f"{name} is neither a file nor a recipe ({listing(known)}).{suggestion(str(name), known)}")
    if path.stat().st_size > limits.RECIPE_BYTES:
        raise MnistnnError(f"{path} is larger than the limit of 1 MiB for a recipe. Is it the right file?")
    try:
        table = msgspec.toml.decode(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise MnistnnError(f"{path} is not UTF-8 text, which TOML must be. Save it as UTF-8.") from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise MnistnnError(f"{path} is not valid TOML: {error}. See docs/recipes.md for examples.") from None
    except OSError as error:
        raise MnistnnError(f"Cannot read {path}: {error.strerror}.") from None
    return _from_table({"name": path.stem} | table, str(path)).changed(settings)


def _from_table(table: dict[str, Any], origin: str) -> Recipe:
    try:
        return msgspec.convert(table, Recipe)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        # People count layers from 1.
        place = re.sub(r"layers\[(\d+)]\.?", lambda found: f"layer {int(found[1]) + 1} ", place).strip("` ")
        problem = problem.replace("Object contains unknown field", "unknown key").replace("Object m", "m")
        word = re.search(r"(?:unknown key|Invalid value|Invalid enum value) [`'](.*)[`']", problem)
        hint = suggestion(word[1], _vocabulary() - {word[1]}) if word else ""
        if word and (homes := _homes(word[1])):
            hint = f" It belongs in [{homes[0].split('.')[0]}]."
        raise MnistnnError(f"{origin}: {place and place + ': '}{problem}.{hint or ' See docs/recipes.md.'}") from None


def _vocabulary() -> set[str]:
    """Every key and every choice that a recipe may hold."""
    return set(re.findall(r'"([a-z][\w-]*)"', msgspec.json.encode(msgspec.json.schema(Recipe)).decode()))


def _check_book(recipe: Recipe) -> None:
    needs = {
        "exactly one hidden layer, with sigmoids throughout and no dropout": recipe.has_book_layers,
        "a batch size of 1": recipe.batch_size == 1,
        "a constant rate": recipe.schedule == Schedule(),
        "its own loss and optimizer": (recipe.loss, recipe.optimizer) == (Loss(), Optimizer(type="book")),
        "whole epochs of every image": (recipe.hardest, recipe.samples) == (1, None),
    }
    for need, met in needs.items():
        if not met:
            raise MnistnnError(f"The book's rule needs {need}. Use --config dense for true back-propagation.")


def _homes(key: str) -> list[str]:
    """The full names of the keys that are called so within a section."""
    sections = {
        "input": Input,
        "loss": Loss,
        "optimizer": Optimizer,
        "schedule": Schedule,
        "augment": Augment,
        "data": Data,
    }
    return [f"{name}.{key}" for name, section in sections.items() if key in section.__struct_fields__]


def _full_key(key: str) -> str:
    """A key needs no section if only one has it."""
    homes = ["input.scale"] if key == "input_scale" else _homes(key)
    if len(homes) > 1:
        raise MnistnnError(f"`{key}` could mean {listing(homes)}. Give the whole key.")
    return homes[0] if homes else key


def _reach(table: Any, path: list[str], key: str) -> dict[str, Any]:
    """The table at a path such as ["optimizer"] or ["layers", "3"], which is to get `key`."""
    whole = ".".join([*path, key])
    for depth, step in enumerate(path, 1):
        if isinstance(table, list):
            table = _numbered_layer(table, step, key if depth == len(path) else "type", whole)
        else:
            table = table.get(step) if isinstance(table, dict) else None
    if not isinstance(table, dict):
        raise MnistnnError(f"A recipe has no key `{whole}`. See docs/recipes.md.")
    return table


def _numbered_layer(layers: list[Any], number: str, key: str, whole: str) -> Any:
    if not (number.isdecimal() and 1 <= int(number) <= len(layers)):
        raise MnistnnError(f"`{whole}`: the layers are numbered from 1 to {len(layers)}.")
    layer = layers[int(number) - 1]
    if isinstance(layer, dict) and key not in layer:
        listed = listing((f"{place} {each['type']}" for place, each in enumerate(layers, 1)), 30)
        raise MnistnnError(f"`{whole}`: layer {number} has no key `{key}`. The layers are: {listed}.")
    return layer


def _with_activation(layers: list[dict[str, Any]], kind: Any, is_whole: bool = True) -> list[dict[str, Any]]:
    """Replaces every activation, but for one that is the network's last layer."""
    if kind not in _ACTIVATIONS:
        raise MnistnnError(f"`activation` is one of {listing(_ACTIVATIONS)}, not {kind}.")
    changed = []
    for layer in layers:
        if "layers" in layer:
            changed.append(layer | {"layers": _with_activation(layer["layers"], kind, is_whole=False)})
        else:
            changed.append({"type": kind} if layer["type"] in _ACTIVATIONS else layer)
    return [*changed[:-1], layers[-1]] if is_whole and layers[-1]["type"] in _ACTIVATIONS else changed


def _with_dropout(layers: list[dict[str, Any]], rate: Any) -> list[dict[str, Any]]:
    """Sets the rate of every dropout layer. If there is none, one follows each hidden dense layer."""
    dropout = {"type": "dropout", "rate": rate}
    kinds = [layer["type"] for layer in layers]
    if "dropout" in kinds or not rate:
        return [dict(dropout) if layer["type"] == "dropout" else layer for layer in layers]
    dense = [index for index, kind in enumerate(kinds) if kind == "dense"]
    layers = list(layers)
    for index in reversed(dense[1:] or dense):
        layers.insert(index, dict(dropout))
    return layers


def _with_hidden(layers: list[dict[str, Any]], sizes: Any, name: str) -> list[dict[str, Any]]:
    """Replaces the hidden dense layers. Each new one is followed by what followed the first."""
    dense = [index for index, layer in enumerate(layers) if layer["type"] == "dense"]
    if len(dense) < 2:
        raise MnistnnError(f"Recipe {name} has no hidden dense layer for `hidden` to change. Add one to it.")
    hidden = []
    for size in sizes if isinstance(sizes, list | tuple) else [sizes]:
        hidden += [{"type": "dense", "units": size}, *map(dict, layers[dense[0] + 1 : dense[1]])]
    return layers[: dense[0]] + hidden + layers[dense[-1] :]


def _without_none(value: Any) -> Any:
    """TOML cannot say None; a missing key means the same."""
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list) else value
