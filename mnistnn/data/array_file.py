"""One table or array in a data set's folder, and what its name and its first bytes say about it."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from mnistnn.core.array_files import File, open_unzipped, read_npy, read_npy_header
from mnistnn.data.catalogue import CATALOGUE
from mnistnn.data.file_kinds import Kind, start_of
from mnistnn.data.idx import read_idx, read_idx_header
from mnistnn.data.intake import Raw, Wanted
from mnistnn.data.names import SPLIT_WORDS, split_of, words_of
from mnistnn.images.shapes import square_side
from mnistnn.nn.layers import Array
lazy from mnistnn.data.parquet import ParquetFiles
lazy from mnistnn.data.tables import TableFile

LABEL_WORDS = {"y", "label", "labels", "lbl", "lbls", "target", "targets"}
_IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data", "features", "inputs", "pixels"}
_FORMAT_WORD = re.compile(r"idx\d|ubyte|int|gz|gzip|zip|np[yz]|[ct]sv|txt|raw|set")
_SHARD_NUMBER = re.compile(r"(-\d+-of-\d+(-\w+)?|(?<=/)\d+)(?=\.parquet$)")  # as Hugging Face numbers a split's files
_MOST_ONE_HOT = 100  # columns
_ROW_OF_NUMBERS = rb'(?<![\d.])(?:[-+\d.eE"]++[,;|\t ]++){%d}'


@dataclass(eq=False)
class ArrayFile:
    name: PurePath  # within the source
    file: File
    kind: Kind

    @cached_property
    def words(self) -> list[str]:
        return words_of(_SHARD_NUMBER.sub("", str(self.name)))

    @cached_property
    def split(self) -> str | None:
        return split_of(self.name)

    @cached_property
    def subject(self) -> frozenset[str]:
        """The words that it shares with the other files of its data set."""
        rest = set(self.words) - SPLIT_WORDS.keys() - LABEL_WORDS - _IMAGE_WORDS
        return frozenset(word for word in rest if word.isdigit() or not _FORMAT_WORD.fullmatch(word))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        if self.kind in ("text", "parquet"):
            return ()
        with open_unzipped(self.file) as stream:
            return (read_idx_header if self.kind == "idx" else read_npy_header)(stream, self.file)[0]

    @cached_property
    def has_images(self) -> bool:
        if self.kind == "text":
            fewest = 63 if self.named_as_labels else 15  # one-hot labels make rows of numbers too
            return bool(re.search(_ROW_OF_NUMBERS % fewest, start_of(self.file).replace(b"\0", b"")))
        if self.kind == "parquet":
            return True
        if self.named_as_labels:
            return len(self.shape) > 2 and self.shape[2] > 1
        if len(self.shape) != 2:
            return len(self.shape) > 2
        width = self.shape[1]
        return width > _MOST_ONE_HOT or (width > 10 and bool(square_side(width))) or self._is_named_as_images()

    @cached_property
    def has_labels(self) -> bool:
        return not self.has_images and (self.named_as_labels or len(self.shape) in (1, 2))

    @property
    def holds_its_labels(self) -> bool:
        if self.kind == "parquet":
            return ParquetFiles([self.file]).has_labels()
        return self.kind == "text" and bool(self.table.layout.label)

    @cached_property
    def named_as_labels(self) -> bool:
        return next((word in LABEL_WORDS for word in self.words[::-1] if word in LABEL_WORDS | _IMAGE_WORDS), False)

    def _is_named_as_images(self) -> bool:
        """With an image in each column, a few of them are no wider than one-hot labels."""
        return bool(_IMAGE_WORDS & set(words_of(self.name.name)) and square_side(self.shape[0]) and self.shape[0] > 10)

    @cached_property
    def table(self) -> TableFile:
        return TableFile(self.file)

    def read(self, wanted: Wanted) -> Raw:
        """Its images, and for a table what stands beside them."""
        if self.kind == "text":
            raw = self.table.read()
            del self.table  # its lines take more memory than its images
        elif self.kind == "parquet":
            raw = ParquetFiles([self.file]).read(wanted)
        else:
            raw = Raw(str(self.file), self.array())
        return raw._replace(on_their_side=bool(self.emnist_set))

    @cached_property
    def emnist_set(self) -> str | None:
        """The part of EMNIST whose published name it has."""
        return next((name for name in CATALOGUE if name.startswith("emnist") and name in "-".join(self.words)), None)

    def array(self) -> Array:
        if self.kind == "idx":
            return read_idx(self.file)
        with open_unzipped(self.file) as stream:
            return read_npy(stream, self.file)
