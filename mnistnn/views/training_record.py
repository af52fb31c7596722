"""What a model's training really did, in words. Nothing here is taken from what a recipe only asked for."""

import re
import tomllib

import msgspec

from mnistnn.core.wording import counted, file_name
from mnistnn.model.metadata import Metadata, Run
from mnistnn.model.recipe import Recipe
from mnistnn.views.labels import class_list

# The keys of a recipe's [optimizer] that each one reads.
_OPTIMIZER_KEYS = {
    "book": (),
    "sgd": ("momentum", "decay"),
    "adamw": ("momentum", "beta2", "decay"),
    "muon": ("momentum", "beta2", "decay", "adam_lr"),
}
_OPTIMIZER_NAMES = {"book": "the book's rule", "sgd": "SGD", "adamw": "AdamW", "muon": "Muon"}
_ENDINGS = {
    "finished": "it ran to its end",
    "all right": "it stopped once every training sample was right",
    "stopped early": "it was STOPPED EARLY, before the end that the recipe asks for",
}


def describe_run(run: Run, votes: int = 1) -> dict[str, str]:
    """`votes` is the number of samples that an image gives."""
    recipe = run.recipe
    length = f"{counted(run.epochs, 'epoch')}: {counted(run.samples, 'sample')} in {counted(run.updates, 'update')}"
    missed_its_goal = recipe.until_all_right and run.ending == "finished"
    facts = {
        "data": run.data() + _held_out(run),
        "classes": class_list(run.classes),
        "length": length + f". Each image gives {votes} samples, one for each map" * (votes > 1),
        "ending": _ENDINGS[run.ending] + ", and MISSED its goal of every training sample right" * missed_its_goal,
        "adapted": " ".join(run.notes),
        "optimizer": _optimizer(run),
        "loss": _loss(run),
        "augmentation": ", ".join(key for key, amount in msgspec.structs.asdict(recipe.augment).items() if amount),
        "seed": "" if run.seed is None else str(run.seed),
    }
    return {heading: fact for heading, fact in facts.items() if fact}


def _held_out(run: Run) -> str:
    if run.validation_was_seen:
        return f", with {run.validation:,} more for validation, which an earlier run had TRAINED ON"
    return f", with {run.validation:,} more held out for validation" if run.validation else ""


def _optimizer(run: Run) -> str:
    recipe = run.recipe
    words = [run.own_optimizer or _OPTIMIZER_NAMES[recipe.optimizer.type], f"rate {recipe.lr:g}"]
    if "momentum" in _OPTIMIZER_KEYS[recipe.optimizer.type] and recipe.optimizer.momentum:
        words.append(f"momentum {recipe.optimizer.momentum:g}")
    if recipe.schedule.type != "constant":
        words.append(f"{recipe.schedule.type} schedule")
    return ", ".join(words)


def _loss(run: Run) -> str:
    recipe = run.recipe
    if run.own_loss:
        return run.own_loss
    is_squared = recipe.optimizer.type == "book" or recipe.loss.type == "squared-error"
    smoothing = f", label smoothing {recipe.loss.smoothing:g}" if recipe.loss.smoothing else ""
    return ("squared error" if is_squared else "cross-entropy") + smoothing


def describe_unrecorded(metadata: Metadata) -> str:
    """What the learning curves prove about training of which there is no `Run`; empty if there was none."""
    if not metadata.history:
        return "" if metadata.runs else "These weights hold no record of their training."
    last = metadata.history[-1]
    if not metadata.runs:
        return (
            f"The learning curves cover {counted(last.samples, 'sample')} in {counted(last.epoch, 'epoch')}. "
            "The file does not record how many runs that took, or how they ended."
        )
    earlier = metadata.unrecorded_samples
    return f"First came {counted(earlier, 'sample')} of training, of which only the curves remain." * (earlier > 0)


def recipe_in_effect(recipe: Recipe) -> str:
    """As TOML, without the keys that have no effect on it, and without the folders of its data."""
    table = tomllib.loads(recipe.to_toml())
    table["data"]["source"] = file_name(recipe.data.source)
    table["optimizer"] = {key: table["optimizer"][key] for key in ("type", *_OPTIMIZER_KEYS[recipe.optimizer.type])}
    table["augment"] = {key: amount for key, amount in table["augment"].items() if amount}
    unused = ["loss", "schedule", "hardest"] * (recipe.optimizer.type == "book") + ["epochs"] * bool(recipe.samples)
    text = msgspec.toml.encode({key: value for key, value in table.items() if key not in unused and value != {}})
    # A list of numbers goes on one line, or hand-made filters would fill pages.
    return re.sub(r"\[\n[-+\de.,\s]+]", lambda found: "".join(found[0].split()).replace(",]", "]"), text.decode())
