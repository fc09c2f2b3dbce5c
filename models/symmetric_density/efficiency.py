"""The efficient Gaussian of the centre of a symmetric density, where no information is lost: I = ∫ f′²/f."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._robust.sandwich import of_equal_pulls
from bvmzoo.models.records import Gaussian
from bvmzoo.models.symmetric_density.truths import Truth


def efficient_gaussian(data: xr.Dataset, truth: Truth | None = None) -> Gaussian:
    """The oracle form given a truth.

    Without one, the score is estimated from ψⱼ(x) = sin((2j − 1) arctan(x/(4 MAD))) for j ≤ ⌈n^(1/5)⌉, and θ
    solves its estimating equation. The variance is a jackknife one, which allows for the fitting of the score.
    """
    return influence(data, truth).gaussian()


def influence(data: xr.Dataset, truth: Truth | None = None) -> Influence:
    """Each value's pull, from its score −f′/f."""
    x = checks.variables(data, ["x"], "symmetric_density")["x"]
    if truth is not None:
        covariance = 1 / (len(x) * truth.information)
        found = Influence.from_scores(
            "oracle", at=truth.theta, scores=truth.score(x - truth.theta), covariance=covariance
        )
        return replace(found, robust=of_equal_pulls(found.pulls))
    n, theta = len(x), float(np.mean(np.quantile(x, [0.15, 0.25, 0.35, 0.65, 0.75, 0.85])))
    width, odd = 4 * np.median(np.abs(x - theta)), 2 * np.arange(np.ceil(n**0.2 - 1e-9)) + 1
    # On rounded data, a wave that spans under four steps would follow the comb of recorded values.
    odd = odd[(odd == 1) | (odd * data.attrs["step"] < np.pi / 2 * width)]
    for _ in range(4):
        y = (x - theta) / width
        angles = np.arctan(y)[:, None] * odd
        psi, slopes = np.sin(angles), np.cos(angles) * odd / (width * (1 + y**2))[:, None]
        inverse = np.linalg.pinv(psi.T @ psi, hermitian=True)
        weights = inverse @ slopes.sum(axis=0)
        theta += psi.sum(axis=0) @ weights / (slopes.sum(axis=0) @ weights)
    # Each point's score, and its slope, under the weights that the other points give.
    others, lever = weights - slopes @ inverse, psi @ inverse
    others += lever * (np.vecdot(psi, others) / np.maximum(1 - np.vecdot(psi, lever), 0.1))[:, None]
    pulls = np.vecdot(psi, others) / (slopes.sum(axis=0) @ weights)
    return Influence(
        form="plug-in",
        centre=theta,
        pulls=pulls[:, None],
        covariance=pulls @ pulls,
        robust=of_equal_pulls(pulls[:, None]),
    )
