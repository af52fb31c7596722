"""Downloads, from a server of our own on loopback."""

import gzip
import hashlib
import io
import threading
import time
import zipfile
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from files_for_tests import idx_bytes

from mnistnn import MnistnnError, load_data
from mnistnn.core.errors import MnistnnWarning
from mnistnn.data import download as fetching
from mnistnn.data.catalogue import CATALOGUE, PACKAGED_MNIST, Archive

LABELS = "t10k-labels-idx1-ubyte.gz"
TRUE = (PACKAGED_MNIST / LABELS).read_bytes()


class Mirror(BaseHTTPRequestHandler):
    """The first part of the path says how to behave."""

    def do_GET(self):
        _, manner, name = self.path.split("/")
        self.server.asked[manner] += 1
        body = self.server.extra.get(name) or (PACKAGED_MNIST / name).read_bytes()
        if manner == "missing" or (manner == "flaky" and self.server.asked[manner] == 1):
            self.send_error(404 if manner == "missing" else 503)
            return
        if manner == "silent":
            time.sleep(0.6)
            return
        body = {
            "html": lambda: b"<html>Moved</html>",
            "unzipped": lambda: gzip.decompress(body),
            "twice": lambda: gzip.compress(body),
            "recompressed": lambda: gzip.compress(gzip.decompress(body), 1),
            "altered": lambda: gzip.compress(gzip.decompress(body)[:-1] + b"\1"),
        }.get(manner, lambda: body)()
        self.send_response(200)
        if manner in ("labelled", "twice"):
            self.send_header("Content-Encoding", "gzip")
        if manner != "cut-unannounced":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if manner.startswith("cut") else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(fetching, "PAUSES", (0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as running:
        running.asked, running.extra = Counter(), {}
        running.urls = lambda *manners: tuple(f"http://127.0.0.1:{running.server_port}/{each}" for each in manners)
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def one_file(monkeypatch):
    """A data set of one small file, with no packaged copy."""
    entry = CATALOGUE["mnist"]
    monkeypatch.setitem(CATALOGUE, "small", entry._replace(folder="small", mirrors=(), archives=entry.archives[3:]))
    return Path("small", LABELS)


@pytest.mark.parametrize("manner", ["good", "labelled", "twice", "unzipped", "recompressed", "flaky"])
def test_true_content_is_accepted_however_it_is_wrapped(server, one_file, manner):
    fetching.download("small", Path(), server.urls(manner))
    assert gzip.decompress(one_file.read_bytes()) == gzip.decompress(TRUE)


@pytest.mark.parametrize(
    ("manner", "named"),
    [
        ("html", "HTML page"),
        ("cut", "cut transfer"),
        ("cut-unannounced", "cut"),
        ("altered", "hash"),
        ("missing", "404"),
        ("silent", "in time"),
    ],
)
def test_a_bad_mirror_is_named_and_nothing_of_it_kept(server, one_file, manner, named, monkeypatch):
    if manner == "silent":
        monkeypatch.setattr(fetching, "TIMEOUT", (5, 0.5))
    with pytest.warns(MnistnnWarning, match=named), pytest.raises(MnistnnError, match="--mirror"):
        fetching.download("small", Path(), server.urls(manner))
    assert list(one_file.parent.iterdir()) == []
    with pytest.warns(MnistnnWarning, match=named):
        fetching.download("small", Path(), server.urls(manner, "good"))
    assert one_file.read_bytes() == TRUE


def test_a_bad_cached_file_is_replaced_and_a_good_one_not_fetched_again(server, one_file):
    one_file.parent.mkdir()
    one_file.write_bytes(TRUE[:-9])
    with pytest.warns(MnistnnWarning, match="being replaced"):
        fetching.download("small", Path(), server.urls("good"))
    fetching.download("small", Path(), server.urls("good"))
    assert (one_file.read_bytes(), server.asked["good"]) == (TRUE, 1)


@pytest.mark.parametrize("manner", ["good", "html"])
def test_the_command_fetches_mnist_or_falls_back_on_the_packaged_copy(server, cli, manner):
    result = cli("download", "--dir", "my data", "--mirror", *server.urls(manner))
    assert ("packaged copy" in result.stderr) == (manner == "html")
    assert len(load_data("my data").test) == 10000
    assert Path("my data/mnist", LABELS).read_bytes() == TRUE


def test_an_emnist_split_is_taken_from_the_zip(server, mnist, monkeypatch):
    images, bundle = mnist.test.images[:3], io.BytesIO()
    with zipfile.ZipFile(bundle, "w") as archive:
        for split in ("train", "test"):
            for part, array in (("images-idx3", images.swapaxes(1, 2)), ("labels-idx1", np.uint8([9, 10, 46]))):
                archive.writestr(f"gzip/emnist-balanced-{split}-{part}-ubyte.gz", gzip.compress(idx_bytes(array)))
    content = server.extra["gzip.zip"] = bundle.getvalue()
    archives = (Archive("gzip.zip", len(content), hashlib.sha256(content).hexdigest()),)
    monkeypatch.setitem(CATALOGUE, "emnist-balanced", CATALOGUE["emnist-balanced"]._replace(archives=archives))
    fetching.download("emnist-balanced", Path("cache"), server.urls("good"))
    found = load_data("emnist-balanced").train
    assert np.array_equal(found.images, images)
    assert found.names.tolist() == ["9", "A", "t"]
