"""The arithmetic of int8: how an activation and the weights that read it are scaled and rounded."""

from dataclasses import dataclass

import numpy as np

BALANCES = ((0, 0), (0.25, 0), (0.5, 0.25), (0.5, 0.5), (0.65, 0.35), (0.8, 0.2))
"""As in SmoothQuant, a channel is divided by a power of its largest value, and multiplied by a power of its largest
weight. These pairs of powers are tried for each activation."""
WEIGHT_NOISE = 3
"""A weight's error counts for more than an activation's, since it does not average out over a text's tokens."""
WORTH_BALANCING = 1.25
"""Balancing costs a pass over the activation, so it has to cut the noise by this factor."""
DAMPING = 0.1
PAIR_LIMIT = 128
"""Without VNNI, x86 adds the products of two neighbouring rows in 16 bits, and saturates silently. Keeping each such
pair of weights within this rules that out, so all CPUs agree, and it costs less accuracy than 7-bit weights would."""
BLOCK = 128


@dataclass(frozen=True)
class Scheme:
    """How one activation is brought to 8 bits."""

    factors: np.ndarray
    """What each channel is multiplied by first."""
    step: float | None
    """None gives each token its own."""
    zero: int
    """The level, from 0 to 255, that stands for 0. It is low after GELU or ReLU, which leave little below 0."""
    noise: float
    """The rounding error that is expected in the products, relative to their size."""


def choose_scheme(tokens: np.ndarray, bounds: np.ndarray, weights: np.ndarray, headroom: float | None) -> Scheme:
    """From some tokens, each channel's least and greatest value, and the weights that they are multiplied by.

    One fixed scale reaches `headroom` times as far as the bounds. With None, each token has its own.
    """
    tokens = tokens[:: len(tokens) // 512 + 1]
    peaks, largest = _floored(np.abs(bounds).max(axis=0)), _floored(np.abs(weights).max(axis=1))
    signal = (tokens @ weights).var(axis=0).sum() + 1e-30

    def scheme(factors: np.ndarray) -> Scheme:
        scaled, balanced = tokens * factors, weights / factors[:, None]
        if headroom:
            low, high = min(float((bounds * factors).min()), 0), max(float((bounds * factors).max()), 1e-20)
            step, zero = (high - low) * headroom / 255, round(255 * low / (low - high))
        else:
            lows, highs = scaled.min(axis=1), scaled.max(axis=1)
            step, zero = min((_rms(np.maximum(highs / (255 - z), -lows / z)), z) for z in range(4, 253, 4))
        noise = step**2 * np.square(balanced).sum()
        noise += WEIGHT_NOISE * np.square(_scales(balanced)).sum() * scaled.var(axis=0).sum()
        return Scheme(factors, step if headroom else None, zero, float(np.sqrt(noise / 12 / signal)))

    schemes = [scheme((largest**up / peaks**down).astype(np.float32)) for down, up in BALANCES]
    best = min(schemes, key=lambda one: one.noise)
    return schemes[0] if schemes[0].noise < WORTH_BALANCING * best.noise else best


def quantize_weights(weights: np.ndarray, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int8 weights, and a scale for each column.

    Rows are rounded in turn, and each makes up for the errors of those before, as far as the tokens show that its
    channel moves with theirs. This is GPTQ, in the form that needs one factorisation.
    """
    size, scales = len(weights), _scales(weights)
    products = (tokens.T @ tokens).astype(float)
    order = np.argsort(products.diagonal(), kind="stable")
    products = products[np.ix_(order, order)] + np.eye(size) * (DAMPING * products.diagonal().mean() + 1e-20)
    lower = np.linalg.cholesky(products)
    # The largest channels go first, while there are most left to make up for them.
    order, shares = order[::-1], np.ascontiguousarray((lower / lower.diagonal())[::-1, ::-1].T, np.float32)
    wanted = (weights / scales)[order].astype(np.float32)
    errors, levels = np.zeros_like(wanted), np.zeros((size + 1, weights.shape[1]), np.float32)
    for start in range(0, size, BLOCK):
        aims = wanted[start : start + BLOCK] + shares[start : start + BLOCK, :start] @ errors[:start]
        for at, aim in enumerate(aims, start):
            row, partner = order[at], levels[order[at] ^ 1]
            level = np.rint(aim + shares[at, start:at] @ errors[start:at])
            levels[row] = level.clip(-PAIR_LIMIT - partner, PAIR_LIMIT - partner).clip(-127, 127)
            errors[at] = wanted[at] - levels[row]
    return levels[:size].astype(np.int8), scales


def _scales(weights: np.ndarray) -> np.ndarray:
    pairs = np.abs(weights[0:-1:2] + weights[1::2]).max(axis=0, initial=0)
    largest = np.maximum(np.abs(weights).max(axis=0), pairs)
    return np.asarray((largest / 127).clip(1e-20), np.float32)


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.square(values).mean()))


def _floored(sizes: np.ndarray) -> np.ndarray:
    """A channel that calibration saw little of must not be magnified without limit."""
    return np.asarray(np.maximum(sizes, np.median(sizes) / 2 + sizes.max() * 1e-4 + 1e-12))
