"""The weights file: named arrays and one JSON entry in an `.npz`. See `docs/weights.md`."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mnistnn.core.array_files import Npz
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.model.metadata import Metadata
from mnistnn.model.migration import migrated
from mnistnn.model.paths import found_from, way_from, with_paths
from mnistnn.nn.layers import Array
lazy from mnistnn.model.foreign import foreign_kind

FORMAT = 3  # `migration` brings the earlier ones up to it
_METADATA_BYTES = 64 << 20
_HOW_TO_IMPORT = """To import the textbook's two matrices, run this in Python:
    network = mnistnn.NeuralNetwork(784, 200, 10, 0.1)  # with your own sizes
    network.W, network.V = numpy.load("wih.npy"), numpy.load("who.npy")
    network.save("weights.npz")"""


def pack(path: Path, metadata: Metadata, arrays: dict[str, Array]) -> bytes:
    """The contents of a file that is to lie at `path`."""
    # Every key of the recipe is written out, so that no later change of a default can reach this file.
    table = msgspec.to_builtins(with_paths(metadata, partial(way_from, path)))
    entries: dict[str, Any] = {"mnistnn": np.array(msgspec.json.encode({"format": FORMAT} | table).decode()), **arrays}
    np.savez(content := io.BytesIO(), **entries)
    return content.getvalue()


def open_weights(path: Path) -> Npz:
    if path.suffix.lower() == ".npy" and path.is_file():
        raise MnistnnError(f"{path} is one array, not a weights file. {_HOW_TO_IMPORT}")
    try:
        archive = Npz(path)
    except MnistnnError:
        _refuse_foreign(path)
        raise
    if "mnistnn" not in archive.names:
        _refuse_foreign(path)
    return archive


def _refuse_foreign(path: Path) -> None:
    if kind := foreign_kind(path):
        raise MnistnnError(
            f"{path} is {kind}, which mnistnn does not read. Give the .npz file that `mnistnn train` wrote."
        )


def read_metadata(archive: Npz) -> Metadata:
    path = archive.path
    if "mnistnn" not in archive.names:
        raise MnistnnError(
            f"{path} is not a weights file of mnistnn: it holds {listing(archive.names, 5) or 'no arrays'}. "
            + (_HOW_TO_IMPORT if {"wih", "W"} & set(archive.names) else "Make one with: mnistnn train")
        )
    text = str(archive.read("mnistnn", _METADATA_BYTES))
    try:
        table = msgspec.json.decode(text, type=dict[str, Any])
        version = msgspec.convert(table.get("format"), int)
        if 1 <= version <= FORMAT:
            metadata = msgspec.convert(table if version == FORMAT else migrated(table), Metadata)
            return with_paths(metadata, partial(found_from, path))
    except (msgspec.DecodeError, MnistnnError, RecursionError, UnicodeError) as error:
        raise damaged(path, error) from None
    raise MnistnnError(f"{path} has format {version}; this release reads up to format {FORMAT}. Upgrade mnistnn.")


def read_arrays(archive: Npz, arrays: dict[str, Array]) -> None:
    """Fills `arrays` with the file's arrays of the same names."""
    path = archive.path
    remedy = "Use another copy, or train again."
    for name, array in arrays.items():
        if name not in archive.names:
            raise MnistnnError(f"{path} lacks the array `{name}`. {remedy}")
        stored = archive.read(name, 8 * array.size)
        if stored.shape != array.shape or stored.dtype.kind != array.dtype.kind:
            raise MnistnnError(
                f"{path}: `{name}` is {stored.dtype} of shape {stored.shape}, "
                f"but its recipe needs {array.dtype} of shape {array.shape}. {remedy}"
            )
        with np.errstate(all="ignore"):
            array[...] = stored
        if not np.isfinite(array).all():
            raise MnistnnError(f"{path}: `{name}` holds nan or infinite values. {remedy}")


def damaged(path: Path, error: Exception) -> MnistnnError:
    return MnistnnError(f"{path} has a damaged description ({error}). Use another copy.")
