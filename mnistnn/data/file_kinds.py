"""Lists the files in a folder or zip, and tells from their first bytes what they hold."""

import io
import re
import zipfile
from pathlib import Path, PurePath
from typing import Literal

from mnistnn.core.array_files import File, describe, open_unzipped, read_whole
from mnistnn.core.errors import MnistnnError
from mnistnn.core.folders import files_under, is_hidden
from mnistnn.core.text import encoding_of

Kind = Literal["idx", "npy", "zip", "parquet", "text"]  # an .npz is a zip of .npy files
Listing = dict[PurePath, File]  # by their names within the folder or zip

_UTF8_FLAG = 0x800
_KINDS: dict[Kind, bytes] = {
    "idx": rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]",
    "npy": rb"\x93NUMPY",
    "zip": rb"PK[\3\5]",
    "parquet": rb"PAR1",
}
_AS_NPZ = "and save them with numpy.savez(FILE, x_train=images, y_train=labels)"
_UNREAD = [  # how each starts, what it is, and the way to convert it
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook or another Office file", "Save it as CSV"),
    (rb"MATLAB", "a MATLAB file", f"Load its arrays with scipy.io.loadmat, {_AS_NPZ}"),
    (rb"\x89HDF", "an HDF5 file", f"Load its arrays with h5py, {_AS_NPZ}"),
    (rb"ARROW1|\xff{4}", "an Arrow file", "Load it with pyarrow or `datasets`, and save it as Parquet"),
    (rb"\x80[\2-\5]|\(+[cdl]", "a pickle, which is unsafe to open", f"If you trust it, load its arrays {_AS_NPZ}"),
    (rb"(?i)(?:\s|%[^\n]*\n)*+@relation", "an ARFF file", "Save the lines after its @data line as a CSV file"),
    (
        rb"\S+ +\d+:\S+ +\d+:",
        "a libsvm file",
        f"Load it with sklearn.datasets.load_svmlight_file, call .toarray() on the images, {_AS_NPZ}",
    ),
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
    depth = len(folder.parts)
    return {PurePath(*path.parts[depth:]): path for path in files_under(folder)}


def files_in_zip(file: File) -> Listing:
    try:
        archive = _open_zip(file)
    except zipfile.BadZipFile, ValueError, RuntimeError:
        raise MnistnnError(f"{file} is a damaged or cut zip or .npz file. Download or copy it again.") from None
    archive.filename = str(file)
    names = sorted(archive.namelist())
    for signature, name, remedy in _UNREAD_ZIPS:
        if any(re.fullmatch(signature, member) for member in names):
            raise MnistnnError(f"{file} is {name}. mnistnn does not read that as data. {remedy}.")
    root = zipfile.Path(archive).root
    members = {PurePath(name.replace("\\", "/")): name for name in names if not name.endswith(("/", "\\"))}
    return {path: zipfile.Path(root, name) for path, name in members.items() if not any(map(is_hidden, path.parts))}


def _open_zip(file: File) -> zipfile.ZipFile:
    source = file if isinstance(file, Path) else io.BytesIO(read_whole(file))
    archive = zipfile.ZipFile(source)
    # Names that are not flagged as UTF-8 are in whatever encoding the computer that packed them used.
    unflagged = (info.orig_filename for info in archive.infolist() if not info.flag_bits & _UTF8_FLAG)
    names = "\n".join(unflagged).encode("cp437")
    if names.isascii():
        return archive
    archive.close()
    if not (encoding := encoding_of(names, western="cp437")):
        raise MnistnnError(f"{file} has names in an encoding that it does not state. Unpack it, and give the folder.")
    return zipfile.ZipFile(source, metadata_encoding=encoding)


def on_disk(file: File) -> Path:
    """The file itself, or the outermost zip that holds it."""
    if isinstance(file, Path):
        return file
    archive = Path(str(file.root.filename))
    return next((path for path in (archive, *archive.parents) if path.is_file()), archive)
