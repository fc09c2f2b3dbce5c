"""The efficient Gaussian in white noise: N(Σ aⱼXⱼ, ‖a‖²/n) for a linear θ, and a = 2f for the squared norm."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._robust.variance import RobustVariance
from bvmzoo.models._truths.functionals import is_squared_norm
from bvmzoo.models.records import Gaussian
from bvmzoo.models.white_noise.inputs import Spectrum, noise_variance, samples
from bvmzoo.models.white_noise.truths import Truth, padded


def efficient_gaussian(data: xr.Dataset, truth: Truth | None = None) -> Gaussian:
    """The oracle form given a truth. Without one, unknown noise is estimated from the upper half of the spectrum."""
    return influence(data, truth).gaussian()


def influence(data: xr.Dataset, truth: Truth | None = None) -> Influence:
    """Each coefficient's pull, aⱼ(Xⱼ − f₀ⱼ). With no truth, one value of each leaves no residual, so it is 0."""
    x, sd, functional = Spectrum.of(data)
    noise = noise_variance(x, sd[0], known_noise=bool(data.attrs["known_noise"]))
    if truth is not None and is_squared_norm(data):
        functional = padded(truth.weights, len(x))
    centre, variance = functional @ x, noise * functional @ functional
    if truth is None:
        if is_squared_norm(data):
            noise_terms = np.inf if data.attrs["known_noise"] else len(x) - len(x) // 2
            centre, variance = _squared_norm(x[functional != 0], noise, noise_terms=noise_terms)
        found = Influence(form="plug-in", centre=centre, pulls=np.zeros((len(x), 1)), covariance=variance)
    else:
        scores = functional * (x - padded(truth.coefficients, len(x))) / variance
        found = Influence.from_scores("oracle", at=truth.theta, scores=scores, covariance=variance)
    return replace(found, robust=_robust(x, functional, least=variance))


def _squared_norm(x: np.ndarray, noise: float, *, noise_terms: float) -> tuple[float, float]:
    """The unbiased Σ (Xⱼ² − noise) and its variance, where so many other coefficients estimated the noise."""
    estimate = float(np.sum(x**2 - noise))
    second_order = 2 * noise**2 * len(x) * (1 + len(x) / noise_terms)
    return estimate, 4 * noise * max(estimate, 0) + second_order


def _robust(x: np.ndarray, functional: np.ndarray, *, least: float) -> RobustVariance:
    """Σ a(t)² × the noise's variance at t, where the upper half of the spectrum stands for the noise.

    Serial noise is weakest in that half, and in the lower one it looks like signal. So the result is never below
    the model's variance, `least`.
    """
    is_upper = np.arange(len(x)) >= len(x) // 2
    weights = samples(functional) ** 2
    variance = weights @ samples(x * is_upper) ** 2 / (len(x) * is_upper.sum())
    freedom = is_upper.mean() * weights.sum() ** 2 / (weights @ weights)
    return RobustVariance(np.array([[max(variance, least)]]), np.array([max(freedom, 1.0)]))
