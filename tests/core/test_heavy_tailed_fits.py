"""Laplace and Student series in the models."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import softmax
from support import (
    INTERPRETED,
    SOLVABLE,
    assert_moments,
    density,
    fit,
    simulated,
)

from bvmzoo.models import (
    contract,
    white_noise,
)
from bvmzoo.priors import (
    LaplaceSeries,
    StudentSeries,
)


@pytest.mark.parametrize(
    ("kind", "law"),
    [(LaplaceSeries, stats.laplace(scale=0.5**0.5)), (StudentSeries, stats.t(3, scale=3**-0.5))],
)
@pytest.mark.parametrize("name", contract.names())
def test_every_factory_has_the_heavy_tailed_prior_itself(name, kind, law):
    module, data = simulated(name)
    prior = kind(1.5, "cosine" if name.startswith("symm") else "fourier", n_terms=7, scale=2)
    value, sd = np.linspace(-1, 2, 7), 2 * prior.sd(7)
    found = pm.logp(module.model(data, prior)["coef"], value).eval(mode=INTERPRETED)
    assert found.sum() == pytest.approx(np.sum(law.logpdf(value / sd) - np.log(sd)))
    if name in SOLVABLE:
        with pytest.raises(ValueError, match=f"No exact posterior is known under a {kind.__name__}"):
            module.exact_posterior(data, prior)


@pytest.mark.long
def test_student_tails_keep_a_lone_coefficient_that_normal_ones_shrink():
    """In white noise each coefficient's posterior is one integral."""
    truth = white_noise.Truth(np.eye(21)[20] * 0.15)
    data, prior = white_noise.simulate(truth, n=10_000, seed=0), StudentSeries(2, n_terms=25)
    idata = fit(white_noise.model(data, prior))
    assert not idata["sample_stats"]["diverging"].any()
    grid = np.linspace(-0.3, 0.3, 60_001)
    for j in (2, 12, 20):
        logs = stats.t.logpdf(grid, 3, scale=prior.sd(25)[j] / np.sqrt(3))
        mass = softmax(logs + stats.norm.logpdf(data["x"].values[j], grid, 0.01))
        mean = mass @ grid
        assert_moments(idata["posterior"]["coef"][..., j], mean, np.sqrt(mass @ (grid - mean) ** 2))


@pytest.mark.parametrize("name", ["white_noise", "symmetry", "symmetric_density", "cox"])
def test_the_search_finds_the_mode_under_heavy_tails(name):
    """At the centre of the sampler's coordinates the log density is nearly flat, though the prior is far too tight."""
    module, data = simulated(name, n=5000)
    prior = StudentSeries(1, "cosine" if name.startswith("symm") else "fourier", n_terms=3, scale=0.002)
    model = module.model(data, prior)
    slopes = density(model)(model.initial_point())[1:]
    assert np.abs(slopes).max() < 1
