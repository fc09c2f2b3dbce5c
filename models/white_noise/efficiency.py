"""The efficient Gaussian of a linear functional in white noise: N(Σ aⱼXⱼ, ‖a‖²/n)."""

import numpy as np
import xarray as xr

from bvmzoo.models._approx.influence import Influence
from bvmzoo.models.records import Gaussian
from bvmzoo.models.white_noise.inputs import Spectrum
from bvmzoo.models.white_noise.truths import Truth, padded


def efficient_gaussian(data: xr.Dataset, truth: Truth | None = None) -> Gaussian:
    """The oracle form given a truth. Without one, unknown noise is estimated from the upper half of the spectrum."""
    return influence(data, truth).gaussian()


def influence(data: xr.Dataset, truth: Truth | None = None) -> Influence:
    """Each coefficient's pull, aⱼ(Xⱼ − f₀ⱼ). With no truth, one value of each leaves no residual, so it is 0."""
    x, sd, functional = Spectrum.of(data)
    noise = sd[0] ** 2 if data.attrs["known_noise"] else np.mean(x[len(x) // 2 :] ** 2)
    variance = noise * functional @ functional
    if truth is None:
        return Influence(
            form="plug-in", centre=functional @ x, pulls=np.zeros((len(x), 1)), covariance=variance
        )
    scores = functional * (x - padded(truth.coefficients, len(x))) / variance
    return Influence.from_scores("oracle", at=truth.theta, scores=scores, covariance=variance)
