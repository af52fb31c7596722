"""An estimator for scikit-learn's cross-validation, searches and pipelines. It works without scikit-learn too."""

import math
import operator
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

from mnistnn.data.dataset import Dataset, Split
from mnistnn.images.shapes import square_side
from mnistnn.model.layer_specs import AvgPool, Conv, MaxPool, Patches, walk
from mnistnn.model.own import Own, split_own
from mnistnn.model.recipe import Augment, Recipe, load_recipe
from mnistnn.nn.layers import Array
from mnistnn.training.run import train

_ODD_SHARE = 0.01  # of the samples, at each end of a feature's range
_FAR_OUT = 3  # an odd value counts towards the range if it lies within so many spans of the others


class Classifier:
    """`settings` are those of `mnistnn.train`. A nested key is spelt as scikit-learn does: `optimizer__momentum`.

    `inputs` says what X is: "images", or "features" that each have a scale of their own. By default X is
    images if it has more than two axes, if `pixels` is given, or if the recipe convolves, pools or distorts.
    """

    def __init__(
        self,
        recipe: str | Path | Recipe = "dense",
        *,
        inputs: Literal["images", "features"] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        **settings: Any,
    ) -> None:
        self.recipe = recipe
        self.inputs = inputs
        self.random_state = random_state
        self._settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"recipe": self.recipe, "inputs": self.inputs, "random_state": self.random_state, **self._settings}

    def set_params(self, **params: Any) -> Self:
        for name in "recipe", "inputs", "random_state":
            setattr(self, name, params.pop(name, getattr(self, name)))
        self._settings = self._settings | params
        return self

    def __repr__(self) -> str:
        return f"Classifier({', '.join(f'{key}={value!r}' for key, value in self.get_params().items())})"

    def __sklearn_tags__(self) -> Any:
        inputs = InputTags(three_d_array=True)
        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags(), input_tags=inputs)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        samples = _checked(X)
        labels = _checked_labels(y)
        classes, positions = np.unique(labels, return_inverse=True)
        if len(labels) != len(samples) or len(classes) < 2:
            counts = f"{len(samples)} samples, {len(labels)} labels and {len(classes)} class(es)"
            raise ValueError(f"There are {counts}. Give a label for each sample, and more than 1 class.")
        settings: dict[str, Any] = {"seed": self._seed()} | {
            key.replace("__", "."): value for key, value in self._settings.items()
        }
        pixels = settings.pop("pixels", None)
        names = tuple(map(str, classes.tolist()))
        if self._takes_images(samples, settings, pixels):
            self._ranges = None
            split = replace(Dataset.from_arrays(samples, positions, pixels=pixels).train, classes=names)
        else:
            self._ranges = _ranges(samples.reshape(len(samples), -1))
            split = Split(self._as_bytes(samples), positions, names)
        self.model_ = train(self.recipe, Dataset("(arrays)", lambda: split), **settings)
        self.classes_ = classes
        self.n_features_in_ = samples[0].size
        vars(self).pop("feature_names_in_", None)
        if (columns := _column_names(X)) is not None:
            self.feature_names_in_ = columns
        return self

    def predict_proba(self, X: ArrayLike) -> Array:
        """(samples, classes), calibrated, in the order of `classes_`."""
        if not hasattr(self, "model_"):
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", ValueError)
            raise error("This Classifier is not fitted yet. Call `fit` first.")
        _check_column_names(_column_names(X), getattr(self, "feature_names_in_", None))
        samples = _checked(X)
        if samples[0].size != self.n_features_in_:
            expected = f"Classifier is expecting {self.n_features_in_} features as input"
            raise ValueError(f"X has {samples[0].size} features, but {expected}.")
        model = self.model_.in_float64()  # in float32, the last digits depend on a sample's place among the others
        if self._ranges is None:
            # As in all of scikit-learn, X is on the scale that it had in `fit`.
            known = model.metadata.image_stats.pixels
            inputs = model.prepare(samples, f"{known.background}..{known.ink}{',transposed' * known.transposed}")
        else:
            inputs = self._as_bytes(samples)
        # A recipe may learn only some of the classes.
        names = list(map(str, self.classes_.tolist()))
        probabilities = np.zeros((len(samples), len(self.classes_)))
        columns = [names.index(name) for name in model.classes]
        probabilities[:, columns] = model.calibrated(inputs, self._settings.get("threads"))
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def predict(self, X: ArrayLike) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy."""
        weights: Any = sample_weight
        return float(np.average(self.predict(X) == _checked_labels(y), weights=weights))

    def _seed(self) -> int:
        if self.random_state is None:
            return int(np.random.default_rng().integers(2**31))
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31 - 1))
        return operator.index(self.random_state)

    def _takes_images(self, samples: Array, settings: dict[str, Any], pixels: object) -> bool:
        if self.inputs not in ("images", "features", None):
            raise ValueError(f'inputs must be "images" or "features", not {self.inputs!r}.')
        if self.inputs:
            return self.inputs == "images"
        recipe = self.recipe if isinstance(self.recipe, Recipe) else load_recipe(self.recipe)
        keys = {key: value for key, value in settings.items() if key not in ("seed", "start", "threads")}
        recipe = recipe.changed(split_own(keys, Own())[0])
        needs_maps = any(isinstance(spec, Conv | MaxPool | AvgPool | Patches) for spec in walk(recipe.layers))
        return samples.ndim > 2 or pixels is not None or needs_maps or recipe.augment != Augment()

    def _as_bytes(self, samples: Array) -> Array:
        """Each feature gets the 256 levels to itself. A square number of them is laid out as a square."""
        assert self._ranges
        least, most = self._ranges
        spans = np.where(most > least, most - least, np.inf)
        above_least = samples.reshape(len(samples), -1) - least
        shares = above_least / spans
        levels = np.rint(255 * shares.clip(0, 1)).astype(np.uint8)
        return np.asarray(levels.reshape(len(samples), square_side(len(least)) or 1, -1))


def _ranges(samples: Array) -> tuple[Array, Array]:
    """Each feature's least and greatest value. One wild value must not squeeze all the others into one level."""
    ordered = np.sort(samples, axis=0)
    odd = min(math.ceil(_ODD_SHARE * len(samples)), len(samples) // 10)
    inner_span = ordered[-1 - odd].astype(float) - ordered[odd]
    reach = _FAR_OUT * np.where(inner_span > 0, inner_span, np.inf)
    is_tame = (ordered >= ordered[odd] - reach) & (ordered <= ordered[-1 - odd] + reach)
    tame = np.where(is_tame, ordered, ordered[odd])
    return tame.min(axis=0).astype(float), tame.max(axis=0).astype(float)


def _column_names(X: Any) -> Array | None:
    """A DataFrame's, if they are text."""
    names = list(getattr(X, "columns", ()))
    return np.array(names, object) if names and all(isinstance(name, str) for name in names) else None


def _check_column_names(names: Array | None, fitted: Array | None) -> None:
    if names is None or fitted is None or names.tolist() == fitted.tolist():
        return
    message = "The feature names should match those that were passed during fit.\n"
    differences = {
        "unseen at fit time": set(names) - set(fitted),
        "seen at fit time, yet now missing": set(fitted) - set(names),
    }
    for what, odd in differences.items():
        if odd:
            message += f"Feature names {what}:\n" + "".join(f"- {name}\n" for name in sorted(odd)[:5])
    if not any(differences.values()):
        message += "Feature names must be in the same order as they were in fit.\n"
    raise ValueError(message)


# scikit-learn's own checks look for some of these words.
def _checked(X: Any) -> Array:
    if hasattr(X, "toarray"):
        raise TypeError("X is a sparse matrix. Convert it with X.toarray().")
    samples = np.asarray(X)
    if samples.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if samples.dtype.kind not in "buif":
        samples = samples.astype(float)
    if samples.ndim < 2:
        raise ValueError("X needs a row or an image for each sample. Reshape your data.")
    if not samples.size:
        raise ValueError(f"X has 0 feature(s) (shape={samples.shape}) while a minimum of 1 is required.")
    if not np.isfinite(samples).all():
        raise ValueError("X holds NaN or inf. Replace or remove them.")
    return samples


def _checked_labels(y: ArrayLike) -> Array:
    labels = np.asarray(y)
    if not labels.ndim or labels.size != len(labels):
        raise ValueError(f"y should be a 1d array with one label for each sample, not of the shape {labels.shape}.")
    if labels.dtype.kind == "f" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise ValueError("Unknown label type: continuous. y must hold classes.")
    return labels.ravel()
