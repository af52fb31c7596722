"""The weights file: named arrays and one JSON entry in an `.npz`. See `docs/weights.md`."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mnistnn.arrays import Npz
from mnistnn.errors import MnistnnError, listing
from mnistnn.files import write_whole
from mnistnn.model import Info, Model

FORMAT = 1
PACKAGED_NAME = "handwriting"
PACKAGED = Path(__file__).parent / "handwriting" / "model.npz"
_INFO_BYTES = 64 << 20


def save_model(model: Model, path: Path, *, keep_earlier: bool = False) -> None:
    # Every key of the recipe is written out, so that no later change of a default can reach this file.
    info = msgspec.json.encode({"format": FORMAT} | msgspec.to_builtins(model.info))
    entries: dict[str, Any] = {"mnistnn": np.array(info.decode()), **model.network.arrays}
    with write_whole(path, keep_earlier=keep_earlier) as file:
        np.savez(file, **entries)


def load_model(path: str | Path = PACKAGED_NAME) -> Model:
    """The model in a weights file. The name `handwriting` stands for the packaged model."""
    archive = Npz(PACKAGED if str(path) == PACKAGED_NAME and not Path(path).is_file() else Path(path))
    if "mnistnn" not in archive.names:
        raise MnistnnError(
            f"{path} is not a weights file of mnistnn: it holds {listing(archive.names, 5) or 'no arrays'}. "
            "Make one with: mnistnn train"
        )
    text = str(archive.read("mnistnn", _INFO_BYTES))
    try:
        table = msgspec.json.decode(text, type=dict[str, Any])
        version = msgspec.convert(table.get("format"), int)
        model = Model(msgspec.convert(table, Info)) if version == FORMAT else None
    except (msgspec.DecodeError, MnistnnError, RecursionError, UnicodeError) as error:
        raise MnistnnError(f"{path} has a damaged description ({error}). Use another copy.") from None
    if model is None:
        raise MnistnnError(f"{path} has format {version}; this release reads format {FORMAT}. Upgrade mnistnn.")

    for name, array in model.network.arrays.items():
        if name not in archive.names:
            raise MnistnnError(f"{path} lacks the array `{name}`. Use another copy, or train again.")
        stored = archive.read(name, 8 * array.size)
        if stored.shape != array.shape or stored.dtype.kind != "f":
            raise MnistnnError(
                f"{path}: `{name}` is {stored.dtype} of shape {stored.shape}, "
                f"but its recipe needs floats of shape {array.shape}. Use another copy, or train again."
            )
        with np.errstate(all="ignore"):
            array[...] = stored
        if not np.isfinite(array).all():
            raise MnistnnError(f"{path}: `{name}` holds nan or infinite values. Use another copy, or train again.")
    return model
