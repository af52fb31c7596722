"""Why a network did not learn, judged by what its layers do to real images. `cures` then tries what might help."""

import math
from typing import NamedTuple

import numpy as np

from mnistnn.data.dataset import Split
from mnistnn.model.model import Model
from mnistnn.model.signals import measure_signals
from mnistnn.nn.layers import Array, Layer, ReLU, Sigmoid, Tanh, batch_last
from mnistnn.training.cures import Settings, Trial, first_cure, spelt
from mnistnn.training.plan import Plan

PROBE_IMAGES = 200
_GOOD_ENOUGH = 0.9  # an accuracy
_FEW_UPDATES = 50
_FLAT = 1e-4  # a slope below this passes next to nothing back; a sigmoid's best is 0.25
_NEARLY_ALL = 0.9
_LARGE_INPUT = 20
_FAR = 100  # a signal that changes by this factor on its way through the layers has vanished
_LARGE_OUTPUT = 10  # a deviation at which a softmax is sure of everything
_USUAL_RATES = {"adamw": 0.001, "muon": 0.01}  # and 0.1 for the others


class Cause(NamedTuple):
    found: str
    changes: list[Settings]  # that may help, the likeliest first


def diagnose(plan: Plan, probe: Split, updates: int, trial: Trial | None) -> list[str]:
    """Findings in plain words; none for a run that went well."""
    model = plan.model
    accuracy = float((model.positions(probe.images) == probe.positions).mean())
    if accuracy >= _GOOD_ENOUGH:
        return []
    chance = np.bincount(plan.train.positions).max() / len(plan.train)  # always answering the commonest class
    luck = 3 * math.sqrt(chance * (1 - chance) / len(probe))
    findings = []
    if at_chance := accuracy <= chance + min(luck, 0.1):
        findings.append(f"Training ended at chance level: {accuracy:.0%} right, where guessing gets {chance:.0%}.")

    some = probe.subsample(max(model.size.micro_batch, 2))
    flat = _flat_layer(model, some)
    if flat and (advice := _large_inputs(model, some)):
        return [*findings, flat, advice]
    cause = _bad_start(plan, some)
    if not cause and flat:
        cause = Cause(f"{flat} They were not so at the start, so the steps were too large.", [{}])
    if cause:
        return [*findings, cause.found, *_advice(plan, cause.changes, accuracy, trial)]
    if updates < _FEW_UPDATES:
        return [*findings, f"This run was too short: {updates} update(s). Try more --epochs or a smaller --batch-size."]
    if at_chance:
        findings += _advice(plan, [{}], accuracy, trial) or ["Try another --lr or more --epochs, and check the labels."]
    return findings


def explain_divergence(plan: Plan, probe: Split, trial: Trial | None) -> str:
    some = probe.subsample(max(plan.model.size.micro_batch, 2))
    if advice := _large_inputs(plan.model.untrained(), some):
        return advice
    if cause := _bad_start(plan, some):
        return " ".join([cause.found, *_advice(plan, cause.changes, 1 / len(plan.model.classes), trial)])
    return f"Try a rate well below --lr {plan.model.metadata.recipe.lr:g}."


def _advice(plan: Plan, changes: list[Settings], accuracy: float, trial: Trial | None) -> list[str]:
    """Each change is tried with the rates that could suit it, so that what is advised is known to work."""
    if trial is None:
        return [f"Try {spelt(changes[0])}."] if changes[0] else []
    recipe = plan.model.metadata.recipe
    usual = _USUAL_RATES.get(recipe.optimizer.type, 0.1)
    rates = dict.fromkeys(float(f"{rate:.2g}") for rate in (usual, recipe.lr, usual / 3, recipe.lr / 10))
    candidates = [change if math.isclose(lr, recipe.lr) else change | {"lr": lr} for change in changes for lr in rates]
    if cure := first_cure(list(filter(None, candidates)), accuracy, trial):
        settings, reached = cure
        return [f"A short trial with {spelt(settings)} got {reached:.0%} right. Train with that."]
    return ["No short trial with other settings did better. Try fewer layers or more --epochs, and check the labels."]


