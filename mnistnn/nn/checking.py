"""Is `backward` right? Nudge an array a little, and the change in the result must be what its gradient promises."""

import copy
from collections.abc import Callable

import numpy as np

from mnistnn.core.errors import MnistnnError
from mnistnn.nn.descent import no_derivative
from mnistnn.nn.layers import Array, Layer, Shape, batch_shape
from mnistnn.nn.losses import Loss

_NUDGE = 1e-6
_DIRECTIONS = 3  # in which each array is nudged
_TOLERANCE = 1e-5  # of the size of the promised change
_ROUNDING = 1e-14  # of the size of the result


class GradientError(MnistnnError, AssertionError):
    """A derivative is not what nudging measures."""


def check_gradients(subject: Layer | Loss, shape: Shape | int, *, batch: int = 5, seed: int = 0) -> None:
    """Raises `GradientError`, naming each derivative that is wrong. `shape` is that of one sample.

    It works on a copy in double precision, with random inputs, and with the parameters moved a little at random,
    since a parameter of exactly 0 or 1 can hide a mistake.
    """
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(batch_shape((shape,) if isinstance(shape, int) else shape, batch))
    faults = _check_loss(subject, x, rng) if isinstance(subject, Loss) else _check_layer(subject, x, rng)
    if faults:
        raise GradientError(f"{type(subject).__name__}: {' '.join(faults)}")


def _check_layer(original: Layer, x: Array, rng: np.random.Generator) -> list[str]:
    layer = in_precision(original, np.float64)
    parameters = layer.parameters
    for array in parameters.values():
        array += 0.1 * rng.random(array.shape)

    def output() -> Array:
        return layer.forward(x.copy(), np.random.default_rng(0))[0]  # the same random numbers, for dropout

    given_x = x.copy()
    y, backward = layer.forward(given_x, np.random.default_rng(0))
    dy = rng.standard_normal(y.shape)
    given_dy = dy.copy()
    dx, gradients = backward(given_dy)
    if not (np.array_equal(given_x, x) and np.array_equal(given_dy, dy)):
        return ["It changes x or dy in place, which other layers still need. Make a new array."]

    faults = [_compare("dx", x, dx, lambda: output() * dy, rng)]
    for name, array in parameters.items():
        short_name = name.removeprefix(layer.full_name(""))
        if name in gradients:
            faults.append(_compare(short_name, array, gradients[name], lambda: output() * dy, rng))
        else:
            faults.append(str(no_derivative(short_name)))
    return list(filter(None, faults))


def _check_loss(loss: Loss, outputs: Array, rng: np.random.Generator) -> list[str]:
    labels = np.asarray(rng.integers(len(outputs), size=outputs.shape[-1]))
    losses, gradient = loss.loss_and_grad(outputs.copy(), labels)
    if np.shape(losses) != labels.shape:
        return [f"`loss_and_grad` must give a loss for each sample, {labels.shape}, not {np.shape(losses)}."]
    fault = _compare("the gradient", outputs, gradient, lambda: loss.loss_and_grad(outputs.copy(), labels)[0], rng)
    return [fault] if fault else []


def _compare(name: str, array: Array, gradient: Array, terms: Callable[[], Array], rng: np.random.Generator) -> str:
    """What is wrong with the gradient of the sum of `terms()` at `array`, if anything is."""
    if np.shape(gradient) != array.shape:
        return f"`{name}` has the shape {np.shape(gradient)}, but must have that of its array, {array.shape}."
    promised = np.empty(_DIRECTIONS)
    measured = np.empty(_DIRECTIONS)
    allowed = np.empty(_DIRECTIONS)
    start = array.copy()
    for n in range(_DIRECTIONS):
        nudge = _NUDGE * rng.standard_normal(array.shape)
        array[...] = start + nudge
        above = terms()
        array[...] = start - nudge
        below = terms()
        array[...] = start
        measured[n] = np.sum(above - below) / 2
        promised[n] = np.sum(gradient * nudge)
        allowed[n] = _TOLERANCE * np.linalg.norm(gradient * nudge) + _ROUNDING * np.abs(above).sum()
    if (np.abs(promised - measured) <= allowed).all():
        return ""
    return f"`{name}` is wrong: {_hint(promised / _NUDGE, measured / _NUDGE)}."


def _hint(promised: Array, measured: Array) -> str:
    with np.errstate(all="ignore"):
        ratios = promised / measured
    if np.isfinite(ratios).all() and np.allclose(ratios, ratios[0], rtol=1e-3):
        return (
            "it has the wrong sign" if np.isclose(ratios[0], -1) else f"it is {ratios[0]:.4g} times what it should be"
        )
    return f"it promises a slope of {promised[0]:.4g} where nudging measures {measured[0]:.4g}"


def in_precision(layer: Layer, dtype: type[np.floating]) -> Layer:
    """A copy whose arrays of floats have that type."""
    duplicate = copy.deepcopy(layer)
    for each in duplicate.descendants():
        for field, array in each.own_arrays.items():
            if array.dtype.kind == "f":
                setattr(each, field, array.astype(dtype))
    return duplicate
