"""Rebuilds the packaged detector and recogniser. It is for `make model`, and no command of mnistnn's."""

from itertools import batched
from pathlib import Path

import click
import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.data.sources import load_data
from mnistnn.model.recipe import FOLDER, load_recipe
from mnistnn.reader_training.glyphs import Alphabet
from mnistnn.reader_training.run import TASKS, GeneratedTraining
from mnistnn.reader_training.sources import fontsource_file, gather_alphabet

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_NEEDED = "pendigits/pendigits-orig.tra.gz", "glyphs/pen-paths.jsonl.gz", "glyphs/words.npz"
_VARIANTS = 4000  # of each symbol that is drawn from our own pen paths
_UPDATES_APART = 250  # checkpoints: a minute or two


@click.command()
@click.argument("name", type=click.Choice(list(TASKS)))
@click.option("--fonts", type=_FOLDER, required=True, help="The npm archives of reader_training/fonts.txt.")
@click.option("--data", type=_FOLDER, required=True, help="Pen paths and words, as in docs/reader-training.md.")
@click.option("--share", type=click.FloatRange(0, 1, min_open=True), default=1.0, help="Of the full size, to try it.")
@click.option("-o", "--output", type=_FOLDER, required=True, help="For the network, and the checkpoint to go on from.")
def train_network(name: str, fonts: Path, data: Path, share: float, output: Path) -> None:
    """Train one of the two networks that read pages."""
    recipe = load_recipe(FOLDER / "reader" / f"{name}.toml")
    assert recipe.samples
    samples = round(share * recipe.samples)
    try:
        training = GeneratedTraining(recipe.changed({"samples": samples}), output / f"{name}.partial.npz")
    except MnistnnError as error:
        raise click.ClickException(str(error)) from None
    scores = ((step.losses.mean(), step.right.mean()) for step in training.run(_alphabet(fonts, data, share)))
    for some in batched(scores, _UPDATES_APART, strict=False):
        training.save_checkpoint()
        loss, right = np.mean(some, axis=0)
        seen = training.updates * recipe.batch_size
        click.echo(f"{name}: {seen:,} of {samples:,}, loss {loss:.2f}, {right:.1%} wholly right")
    training.model.save(output / f"{name}.npz")
    training.checkpoint.unlink()


def _alphabet(fonts: Path, data: Path, share: float) -> Alphabet:
    if missing := [name for name in _NEEDED if not (data / name).is_file()]:
        raise click.UsageError(f"{data} lacks {missing[0]}. See docs/reader-training.md.")
    if not (font_files := sorted(fonts.glob("*.tgz"))):
        raise click.UsageError(f"{fonts} holds no fonts. See docs/reader-training.md.")
    size = min(1, max(10 * share, 0.005))  # a short run would not get to see them all
    mnist = load_data("mnist").train
    mnist = mnist.take(slice(round(size * len(mnist))))
    rng = np.random.default_rng(0)
    variants = round(size * _VARIANTS)
    return gather_alphabet(mnist.images, mnist.labels, data, map(fontsource_file, font_files), variants, rng)


if __name__ == "__main__":
    train_network()
