"""Fitting a few weights by noised Newton steps: each step sums people's gradients and Hessians."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear
from scipy.sparse import csr_array

from tacitrec_server.privacy.budget import Budget
from tacitrec_server.training.people import People
from tacitrec_shared.arrays import Floats

STEPS = np.array([1, 1, 1, 2, 2, 2, 2]) / 11  # These are the steps' shares of the budget.
AVERAGED = 4  # The result is the mean of the last steps.
HESSIAN_SHARE = 0.3  # Of each step's budget, the rest goes to the gradient.
# A whitened gradient is clipped to this times its usual length, with noise and without.
CLIP, EXACT_CLIP = 0.6, 10
PRIOR_STRENGTH = 2.0  # A weight is expected within its `spread`, over this, of its usual value.
RIDGE = 0.02  # Where there is no noise, this damps a step, for each person.
Derivatives = Callable[[People, Floats], Iterable[tuple[int, Floats, Floats]]]


@dataclass(frozen=True, eq=False)
class Prior:
    """Each weight's usual value, how far one step may move it, and its lower bound."""

    usual: Floats
    spread: Floats
    least: Floats


def fit(
    budget: Budget[People], derivatives: Derivatives, prior: Prior, people: float, share: float
) -> Floats:
    """The weights of highest posterior density.

    Rows are whitened by the earlier steps' Hessians, so that clipping and noise cost every direction alike.

    Args:
        budget: Whose people to fit.
        derivatives: For a batch and some weights, each example's person, and the gradient and the Fisher
            information of their log-likelihood.
        prior: What to expect.
        people: About how many have an example.
        share: What each of them pays in all.
    """
    size, weights, whitening, found = len(prior.usual), prior.usual, np.diag(prior.spread), []
    upper = np.triu_indices(size)
    units = math.sqrt(size) * np.array([CLIP, 1] if budget.private else [EXACT_CLIP, EXACT_CLIP**2])
    parts, pull = np.sqrt([1 - HESSIAN_SHARE, HESSIAN_SHARE]), np.diag(PRIOR_STRENGTH / prior.spread)
    twice = np.where(upper[0] == upper[1], 1, math.sqrt(2))  # This keeps a symmetric matrix's length.

    def rows(batch: People) -> "csr_array[np.float64]":
        persons, made = [], [np.empty((0, size + len(twice)))]
        for person, gradient, information in derivatives(batch, weights):
            gradient = gradient @ whitening / units[0]
            information = (whitening.T @ information @ whitening)[upper] * twice / units[1]
            length = max(math.sqrt(gradient @ gradient), 1)
            information /= max(math.sqrt(information @ information), length)
            persons.append(person)
            made.append(np.append(gradient * (parts[0] / length), information * parts[1])[None])
        spread = csr_array(
            (np.ones(len(persons)), (persons, np.arange(len(persons)))), (len(batch), len(persons))
        )
        return spread @ csr_array(np.concatenate(made))

    for step in share * STEPS:
        sums, hessian = budget.sum(rows, size + len(twice), step), np.zeros((size, size))
        gradient = sums[:size] * units[0] / parts[0]
        hessian[upper] = sums[size:] / twice * units[1] / parts[1]
        values, vectors = np.linalg.eigh(hessian, "U")
        noise = budget.sigma(step) * units[1] / parts[1] * math.sqrt(size / 2)
        roots = np.sqrt(np.maximum(values, 0) + max(noise, RIDGE * people))
        # The step is a least-squares problem, within the bounds and a trust region.
        curvature = roots[:, None] * vectors.T @ np.linalg.inv(whitening)
        system = np.vstack([curvature, pull])
        goal = np.append(curvature @ weights + vectors.T @ gradient / roots, pull @ prior.usual)
        bounds = np.maximum(prior.least, weights - prior.spread), weights + prior.spread
        found.append(weights := lsq_linear(system, goal, bounds).x)
        values, vectors = np.linalg.eigh((system @ whitening).T @ (system @ whitening) / people)
        whitening = whitening @ vectors * np.clip(values**-0.5, 0.3, 2)
    return np.asarray(np.mean(found[-AVERAGED:], axis=0))