def _bad_start(plan: Plan, probe: Split) -> Cause | None:
    """What the weights that training started from do to the signals, if that is wrong."""
    fresh = plan.model.untrained()
    recipe = fresh.metadata.recipe
    signals = measure_signals(fresh, probe.images, probe.positions)
    if plan.start or len(signals) < 2:
        return None
    first, *_, last = signals
    kinds = {type(layer) for layer in fresh.network.walk()}
    changes: list[Settings] = [{"init": "he"}]
    if kinds & {Sigmoid, Tanh}:
        changes = [{"init": "centred"}]
        if recipe.optimizer.type != "book":  # its rule knows only sigmoids
            changes.append({"activation": "relu", "init": "he"})
    blame = f"The initial weights (init = {recipe.init}) are"
    signal = f"from {first.activation:.2g} in {first.layer} to {last.activation:.2g} in {last.layer}"

    if recipe.init in ("zeros", 0):
        found = f"{blame} all zero, so a layer's units are all alike, and stay alike: each gets the same gradient."
        return Cause(found, changes)
    if not last.activation < _LARGE_OUTPUT:  # also true of nan
        return Cause(f"{blame} too large: before any training, the signal goes {signal}.", changes)
    if flat := _flat_layer(fresh, probe):
        return Cause(f"{blame} too large. Before any training, {flat}", changes)
    if Sigmoid in kinds and first.gradient < last.gradient / _FAR:
        sizes = f"from {last.gradient:.1g} in {last.layer} to {first.gradient:.1g} in {first.layer}"
        found = f"The gradients vanish: at the start they fall {sizes}. Each sigmoid passes back a quarter at most."
        return Cause(found, changes[::-1])
    if last.activation < first.activation / _FAR:
        found = f"{blame} too small for so many layers: the signal fades {signal}, and the gradients vanish."
        return Cause(found, changes)
    return None


def _flat_layer(model: Model, probe: Split) -> str | None:
    """Tells of the first layer that lets no gradient through."""
    x = batch_last(np.asarray(probe.images))
    for layer, y in model.network.trace(x):
        if type(layer) in (Sigmoid, Tanh, ReLU) and (share := _flat_share(layer, x)) >= _NEARLY_ALL:
            sizes = {each.layer: each.gradient for each in measure_signals(model, probe.images, probe.positions)}
            gradient = f"{sizes[layer.name]:.1g}" if sizes.get(layer.name) else "zero"
            state = "are dead" if type(layer) is ReLU else "are saturated"
            return (
                f"{share:.0%} of the {layer.describe()}s in {layer.name} {state}: "
                f"their slope is flat, and the gradient of its weights is {gradient}."
            )
        x = y
    return None


def _flat_share(layer: Layer, x: Array) -> float:
    _, backward = layer.forward(x)
    slopes, _ = backward(np.ones_like(x))
    flat = slopes < _FLAT
    if isinstance(layer, ReLU):  # it is meant to be off for many images, and dead only if it is off for all
        by_unit = flat.swapaxes(0, 1) if x.ndim == 4 else flat
        return float(np.mean(by_unit.reshape(len(by_unit), -1).all(axis=1)))
    return float(np.mean(flat))


def _large_inputs(model: Model, probe: Split) -> str | None:
    """Tells if those that reach the first layer that learns are far from 1."""
    x = batch_last(np.asarray(probe.images))
    for layer, y in model.network.trace(x):
        if layer.parameters:
            break
        x = y
    largest = float(np.abs(x).max())
    if not _LARGE_INPUT <= largest < math.inf:
        return None
    scale = model.metadata.recipe.input.scale / 10 ** round(math.log10(largest))
    return f"Its inputs are too large: they reach {largest:,.0f}. Bring them near 1 with --input-scale {scale:g}."
