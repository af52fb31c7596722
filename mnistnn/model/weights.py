"""The weights file: named arrays and one JSON entry in an `.npz`. See `docs/weights.md`."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mnistnn.core.array_files import Npz
from mnistnn.core.errors import MnistnnError, listing
from mnistnn.core.files import write_whole
from mnistnn.model.metadata import Metadata
from mnistnn.nn.layers import Array

FORMAT = 2  # format 1 differs only in lacking some keys, which have defaults
_METADATA_BYTES = 64 << 20


def write_weights(path: Path, metadata: Metadata, arrays: dict[str, Array], *, keep_earlier: bool = False) -> None:
    # Every key of the recipe is written out, so that no later change of a default can reach this file.
    text = msgspec.json.encode({"format": FORMAT} | msgspec.to_builtins(metadata)).decode()
    entries: dict[str, Any] = {"mnistnn": np.array(text), **arrays}
    with write_whole(path, keep_earlier=keep_earlier) as file:
        np.savez(file, **entries)


def read_metadata(archive: Npz) -> Metadata:
    path = archive.path
    if "mnistnn" not in archive.names:
        raise MnistnnError(
            f"{path} is not a weights file of mnistnn: it holds {listing(archive.names, 5) or 'no arrays'}. "
            "Make one with: mnistnn train"
        )
    text = str(archive.read("mnistnn", _METADATA_BYTES))
    try:
        table = msgspec.json.decode(text, type=dict[str, Any])
        version = msgspec.convert(table.get("format"), int)
        if 1 <= version <= FORMAT:
            return msgspec.convert(table, Metadata)
    except (msgspec.DecodeError, MnistnnError, RecursionError, UnicodeError) as error:
        raise damaged(path, error) from None
    raise MnistnnError(f"{path} has format {version}; this release reads up to format {FORMAT}. Upgrade mnistnn.")


def read_arrays(archive: Npz, arrays: dict[str, Array]) -> None:
    """Fills `arrays` with the file's arrays of the same names."""
    path, remedy = archive.path, "Use another copy, or train again."
    for name, array in arrays.items():
        if name not in archive.names:
            raise MnistnnError(f"{path} lacks the array `{name}`. {remedy}")
        stored = archive.read(name, 8 * array.size)
        if stored.shape != array.shape or stored.dtype.kind != "f":
            raise MnistnnError(
                f"{path}: `{name}` is {stored.dtype} of shape {stored.shape}, "
                f"but its recipe needs floats of shape {array.shape}. {remedy}"
            )
        with np.errstate(all="ignore"):
            array[...] = stored
        if not np.isfinite(array).all():
            raise MnistnnError(f"{path}: `{name}` holds nan or infinite values. {remedy}")


def damaged(path: Path, error: Exception) -> MnistnnError:
    return MnistnnError(f"{path} has a damaged description ({error}). Use another copy.")
