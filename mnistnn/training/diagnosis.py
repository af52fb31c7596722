"""Why a network did not learn, judged by what its layers do to real images."""

import math

import numpy as np

from mnistnn.data.dataset import Split
from mnistnn.model.model import Model
from mnistnn.model.recipe import Recipe
from mnistnn.nn.layers import Array, Layer, ReLU, Sigmoid, Tanh, batch_last

_FLAT = 1e-4  # a slope below this passes next to nothing back; a sigmoid's best is 0.25
_NEARLY_ALL = 0.9
_LARGE_INPUT = 20
_FEW_UPDATES = 50


def diagnose(model: Model, probe: Split, updates: int) -> list[str]:
    """Findings in plain words; none for a run that went well."""
    accuracy = float((model.positions(probe.images) == probe.positions).mean())
    if accuracy >= 0.9:
        return []
    findings = _inspect_layers(model, probe.subsample(model.size.micro_batch))
    if not findings and updates < _FEW_UPDATES:
        findings = [f"This run was too short: {updates} update(s). Try more --epochs or a smaller --batch-size."]
    # What always answering the commonest class would score, and how far luck could take a guess.
    chance = np.bincount(probe.positions).max() / len(probe)
    if accuracy <= chance + min(0.1, 2 * math.sqrt(chance * (1 - chance) / len(probe))):
        advice = "" if findings else " Try another --lr or more --epochs, and check the labels."
        summary = f"Training ended at chance level: {accuracy:.0%} right, where guessing gets {chance:.0%}."
        findings.insert(0, summary + advice)
    return findings


def _inspect_layers(model: Model, probe: Split) -> list[str]:
    """Finds the first layer that lets no gradient through, and the reason."""
    network = model.network
    recipe = model.metadata.recipe
    x = batch_last(probe.images)
    outputs, backward = network.forward(x)
    _, dy = model.loss.loss_and_grad(outputs, probe.positions.repeat(model.size.votes))
    _, gradients = backward(dy / dy.shape[1], need_dx=False)

    largest_input = 0.0  # that reaches the first layer that learns
    for layer, y in network.trace(x):
        if not largest_input and layer.parameters:
            largest_input = float(np.abs(x).max())
        if isinstance(layer, Sigmoid | Tanh | ReLU) and (share := _flat_share(layer, x)) >= _NEARLY_ALL:
            size = float(np.abs(gradients.get(f"{layer.name}.weight", 0.0)).max())
            gradient = "zero" if size == 0 else f"at most {size:.1g}"
            units, state = (
                ("ReLUs", "dead") if isinstance(layer, ReLU) else (f"{type(layer).__name__.lower()}s", "saturated")
            )
            return [
                f"{share:.0%} of the {units} in {layer.name} are {state}: "
                f"their slope is flat, and the gradient of its weights is {gradient}.",
                _cure(recipe, largest_input),
            ]
        x = y
    return []


def _flat_share(layer: Layer, x: Array) -> float:
    _, backward = layer.forward(x)
    slopes, _ = backward(np.ones_like(x))
    flat = slopes < _FLAT
    if isinstance(layer, ReLU):  # it is meant to be off for many images, and dead only if it is off for all
        return float(np.mean(flat.all(axis=(0, 2, 3) if x.ndim == 4 else 1)))
    return float(np.mean(flat))


def _cure(recipe: Recipe, largest_input: float) -> str:
    if largest_input < _LARGE_INPUT:
        return f"The inputs are of a good size, so the steps were too large. Try --lr {recipe.lr / 10:g} or less."
    scale = recipe.input.scale / 10 ** round(math.log10(largest_input))
    return f"Its inputs are too large: they reach {largest_input:,.0f}. Bring them near 1 with --input-scale {scale:g}."
