"""Images and labels in an `.npz` file, as Keras keeps them: x_train, y_train, x_test, y_test."""

from functools import partial
from pathlib import Path

import numpy as np

from mnistnn.core.array_files import Npz
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.core.pixels import as_images, with_dark_background
from mnistnn.data.dataset import Dataset, Split


def open_npz(path: Path) -> Dataset:
    archive = Npz(path)
    spelt = {name.lower(): name for name in archive.names}

    def read(x: str, y: str) -> Split:
        if y not in spelt:
            raise MnistnnError(f"{path} has `{spelt[x]}` but no `{y}`. Save the labels under that name.")
        origin = f"{path}: `{spelt[x]}`"
        images, labels = as_images(archive.read(spelt[x]), origin), archive.read(spelt[y])
        if labels.ndim == 2 and labels.size and labels.dtype.kind in "buif" and (labels.sum(axis=1) == 1).all():
            labels = labels.argmax(axis=1) if labels.shape[1] > 1 else labels  # one-hot, from to_categorical
        if labels.dtype.kind not in "buifSU" or labels.ndim == 0 or labels.size != len(labels):
            raise MnistnnError(f"{path}: `{spelt[y]}` has the shape {labels.shape}. Save one label for each image.")
        if labels.dtype.kind == "f" and not np.isfinite(labels).all():
            raise MnistnnError(f"{path}: `{spelt[y]}` has missing labels (nan). Remove those images.")
        return Split.from_names(with_dark_background(images, origin), labels.ravel(), origin)

    found = {x: partial(read, x, "y" + x[1:]) for x in ("x_train", "x", "x_test") if x in spelt}
    if not found:
        raise MnistnnError(f"{path} holds {listing(archive.names, 5)}, but data needs x_train and y_train.")
    return Dataset(str(path), found.get("x_train") or found.get("x"), found.get("x_test"))
