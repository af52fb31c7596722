"""Rebuilds the packaged detector and recogniser. It is for `make model`, and no command of mnistnn's."""

from itertools import islice
from pathlib import Path

import click
import numpy as np

from mnistnn.cli.common import note
from mnistnn.data.sources import load_data
from mnistnn.handwriting.networks import FOLDER, load_network
from mnistnn.nn.sequential import Sequential
from mnistnn.reader_training.glyphs import Alphabet, fontsource_file, gather_alphabet
from mnistnn.reader_training.run import AFTER_FOLDING, CONFIGS, TrainingConfig, save_network, train_network

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_VARIANTS = 4000  # of each symbol that is drawn from our own pen paths
_STEPS_PER_REPORT = 500


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CONFIGS)))
@click.option("--fonts", type=_FOLDER, required=True, help="The npm archives of reader_training/fonts.txt.")
@click.option("--pendigits", type=_FOLDER, required=True, help="pendigits-orig.tra.gz and pendigits-orig.tes.gz.")
@click.option("-o", "--output", type=_FOLDER, default=FOLDER, help="Where the networks go.")
def train_pages(names: tuple[str, ...], fonts: Path, pendigits: Path, output: Path) -> None:
    """Train the networks NAMES, or both."""
    pen_files = sorted(pendigits.glob("pendigits-orig.*.gz"))
    font_files = sorted(fonts.glob("*.tgz"))
    if not (pen_files and font_files):
        raise click.UsageError(f"{fonts if pen_files else pendigits} lacks its files. See docs/handwriting.md.")
    mnist = load_data("mnist").train
    rng = np.random.default_rng(0)
    alphabet = gather_alphabet(mnist.images, mnist.labels, pen_files, map(fontsource_file, font_files), _VARIANTS, rng)
    for name in names or CONFIGS:
        path = output / f"{name}.npz"
        rng = np.random.default_rng(1)
        _train(CONFIGS[name].build(rng), CONFIGS[name], alphabet, rng, path)
        if config := AFTER_FOLDING.get(name):
            _train(load_network(config.build(None), path), config, alphabet, np.random.default_rng(2), path)


def _train(
    network: Sequential, config: TrainingConfig, alphabet: Alphabet, rng: np.random.Generator, path: Path
) -> None:
    steps = ((step.losses, step.right) for step in train_network(network, config, alphabet, rng))
    seen = 0
    while some := list(islice(steps, _STEPS_PER_REPORT)):
        losses, right = map(np.concatenate, zip(*some, strict=True))
        seen += len(losses)
        note(f"{path.stem}: {seen:,} of {config.examples:,}, loss {losses.mean():.2f}, {right.mean():.1%} wholly right")
        save_network(network, path)


if __name__ == "__main__":
    train_pages()
