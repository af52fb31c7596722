"""Parquet files: Hugging Face's, with a picture in each row, and plain tables of pixels."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from mnistnn.core.array_files import File, check_size, read_whole
from mnistnn.core.errors import MnistnnError, listing, needing_extra
from mnistnn.data.intake import Raw, Wanted
from mnistnn.data.table_layout import LABEL_NAMES, Layout, find_layout
from mnistnn.nn.layers import Array
lazy from mnistnn.data.picture_sets import LabelledPicture, read_pictures

_LOOKED_AT = 100  # rows
_NO_LABEL = -1  # in a test split of Hugging Face's whose labels are secret


class ParquetFiles:
    """The files of one split."""

    def __init__(self, files: Sequence[File]) -> None:
        self.files = files
        self.origin = str(files[0])

    def has_labels(self) -> bool:
        with self._explained():
            top = next(self._open(self.files[0]).iter_batches(_LOOKED_AT), None)
            if top is None:
                raise MnistnnError(f"{self.origin} has no rows. Use another copy.")
            if not (images := _image_column(top)):
                return bool(self._layout(top).label)
            labels = self._label_column(top, images)
            return labels is not None and set(top[labels].to_pylist()) != {_NO_LABEL}

    def read(self, wanted: Wanted) -> Raw:
        with self._explained():
            opened = [self._open(file) for file in self.files]
            groups = [file.metadata.row_group(n) for file in opened for n in range(file.num_row_groups)]
            check_size(self.origin, sum(group.total_byte_size for group in groups))
            check_size(self.origin, sum(group.num_rows * group.num_columns for group in groups))
            table = pa.concat_tables(file.read() for file in opened)
            if not len(table):
                raise MnistnnError(f"{self.origin} has no rows. Use another copy.")
            if not (images := _image_column(table)):
                return self._from_columns(table)
            labels = self._label_column(table, images)
            return self._from_cells(table[images], _class_names(table, labels) if labels else None, wanted)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with needing_extra("parquet", f"{self.origin} is Parquet, which"):
            damage = (pa.ArrowException, OSError, UnicodeError)
        try:
            yield
        except damage as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise MnistnnError(f"{self.origin} cannot be read ({cause}). Download or copy it again.") from None

    @staticmethod
    def _open(file: File) -> Any:
        return pq.ParquetFile(file if isinstance(file, Path) else pa.BufferReader(read_whole(file)))

    def _label_column(self, table: Any, images: str) -> str | None:
        others = [field.name for field in table.schema if field.name != images and not _holds_images(field.type)]
        found = [name for name in others if name.casefold() in LABEL_NAMES] or others
        if len(found) > 1:
            raise MnistnnError(
                f"{self.origin} has several columns that could be the label ({listing(found)}). Name one `label`."
            )
        return found[0] if found else None

    def _from_cells(self, column: Any, labels: Array | None, wanted: Wanted) -> Raw:
        """Each cell holds an image: a picture file's bytes, or a list of pixels."""
        if pa.types.is_struct(column.type):
            column = pa.chunked_array([chunk.field("bytes") for chunk in column.chunks])
        if column.null_count:
            row = column.is_null().to_pylist().index(True) + 1
            raise MnistnnError(f"{self.origin}, row {row} holds no image. Save the file with its pictures in it.")
        if _is_list(column.type):
            return Raw(self.origin, _nested_values(column.combine_chunks(), self.origin), labels)
        names = [""] * len(column) if labels is None else labels.tolist()
        if None in names:
            raise MnistnnError(f"{self.origin}, row {names.index(None) + 1} has no label. Give it one, or remove it.")
        pictures = [
            LabelledPicture(PurePath(f"row {row}"), content, str(name))
            for row, (content, name) in enumerate(zip(column.to_pylist(), names, strict=True), 1)
        ]
        return read_pictures(self.origin, pictures, wanted)

    def _layout(self, table: Any) -> Layout:
        """That of the same table as CSV."""
        top = table.slice(0, _LOOKED_AT)
        text = io.StringIO()
        csv.writer(text).writerows([top.column_names, *zip(*top.to_pydict().values(), strict=True)])
        return find_layout(dict(enumerate(text.getvalue().splitlines(), 1)), self.origin)

    def _from_columns(self, table: Any) -> Raw:
        layout = self._layout(table)
        order = layout.order or range(len(layout.pixels))
        pixels = np.array([table[layout.pixels[index]].to_numpy() for index in order]).T.copy()
        labels = None
        if layout.label:
            labels = np.array([table[column].to_numpy() for column in layout.label]).T
        ids = None if layout.ids is None else list(map(str, table[layout.ids].to_pylist()))
        return Raw(self.origin, pixels, labels, ids=ids)


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _holds_images(kind: Any) -> bool:
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or _is_list(kind))


def _image_column(table: Any) -> str | None:
    """The first that has a whole image in each cell."""
    return next((field.name for field in table.schema if _holds_images(field.type)), None)


def _nested_values(column: Any, origin: str) -> Array:
    shape = [len(column)]
    while _is_list(column.type):
        lengths = np.unique(column.value_lengths().to_numpy(zero_copy_only=False))
        if len(lengths) != 1:
            raise MnistnnError(f"{origin} has images of different sizes. Give images of one size.")
        shape.append(int(lengths[0]))
        column = column.flatten()
    return np.asarray(column.to_numpy(zero_copy_only=False)).reshape(shape)


def _class_names(table: Any, column: str) -> Array:
    """Hugging Face stores numbers, and their names in the file's description."""
    labels = table[column].to_pylist()
    with suppress(LookupError, TypeError, ValueError):
        names = json.loads(table.schema.metadata[b"huggingface"])["info"]["features"][column]["names"]
        labels = [None if label in (None, _NO_LABEL) else names[label] for label in labels]
    return np.array(labels, object)
