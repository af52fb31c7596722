"""Lists the files in a folder or zip, and tells from their first bytes what they hold."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePath
from typing import Literal

from mnistnn.core import limits
from mnistnn.core.array_files import File, describe, open_unzipped, read_whole
from mnistnn.core.errors import MnistnnError

Kind = Literal["idx", "npy", "zip", "text"]  # an .npz is a zip of .npy files
Listing = dict[PurePath, File]  # by their names within the folder or zip

_KINDS: dict[Kind, bytes] = {"idx": rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]", "npy": rb"\x93NUMPY", "zip": rb"PK[\3\5]"}
_AS_NPZ = "and save them with numpy.savez(FILE, x_train=images, y_train=labels)"
_UNREAD = [  # how each starts, what it is, and the way to convert it
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook or another Office file", "Save it as CSV"),
    (rb"MATLAB", "a MATLAB file", f"Load its arrays with scipy.io.loadmat, set the images upright, {_AS_NPZ}"),
    (rb"\x89HDF", "an HDF5 file", f"Load its arrays with h5py, {_AS_NPZ}"),
    (rb"PAR1", "a Parquet file", f"Load its images and labels with pandas.read_parquet, {_AS_NPZ}"),
    (rb"ARROW1|\xff{4}", "an Arrow file", f"Load its images and labels with pyarrow, {_AS_NPZ}"),
    (rb"\x80[\2-\5]|\(+[cdl]", "a pickle, which is unsafe to open", f"If you trust it, load its arrays {_AS_NPZ}"),
    (rb"(?i)(?:\s|%[^\n]*\n)*+@relation", "an ARFF file", "Save the lines after its @data line as a CSV file"),
    (rb"\S+ +\d+:\S+ +\d+:", "a libsvm file", f"Load its arrays with sklearn.datasets.load_svmlight_file, {_AS_NPZ}"),
    (rb"\s*(\{\s*\"|\[\s*[\[{])", "a JSON file", f"Load its arrays with json.load, {_AS_NPZ}"),
    (rb"BZh\d|\xfd7zXZ|7z\xbc\xaf|Rar!|\x1f\x9d|(?s:.{257})ustar", "an archive that is no zip", "Unpack it first"),
    (rb"%PDF", "a PDF file", "Save its pages as pictures"),
    (
        rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\0|MM\0\*|RIFF|.{4}ftyp",
        "a picture",
        "Give a folder with a subfolder for each class",
    ),
]
_UNREAD_ZIPS = [  # a file within each, and the same
    (r"xl/workbook\.\w+", "an Excel workbook", "Save it as CSV"),
    (r"content\.xml", "an OpenDocument file", "Save it as CSV"),
    (r"[^/]+/data\.pkl", "a PyTorch pickle", f"If you trust it, load its tensors with torch.load, {_AS_NPZ}"),
]


def start_of(file: File) -> bytes:
    with open_unzipped(file) as stream:
        return stream.read(1 << 16)


def kind_of(file: File) -> Kind:
    """Refuses any other kind, by its name if it is well known."""
    start = start_of(file)
    for kind, signature in _KINDS.items():
        if re.match(signature, start):
            return kind
    if found := describe(start):
        remedy = "Fetch the real file with: git lfs pull" if "LFS" in found else "Download or copy it again."
        raise MnistnnError(f"{file} is {found}, not data. {remedy}")
    for signature, name, remedy in _UNREAD:
        if re.match(signature, start):
            raise MnistnnError(f"{file} is {name}. mnistnn does not read that as data. {remedy}.")
    return "text"


def files_in_folder(folder: Path) -> Listing:
    """At any depth, without what is hidden and what archivers add."""
    found = list(islice(_walk(folder), limits.DATA_FILES + 1))
    if len(found) > limits.DATA_FILES:
        raise MnistnnError(f"{folder} is past the limit of {limits.DATA_FILES:,} files. Name a folder within it.")
    depth = len(folder.parts)
    return {PurePath(*path.parts[depth:]): path for path in found}


def files_in_zip(file: File) -> Listing:
    try:
        archive = zipfile.ZipFile(file if isinstance(file, Path) else io.BytesIO(read_whole(file)))
    except zipfile.BadZipFile, ValueError, RuntimeError:
        raise MnistnnError(f"{file} is a damaged or cut zip or .npz file. Download or copy it again.") from None
    archive.filename = str(file)
    names = sorted(archive.namelist())
    for signature, name, remedy in _UNREAD_ZIPS:
        if any(re.fullmatch(signature, member) for member in names):
            raise MnistnnError(f"{file} is {name}. mnistnn does not read that as data. {remedy}.")
    root = zipfile.Path(archive).root
    members = {PurePath(name.replace("\\", "/")): name for name in names if not name.endswith(("/", "\\"))}
    return {path: zipfile.Path(root, name) for path, name in members.items() if not any(map(_is_hidden, path.parts))}


def on_disk(file: File) -> Path:
    """The file itself, or the outermost zip that holds it."""
    if isinstance(file, Path):
        return file
    archive = Path(str(file.root.filename))
    return next((path for path in (archive, *archive.parents) if path.is_file()), archive)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(path for path in folder.iterdir() if not _is_hidden(path.name)):
        if path.is_file():
            yield path
        elif path.is_dir() and not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
            yield from _walk(path)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")
