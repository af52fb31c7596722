from pathlib import Path

import click

from mnistnn.cli.common import FILE, progress_bar
from mnistnn.data.catalogue import CATALOGUE, Archive, cache_folder
lazy from mnistnn.data import download as fetching


@click.command()
@click.argument(
    "dataset", metavar="[DATASET]", type=click.Choice(list(CATALOGUE), case_sensitive=False), default="mnist"
)
@click.option(
    "--dir",
    "root",
    metavar="DIR",
    type=FILE,
    help="Put the data set's folder here (default: MNISTNN_DATA, or the user's cache).",
)
@click.option(
    "--mirror",
    "mirrors",
    metavar="URL",
    multiple=True,
    help="Fetch from here instead of the built-in addresses. May be repeated.",
)
def download(dataset: str, root: Path | None, mirrors: tuple[str, ...]) -> None:
    """Fetch a data set and verify it.

    DATASET is mnist (default), fashion, kmnist, emnist-balanced, emnist-byclass, emnist-bymerge,
    emnist-digits, emnist-letters or emnist-mnist. MNIST also comes with the package.
    """
    entry = CATALOGUE[dataset]
    with progress_bar(sum(archive.size for archive in entry.archives), "B", dataset) as advance:

        def show(archive: Archive, received: int) -> None:
            earlier = entry.archives[: entry.archives.index(archive)]
            advance(sum(each.size for each in earlier) + min(received, archive.size))

        folder = fetching.download(dataset, root or cache_folder(), mirrors, show)
    click.echo(f"{dataset} is verified in {folder}")
    click.echo(entry.credit)
    if root is None:
        click.echo(f"Use it with: --data {dataset}")
    elif entry.folder == "emnist":  # its splits share a folder, so only the name tells them apart
        click.echo(f"Use it with: --data {dataset}, and MNISTNN_DATA set to {root}")
    else:
        click.echo(f"Use it with: --data {folder}")
