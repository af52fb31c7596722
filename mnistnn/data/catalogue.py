"""The published data sets: their files, hashes, mirrors and class names."""

import os
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase, digits
from typing import NamedTuple

lazy import platformdirs

PACKAGED_MNIST = Path(__file__).parent / "mnist"
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


class Archive(NamedTuple):
    name: str
    size: int
    sha256: str
    unzipped_sha256: str | None = None  # hosts do recompress files, or send them unzipped


class Entry(NamedTuple):
    folder: str
    classes: tuple[str, ...]
    mirrors: tuple[str, ...]
    archives: tuple[Archive, ...]
    credit: str
    first_label: int = 0


def _four(*facts: tuple[int, str, str | None]) -> tuple[Archive, ...]:
    names = "train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"
    return tuple(Archive(f"{name}-ubyte.gz", *fact) for name, fact in zip(names, facts, strict=True))


def _emnist(classes: str, first_label: int = 0) -> Entry:
    sha256 = "fb9bb67e33772a9cc0b895e4ecf36d2cf35be8b709693c3564cea2a019fcda8e"
    return Entry(
        "emnist",
        tuple(classes),
        ("https://biometrics.nist.gov/cs_links/EMNIST/",),
        (Archive("gzip.zip", 561_753_746, sha256),),
        "EMNIST: Cohen, Afshar, Tapson and van Schaik, arXiv:1702.05373",
        first_label,
    )


CATALOGUE = {
    "mnist": Entry(
        "mnist",
        tuple(digits),
        (
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
            "https://raw.githubusercontent.com/fgnt/mnist/master/",
            "https://torch-cdn.mlverse.org/datasets/mnist/",
        ),
        _four(
            (
                9_912_422,
                "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
                "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
            ),
            (
                28_881,
                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
                "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
            ),
            (
                1_648_877,
                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
                "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
            ),
            (
                4_542,
                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
                "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
            ),
        ),
        "MNIST: LeCun, Cortes and Burges, CC BY-SA 3.0",
    ),
    "fashion": Entry(
        "fashion",
        (
            "T-shirt/top",
            "Trouser",
            "Pullover",
            "Dress",
            "Coat",
            "Sandal",
            "Shirt",
            "Sneaker",
            "Bag",
            "Ankle boot",
        ),
        (
            "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
            "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        ),
        _four(
            (
                26_421_880,
                "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
                "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
            ),
            (
                29_515,
                "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
                "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
            ),
            (
                4_422_102,
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
                "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
            ),
            (
                5_148,
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
                "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
            ),
        ),
        "Fashion-MNIST: Xiao, Rasul and Vollgraf (Zalando SE), arXiv:1708.07747, MIT licence",
    ),
    "kmnist": Entry(
        "kmnist",
        ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"),
        (
            "https://codh.rois.ac.jp/kmnist/dataset/kmnist/",
            "http://codh.rois.ac.jp/kmnist/dataset/kmnist/",
            "https://storage.googleapis.com/s4tf-hosted-binaries/datasets/KMNIST/",
        ),
        _four(
            (18_165_135, "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4", None),
            (29_497, "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17", None),
            (3_041_136, "edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5", None),
            (5_120, "20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c", None),
        ),
        "KMNIST Dataset by CODH, from the Kuzushiji Dataset by NIJL and others, doi:10.20676/00000341, CC BY-SA 4.0",
    ),
    "emnist-balanced": _emnist(digits + ascii_uppercase + "abdefghnqrt"),
    "emnist-byclass": _emnist(digits + ascii_uppercase + ascii_lowercase),
    "emnist-bymerge": _emnist(digits + ascii_uppercase + "abdefghnqrt"),
    "emnist-digits": _emnist(digits),
    "emnist-letters": _emnist(ascii_uppercase, first_label=1),
    "emnist-mnist": _emnist(digits),
}


def cache_folder() -> Path:
    if chosen := os.environ.get("MNISTNN_DATA"):
        return Path(chosen).expanduser()
    return platformdirs.user_cache_path("mnistnn", appauthor=False)
