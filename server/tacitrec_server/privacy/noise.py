"""Gaussian noise from the operating system's secure source. Nothing can seed it."""

import os

import numpy as np
from scipy.special import ndtri

from tacitrec_shared.arrays import Floats, Ints

_entropy = os.urandom
WORDS = 4  # of 64 bits in a uniform number, so that it keeps a double's precision down to 2^-203
BATCH = 1 << 18  # draws at a time, which bounds the memory
STEPS_A_SIGMA = 64  # in a published number. Rounding to them adds 0.002% to the variance


def standard_normal(count: int) -> Floats:
    """`(count,)`, by inverting the distribution function. Its tails are as precise as its middle."""
    draws = np.empty(count)
    for start in range(0, count, BATCH):
        size = min(BATCH, count - start)
        words = np.frombuffer(_entropy(8 * (WORDS + 1) * size), np.uint64).reshape(WORDS + 1, size)
        uniform = np.full(size, 0.5)
        for word in words[:WORDS]:
            uniform = (uniform + word) * 2.0**-64
        draws[start : start + size] = ndtri(uniform / 2) * np.where(words[WORDS] & 1, 1, -1)
    return draws


def with_noise(totals: Ints, sigma: float) -> Ints:
    """Whole numbers plus N(0, sigma²), rounded to a multiple of a step that depends on `sigma` alone.

    The sum is made in integers, as the low bits of a floating-point sum would show what was added to
    (Mironov, 2012). For a whole t, t + round(z) is round(t + z), so this is the Gaussian mechanism, rounded.
    """
    step = max(int(sigma / STEPS_A_SIGMA), 1)
    noise = np.rint(sigma * standard_normal(totals.size)).astype(np.int64).reshape(totals.shape)
    return np.asarray((totals + noise + step // 2) // step * step)
