"""Writers of the formats that the product reads, made from the formats' descriptions."""

import gzip
import struct
from pathlib import Path

import numpy as np

CODES = {"uint8": 0x08, "int16": 0x0B, "int32": 0x0C, "float32": 0x0D, "float64": 0x0E}


def idx_bytes(array):
    header = bytes([0, 0, CODES[array.dtype.name], array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_idx_folder(folder, split, pattern="{split}-{kind}-idx{rank}-ubyte", splits=("train", "t10k")):
    for name in splits:
        for kind, array in (("images", split.images), ("labels", split.positions.astype(np.uint8))):
            path = Path(folder, pattern.format(split=name, kind=kind, rank=array.ndim))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(idx_bytes(array)))
    return Path(folder)


def table_rows(split, header=True):
    rows = [[name, *map(str, image.ravel())] for name, image in zip(split.names.tolist(), split.images, strict=True)]
    return [["label", *(f"pixel{index}" for index in range(len(rows[0]) - 1))]] * header + rows


def as_text(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def write_table(path, split):
    Path(path).write_text(as_text(table_rows(split)), encoding="utf-8")
    return Path(path)
