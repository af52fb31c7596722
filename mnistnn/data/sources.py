"""Finds the reader for a `--data` argument."""

import os
from pathlib import Path

from mnistnn.core.errors import MnistnnError, suggestion
from mnistnn.data import idx
from mnistnn.data.catalogue import CATALOGUE, DEBIAN_FASHION, PACKAGED_MNIST, cache_folder
from mnistnn.data.dataset import Dataset
from mnistnn.model.image_stats import ImageStats


def load_data(source: str | Path = "mnist", style: ImageStats | None = None) -> Dataset:
    """A data set by name, or from a folder of IDX files, an `.npz`, a table or a folder of pictures.

    Pictures are prepared in `style`: pass a model's, or leave it out for MNIST's.
    """
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib would refuse a file named ~x.csv)
    if isinstance(source, str) and (source in CATALOGUE or (source.lower() in CATALOGUE and not path.exists())):
        return _load_named(source.lower())
    dataset = _open_folder(path, style or ImageStats()) if path.is_dir() else _open_file(path)
    # Weights files remember their source and get passed on, so the user's own name stays out of it.
    whole, home = path.resolve(), Path.home().resolve()
    dataset.source = str("~" / whole.relative_to(home) if home.name and whole.is_relative_to(home) else whole)
    return dataset


def _open_folder(path: Path, style: ImageStats) -> Dataset:
    if files := idx.find_files(path):
        return idx.open_files(files, str(path))
    from mnistnn.data.picture_folders import open_folder

    return open_folder(path, style)


def _open_file(path: Path) -> Dataset:
    if not path.is_file():
        hint = suggestion(str(path), CATALOGUE) or " Check --data."
        raise MnistnnError(f"{path} is not a file, a folder or the name of a data set.{hint}")
    if path.suffix.lower() == ".npz":
        from mnistnn.data.npz import open_npz

        return open_npz(path)
    from mnistnn.data.tables import open_table

    return open_table(path)


def _load_named(name: str) -> Dataset:
    entry = CATALOGUE[name]
    # MNIST comes with the package, so no state of the cache can get in the way of the main job.
    folders = [PACKAGED_MNIST] if name == "mnist" else [cache_folder() / entry.folder]
    for folder in folders + [DEBIAN_FASHION] * (name == "fashion"):
        files = idx.find_files(folder, name if entry.folder == "emnist" else None)
        if len(files) == 4:
            return idx.open_files(files, name, name)
    raise MnistnnError(f"{name} is not in {folders[0]} yet. Fetch it with: mnistnn download {name}")
