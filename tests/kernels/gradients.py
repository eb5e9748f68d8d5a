"""Gradients in float64 that know nothing but the forward definitions, so they share no formula with the kernels."""

import math

import definitions
import numpy as np


def conv(x, w, dy, groups=1, transposed=False, output_padding=None, **window):
    """dx and dw. Each product of the forward sum sends dy back to both of its factors."""
    if transposed:
        dx = definitions.conv(dy, w, groups, **window)[tuple(slice(size) for size in x.shape)]
        return dx, _conv(dy, w, x, groups, window)[1]
    return _conv(x, w, dy, groups, window)


def _conv(x, w, dy, groups, window):
    numbered = np.arange(x.size, dtype=float).reshape(x.shape)
    places = definitions.windows(numbered, w.shape[2:], fill=x.size, **window).astype(int)  # Padding is one more cell.
    places = places[(..., *(slice(size) for size in dy.shape[2:]))]
    batch, taps, positions = x.shape[0], math.prod(w.shape[2:]), math.prod(dy.shape[2:])
    places = places.reshape(batch, groups, w.shape[1], taps, positions)
    dy, filters = dy.reshape(batch, groups, len(w) // groups, positions), w.reshape(groups, len(w) // groups, -1, taps)
    dw = np.einsum("ngckp,ngmp->gmck", np.append(x, 0)[places], dy, optimize=True)
    sent = np.einsum("gmck,ngmp->ngckp", filters, dy, optimize=True)
    return np.bincount(places.ravel(), sent.ravel(), x.size + 1)[:-1].reshape(x.shape), dw.reshape(w.shape)


def derivative(loss, values, direction, step=1e-4):
    """Of loss() as an array that it reads moves that way, by central differences of the fourth order."""
    middle, total = values.copy(), 0
    for distance, weight in ((-2, 1), (-1, -8), (1, 8), (2, -1)):
        values[...] = middle + distance * step * direction
        total = total + weight * loss()
    values[...] = middle
    return total / (12 * step)


def numerical(loss, values, apart=0):
    """The whole gradient. Along the first `apart` axes lie separate problems, for each of which loss() has a value."""
    gradient = np.zeros(values.shape)
    for place in np.ndindex(values.shape[apart:]):
        direction = np.zeros(values.shape[apart:])
        direction[place] = 1
        gradient[(..., *place)] = derivative(loss, values, direction)
    return gradient
