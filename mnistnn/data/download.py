"""Fetches a data set from the first mirror that has the true files."""

import gzip
import hashlib
import io
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import requests
import urllib3

from mnistnn.core.array_files import CHUNK_BYTES, GZIP_MAGIC, describe
from mnistnn.core.errors import MnistnnError, warn
from mnistnn.core.files import check_writable, write_bytes, write_whole
from mnistnn.core.version import __version__
from mnistnn.data.catalogue import CATALOGUE, PACKAGED_MNIST, Archive

TIMEOUT = 10, 30  # seconds: to connect, and for each piece
PAUSES = 0.0, 0.5, 1.5  # seconds before each try of a mirror
_LARGEST_UNZIPPED = 47_040_016  # of the files that hosts unzip or recompress

OnProgress = Callable[[Archive, int], None]  # the file, and its bytes so far


class _Refused(Exception):
    """A mirror did not deliver. `passing` says whether another try could go better."""

    def __init__(self, reason: str, passing: bool = False) -> None:
        super().__init__(reason)
        self.passing = passing


def download(name: str, root: Path, mirrors: tuple[str, ...] = (), on_progress: OnProgress = lambda *_: None) -> Path:
    """Makes sure that the data set is whole in its folder under `root`, and returns that folder."""
    entry = CATALOGUE[name]
    folder = root / entry.folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise MnistnnError(f"Cannot create {folder}: {error.strerror}. Use --dir or MNISTNN_DATA.") from None
    usable = list(mirrors or entry.mirrors)
    for archive in entry.archives:
        path = folder / archive.name
        if _is_cached(path, archive):
            continue
        check_writable(path)
        # A mirror that has failed is not asked for the other files.
        while usable and not _try_mirror(f"{usable[0].rstrip('/')}/{archive.name}", path, archive, on_progress):
            usable.pop(0)
        if usable:
            continue
        if name != "mnist":
            raise MnistnnError(f"No mirror delivered {archive.name}. Try again later, or name another with --mirror.")
        warn(f"No mirror delivered {archive.name}, so the packaged copy was used.")
        write_bytes(path, (PACKAGED_MNIST / archive.name).read_bytes())
    if entry.folder == "emnist":
        _unpack_split(folder / entry.archives[0].name, name)
    return folder


def _is_cached(path: Path, archive: Archive) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            _verified(file, archive)
    except _Refused as refusal:
        warn(f"{path} is {refusal}, so it is being replaced.")
        path.unlink(missing_ok=True)
        return False
    return True


def _try_mirror(url: str, path: Path, archive: Archive, on_progress: OnProgress) -> bool:
    for pause in PAUSES:
        time.sleep(pause)
        try:
            with tempfile.TemporaryFile(dir=path.parent) as received:
                _receive(url, received, archive, on_progress)
                content = _verified(received, archive)
                with write_whole(path) as file:
                    shutil.copyfileobj(content, file)
            return True
        except _Refused as refusal:
            reason = str(refusal)
            if not refusal.passing:
                break
    warn(f"Skipped {url}: {reason}.")
    return False


def _receive(url: str, file: IO[bytes], archive: Archive, on_progress: OnProgress) -> None:
    headers = {"User-Agent": f"mnistnn/{__version__}", "Accept-Encoding": "identity"}
    try:
        with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
            if not response.ok:
                status = response.status_code
                raise _Refused(f"HTTP {status} {response.reason}", passing=status >= 500 or status in (408, 429))
            # The bytes as sent: "Content-Encoding: gzip" may mean a second wrapping, or merely the file's own.
            for piece in response.raw.stream(1 << 16, decode_content=False):
                file.write(piece)
                on_progress(archive, file.tell())
                if file.tell() > archive.size + _LARGEST_UNZIPPED:
                    raise _Refused("far larger than the true file")
    except requests.Timeout, urllib3.exceptions.TimeoutError:
        raise _Refused("no answer in time") from None
    except urllib3.exceptions.HTTPError:
        raise _Refused(f"a cut transfer, after {file.tell():,} bytes", passing=True) from None
    except requests.ConnectionError as error:
        secure = isinstance(error, requests.exceptions.SSLError)
        raise _Refused("no trusted connection" if secure else "no connection", passing=not secure) from None
    except requests.RequestException as error:
        raise _Refused(str(error).rstrip(".")) from None


def _verified(file: IO[bytes], archive: Archive) -> IO[bytes]:
    """The true content, from its start: the file itself, or what is under its wrappings of gzip."""
    layers = [file]
    for _ in range(3):  # as sent, unzipped, and unzipped again
        file.seek(0)
        digest = hashlib.sha256()
        while piece := file.read(CHUNK_BYTES):
            digest.update(piece)
        if digest.hexdigest() in (archive.sha256, archive.unzipped_sha256):
            # A file named .gz should be one, for other programs' sake.
            if digest.hexdigest() == archive.unzipped_sha256:
                file.seek(0)
                file = layers[-2] if len(layers) > 1 else io.BytesIO(gzip.compress(file.read(), 1))
            file.seek(0)
            return file
        file.seek(0)
        start = file.read(64)
        if not start.startswith(GZIP_MAGIC):
            break
        file.seek(0)
        try:
            file = io.BytesIO(gzip.GzipFile(fileobj=file, mode="rb").read(archive.size + _LARGEST_UNZIPPED))
        except EOFError, gzip.BadGzipFile, zlib.error:
            raise _Refused("a cut or damaged gzip file", passing=True) from None
        layers.append(file)
    raise _Refused(f"{found}, not the data" if (found := describe(start)) else "not the true file (its hash is wrong)")


def _unpack_split(bundle: Path, name: str) -> None:
    """All of EMNIST's splits come in one zip file, which is kept for the next."""
    with zipfile.ZipFile(bundle) as archive:
        for split in ("train", "test"):
            for part in ("images-idx3", "labels-idx1"):
                member = f"{name}-{split}-{part}-ubyte.gz"
                with archive.open(f"gzip/{member}") as source, write_whole(bundle.parent / member) as file:
                    shutil.copyfileobj(source, file)
