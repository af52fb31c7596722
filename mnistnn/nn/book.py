"""The textbook's learning rule, exactly, but a block of images at a time.

For each image x, with a constant 1 appended to x and to h, the book does this:

    h = σ(W x)      y = σ(V h)      e = t - y      b = Vᵀe, without its last entry
    V += rate · (e·y·(1-y)) hᵀ
    W += d xᵀ       where d = rate · b·h·(1-h)

Nearly all the time goes into reading and rewriting the large matrix W for every image. But W only
ever changes by terms d xᵀ, so we can leave it alone for a while and still know what it would say:

    (W + d₁x₁ᵀ + d₂x₂ᵀ) x₃  =  W x₃ + (x₁·x₃) d₁ + (x₂·x₃) d₂

For a block of images, one matrix product gives every W x, and another every overlap xᵢ·xⱼ. `_Walker`
then takes the images one by one with short vectors only, and a third product adds all their d xᵀ
to W. This is no mini-batch: every image meets the weights as the image before left them.
"""

from concurrent.futures import Executor

import numpy as np

from mnistnn.nn.layers import Array, sigmoid

BLOCK = 64  # larger blocks make the overlaps dearer; smaller ones, the hand-overs between the threads


def answer(W: Array, V: Array, inputs: Array) -> Array:
    """The outputs y for rows of inputs. The last columns of W and V meet the constant 1."""
    h = sigmoid(inputs @ W[:, :-1].T + W[:, -1])
    return sigmoid(h @ V[:, :-1].T + V[:, -1])


def find_overlaps(inputs: Array, helper: Executor, block: int = BLOCK) -> list[tuple[Array, Array]]:
    """Each block's dot products with the block before it, and with itself.

    They don't depend on the weights, so one call serves every epoch.
    """
    blocks = [inputs[start : start + block] for start in range(0, len(inputs), block)]
    pairs = zip([inputs[:0], *blocks], blocks, strict=False)
    with_before = helper.submit(lambda: [x @ before.T for before, x in pairs])
    with_itself = [x @ x.T for x in blocks]
    return list(zip(with_before.result(), with_itself, strict=True))


def learn(
    W: Array,  # (hidden, inputs + 1); fastest in Fortran order
    V: Array,  # (outputs, hidden + 1)
    inputs: Array,  # (images, inputs + 1), each row ending in the constant
    targets: Array,  # (images, outputs)
    rate: float,
    overlaps: list[tuple[Array, Array]],
    helper: Executor,
) -> Array:
    """Updates W and V in place, once for each image. Returns each image's error e before its update.

    While we walk one block, the helper thread adds the block before it to W and computes W x for
    the block after it. So the W x that we get lacks one block's changes: the overlaps supply them.
    """

    def catch_up(x_before: Array, d_before: Array, x_after: Array) -> Array:
        np.add(W, x_before.T.dot(d_before).T, out=W)
        sums: Array = x_after @ W.T
        return sums

    block = len(overlaps[0][1])
    walker = _Walker(V, rate, block)
    errors = np.empty_like(targets)
    sums = inputs[:block] @ W.T
    x_before, d_before = inputs[:0], sums[:0]
    for start, (with_before, with_itself) in zip(range(0, len(inputs), block), overlaps, strict=True):
        now, after = slice(start, start + block), slice(start + block, start + 2 * block)
        caught_up = helper.submit(catch_up, x_before, d_before, inputs[after])
        d_before, errors[now] = walker.walk(sums + with_before @ d_before, with_itself, targets[now])
        x_before, sums = inputs[now], caught_up.result()
    catch_up(x_before, d_before, inputs[:0])
    return errors


class _Walker:
    """Takes the images of a block one by one.

    With vectors this short, the cost is the number of NumPy calls. So every result has its place
    ready, and the two layers lie end to end in one vector, [hidden, constant, outputs], to share
    calls. The sigmoid is one call too, as s = tanh(z/2), from which σ = (1+s)/2 and its slope
    σ(1-σ) = (1-s²)/4. Those halves and quarters are left out of the loop and collected in `rates`.
    """

    def __init__(self, V: Array, rate: float, block: int) -> None:
        outputs, hidden = len(V), V.shape[1] - 1
        self.V, self.hidden = V, hidden
        self.rates = np.repeat([rate / 2, 0, rate / 64], [hidden, 1, outputs]).astype(V.dtype)
        # Row i holds image i's W x until the image is reached, and its [d, 0, change of V] after.
        self.table = np.zeros((block, hidden + 1 + outputs), V.dtype)
        # Row i mixes the d of the images before i, and its own W x, into its z/2.
        self.mix = np.zeros((block, block), V.dtype)
        self.targets = np.zeros((block, outputs), V.dtype)
        self.blame = np.zeros_like(self.table)  # row i: image i's [b/2, unused, 2e]
        self.rows = []  # the views that each image needs, cut once
        for i, (t, blame, change) in enumerate(zip(self.targets, self.blame, self.table, strict=True)):
            b, e, output_change = blame[: hidden + 1], blame[hidden + 1 :], change[hidden + 1 :, None]
            self.rows.append((self.mix[i, : i + 1], self.table[: i + 1], t, blame, b, e, change, output_change))

    def walk(self, sums: Array, overlaps: Array, targets: Array) -> tuple[Array, Array]:
        """Updates V, and returns each image's d and e."""
        count, hidden, rates = len(sums), self.hidden, self.rates
        self.table[:count, :hidden] = sums
        self.mix[:count, :count] = overlaps / 2
        np.fill_diagonal(self.mix, 1 / 2)
        self.targets[:count] = 2 * targets - 1
        V, V_change = self.V / 4, np.empty_like(self.V)  # (V/4)(2h) is the output's z/2
        z, slope, s, ones = np.ones((4, len(rates)), V.dtype)
        z_hidden, s_hidden, s_output = z[:hidden], s[:hidden], s[hidden + 1 :]
        h = np.empty(hidden + 1, V.dtype)
        h_row, s_with_constant, ones_for_h = h[None], s[: hidden + 1], ones[: hidden + 1]
        tanh, add, subtract, multiply = np.tanh, np.add, np.subtract, np.multiply

        # The last argument of each call receives its result.
        for mix, table, t, blame, b, e, change, output_change in self.rows[:count]:
            mix.dot(table, z)  # z = W x, with W as it would be by now
            tanh(z_hidden, s_hidden)
            add(s_with_constant, ones_for_h, h)  # h = σ(z)
            V.dot(h, s_output)
            tanh(s_output, s_output)  # y = σ(V h)
            subtract(t, s_output, e)  # e = t - y
            e.dot(V, b)  # b = Vᵀe
            multiply(s, s, slope)
            subtract(ones, slope, slope)  # h·(1-h) and y·(1-y)
            multiply(slope, rates, slope)
            multiply(blame, slope, change)  # rate·b·h·(1-h) and rate·e·y·(1-y)
            output_change.dot(h_row, V_change)
            add(V, V_change, V)  # V += rate · (e·y·(1-y)) hᵀ

        self.V[:] = V * 4
        return self.table[:count, :hidden].copy(), self.blame[:count, hidden + 1 :] / 2
