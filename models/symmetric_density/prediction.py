"""The fitted symmetric density."""

import numpy as np
import xarray as xr
from numpy.polynomial.chebyshev import chebval
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from bvmzoo.models import checks
from bvmzoo.models._results import bands
from bvmzoo.models._results.fit import Fit
from bvmzoo.models.symmetric_density.inputs import Details
from bvmzoo.models.symmetric_density.observed import MIDDLES, log_widths


@checks.checks_keywords
def predict(idata: xr.DataTree, x: ArrayLike | None = None, *, ci_prob: float = 0.95) -> xr.Dataset:
    """The density f(x − θ) with bands, at any points. By default they cover the central 99% of the sample."""
    fit = Fit(idata, "symmetric_density")
    theta, base = fit.draws("theta"), fit.constant("base")
    # cos 2πku is Chebyshev's polynomial of degree k in cos 2πu.
    series = np.sqrt(2) * np.pad(fit.function().coef.T, [(1, 0), (0, 0)])
    total = logsumexp(chebval(np.cos(2 * np.pi * MIDDLES), series) + log_widths(base), axis=1)

    def root(at: np.ndarray) -> np.ndarray:
        squares = (at[:, None] - theta) ** 2
        bend = chebval(2 / (1 + squares / base[2] ** 2) - 1, series, tensor=False)
        return np.exp((bend - base[1] * np.log1p(squares / base[0] ** 2) - total) / 2)

    low, high = np.quantile(fit.observed("x"), [0.005, 0.995])
    reference = np.linspace(low, high, 201)
    points = reference if x is None else checks.points(x, "x")
    summaries = bands.summarise(root, points, reference, ci_prob, bands.square)
    return bands.labelled(summaries, bands.axis("x", points, fit.details(Details).name), "density", ci_prob)
