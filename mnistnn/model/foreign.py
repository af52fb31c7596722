"""Other tools' weights files. They are not read, but named, so that nobody takes them for damaged."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

_BY_FIRST_BYTES = {
    rb"\x89HDF": "an HDF5 file, as Keras writes",
    rb".{4}\0{4}\{\s*\"": "a safetensors file",
    rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x3a]": "an ONNX file",
    rb".{4}TFL3": "a TensorFlow Lite file",
    rb"GGUF": "a GGUF file",
    rb"MATLAB": "a MATLAB file",
    rb"\x80[\2-\5]": "a pickle, as scikit-learn and old versions of PyTorch write",
}
_BY_MEMBER = {r"[^/]+/data\.pkl": "a PyTorch file", r"model\.weights\.h5": "a Keras file"}


def foreign_kind(path: Path) -> str | None:
    with suppress(OSError, zipfile.BadZipFile, ValueError, RuntimeError), path.open("rb") as file:
        start = file.read(32)
        for signature, kind in _BY_FIRST_BYTES.items():
            if re.match(signature, start, re.DOTALL):
                return kind
        members = zipfile.ZipFile(file).namelist()
        for pattern, kind in _BY_MEMBER.items():
            if any(re.fullmatch(pattern, member) for member in members):
                return kind
    return None
