"""The arithmetic of int8: how an activation and the weights that read it are scaled and rounded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

OUTLIERS = 4


@dataclass(frozen=True)
class Scheme:
    """How one activation is brought to 8 bits."""

    outliers: np.ndarray
    """The few largest channels. They stay in fp32, or they would set every token's scale."""
    factors: np.ndarray
    """What each channel is multiplied by first. It is 0 for an outlier."""
    zero: int
    """The level, from 0 to 255, that stands for 0. It is low after GELU or ReLU, which leave little below 0."""


def choose_scheme(peaks: np.ndarray, tokens: np.ndarray, readers: Sequence[np.ndarray]) -> Scheme:
    """From the largest size of each channel, some typical tokens, and the weights that they are multiplied by."""
    peaks, weights = _floored(peaks), _floored(np.max([np.abs(reader).max(axis=1) for reader in readers], axis=0))
    # SmoothQuant: a channel's range is shared equally between the activation and the weights.
    factors = np.sqrt(weights / peaks).astype(np.float32)
    outliers = np.argsort(-peaks * weights, kind="stable")[:OUTLIERS]
    factors[outliers] = 0
    high, low = (tokens * factors).max(axis=1), (tokens * factors).min(axis=1)
    zero = min(range(16, 241, 4), key=lambda zero: np.square(np.maximum(high / (255 - zero), -low / zero)).mean())
    return Scheme(outliers, factors, zero)


def quantize_weights(weights: np.ndarray, scheme: Scheme) -> tuple[np.ndarray, np.ndarray]:
    """int8 weights that undo the scheme's factors, and a scale for each column.

    Without VNNI, x86 adds the products of two neighbouring rows in 16 bits, and saturates silently. Keeping each such
    pair's sum within 128 rules that out, so all CPUs agree, and it costs less accuracy than 7-bit weights would.
    """
    factors = scheme.factors[:, None]
    weights = np.divide(weights, factors, out=np.zeros(weights.shape, np.float32), where=factors > 0)
    pairs = weights[0:-1:2] + weights[1::2]
    scales = np.maximum(np.abs(weights).max(axis=0), np.abs(pairs).max(axis=0, initial=0)) / 127
    scales = np.where(scales > 0, scales, 1).astype(np.float32)
    return np.rint(weights / scales).astype(np.int8), scales


def _floored(sizes: np.ndarray) -> np.ndarray:
    """A channel that calibration saw little of must not be magnified without limit."""
    return np.asarray(np.maximum(sizes, np.median(sizes) / 8 + sizes.max() * 1e-4 + 1e-12))
