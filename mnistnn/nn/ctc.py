"""Connectionist temporal classification (Graves and others, 2006).

The line recogniser answers at every fourth column of its strip, mostly with "blank". A path is one
answer for each of those frames. It spells a text once repeats are merged and blanks dropped, and
the probability of a text is the sum over all the paths that spell it.
"""

import numpy as np

from mnistnn.nn.layers import Array


def ctc(probs: Array, states: Array, lengths: Array) -> tuple[Array, Array]:
    """Each text's negative log likelihood, and the share of its paths that are in each state at each frame.

    `states` (batch, states) are the classes of the texts with a blank, 0, around each symbol, and
    `lengths` the texts' numbers of symbols. `probs` (frames, batch, states) is how likely the
    network finds each state's class. A text that no path spells gets a loss and shares of 0.
    """
    frames, batch, count = probs.shape
    may_skip = states[:, 2:] != states[:, :-2]  # the blank between two symbols, unless they are the same
    forward, backward = np.zeros((2, frames, batch, count))
    forward[0, :, :2] = probs[0, :, :2]
    backward[-1, np.arange(batch), 2 * lengths] = backward[-1, np.arange(batch), np.maximum(2 * lengths - 1, 0)] = 1
    for frame in range(1, frames):
        before = forward[frame - 1]
        now = forward[frame]
        now += before
        now[:, 1:] += before[:, :-1]
        now[:, 2:] += before[:, :-2] * may_skip
        now *= probs[frame]
        after = backward[-frame] * probs[-frame]
        now = backward[-frame - 1]
        now += after
        now[:, :-1] += after[:, 1:]
        now[:, :-2] += after[:, 2:] * may_skip
    shares = forward * backward  # float64 has the range for strips of some tens of frames
    likelihood = shares[0].sum(axis=1)
    likelihood[likelihood == 0] = 1
    return -np.log(likelihood), shares / likelihood[:, None]
