"""An estimator for scikit-learn's cross-validation, searches and pipelines. It works without scikit-learn too."""

import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
lazy from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

from mnistnn.data.dataset import Dataset, Split
from mnistnn.model.model import PREPARED
from mnistnn.model.recipe import Recipe
from mnistnn.nn.layers import Array
from mnistnn.training.run import train

_SMALLEST_IMAGE = 64  # pixels


class Classifier:
    """`settings` are those of `mnistnn.train`. A nested key is spelt as scikit-learn does: `optimizer__momentum`."""

    def __init__(self, recipe: str | Path | Recipe = "dense", **settings: Any) -> None:
        self.recipe = recipe
        self._settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"recipe": self.recipe, **self._settings}

    def set_params(self, **params: Any) -> Self:
        self.recipe = params.pop("recipe", self.recipe)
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
        features = samples[0].size
        names = tuple(map(str, classes.tolist()))
        side = math.isqrt(features)
        shape = samples.shape[1:3] if samples.ndim > 2 else (side, side) if side * side == features else (1, features)
        if (samples.ndim > 2 or side * side == features >= _SMALLEST_IMAGE) and samples.min() >= 0:
            self._ranges = None
            split = replace(Dataset.from_arrays(samples, positions).train, classes=names)
        else:
            # Not pixels, but what a scaler or a PCA has made of them: each feature gets the 256 levels to itself.
            self._ranges = samples.min(axis=0).astype(float), np.ptp(samples.astype(float), axis=0)
            split = Split(self._as_bytes(samples).reshape(len(samples), shape[0], -1), positions, names)
        settings = {key.replace("__", "."): value for key, value in self._settings.items()}
        self.model_ = train(self.recipe, Dataset("(arrays)", lambda: split), **settings)
        self.classes_ = classes
        self.n_features_in_ = features
        return self

    def predict_proba(self, X: ArrayLike) -> Array:
        """(samples, classes), calibrated, in the order of `classes_`."""
        if not hasattr(self, "model_"):
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", ValueError)
            raise error("This Classifier is not fitted yet. Call `fit` first.")
        samples = _checked(X)
        threads = self._settings.get("threads")
        if samples[0].size != self.n_features_in_:
            expected = f"Classifier is expecting {self.n_features_in_} features as input"
            raise ValueError(f"X has {samples[0].size} features, but {expected}.")
        model = self.model_.in_float64()  # in float32, the last digits depend on a sample's place among the others
        if self._ranges is None:
            known = model.probabilities(samples, threads)
        else:
            images = self._as_bytes(samples).reshape(-1, *self.model_.metadata.image_stats.shape)
            known = model.probabilities(images, threads, pixels=PREPARED)
        # A recipe may learn only some of the classes.
        names = list(map(str, self.classes_.tolist()))
        probabilities = np.zeros((len(samples), len(self.classes_)))
        probabilities[:, [names.index(name) for name in self.model_.classes]] = known
        return np.asarray(probabilities / probabilities.sum(axis=1, keepdims=True))

    def predict(self, X: ArrayLike) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy."""
        weights: Any = sample_weight
        return float(np.average(self.predict(X) == _checked_labels(y), weights=weights))

    def _as_bytes(self, samples: Array) -> Array:
        assert self._ranges
        least, span = self._ranges
        shares = ((samples - least) / np.where(span, span, np.inf)).clip(0, 1)
        return np.asarray(np.rint(255 * shares), np.uint8)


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
