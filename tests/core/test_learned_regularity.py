"""A uniform prior on α, for each family of processes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from support import (
    assert_matches,
    assert_probability,
    fit,
    simulated,
)

from bvmzoo import experiments
from bvmzoo.models import (
    partially_linear,
    symmetry,
    white_noise,
)
from bvmzoo.priors import (
    MaternProcess,
    Mixture,
    RLProcess,
    SeriesProcess,
    WaveletProcess,
)


@pytest.mark.parametrize("kind", [RLProcess, MaternProcess, WaveletProcess, SeriesProcess])
def test_a_learned_regularity_has_the_weights_of_a_dense_marginal_likelihood(kind):
    """With a fixed scale, y is normal given α and the noise. θ's prior is N(0, 100 Var y/Var z)."""
    rng = np.random.default_rng(0)
    x, z = np.linspace(0, 1, 65), rng.normal(size=65)
    y = z + np.sin(2 * np.pi * x) + 0.3 * rng.normal(size=65)
    data = partially_linear.data(pd.DataFrame({"x": x, "y": y, "z": z}), "y", ["z"], smooth="x")
    prior = kind("learn", n_terms=9)
    found = partially_linear.exact_posterior(data, prior).weights
    assert_allclose(found["alpha"], np.arange(0.5, 4.1, 0.25))

    noises, evidences = np.exp(np.linspace(-2.2, 0.5, 150)), []
    for alpha in found["alpha"].values:
        signal = kind(alpha, n_terms=9).covariance(x[:, None], x) + 100 * y.var() / z.var() * np.outer(z, z)
        values, vectors = np.linalg.eigh(signal)
        logs = stats.norm.logpdf(y @ vectors, 0, np.sqrt(values + noises[:, None] ** 2)).sum(axis=1)
        evidences.append(
            np.logaddexp.reduce(logs + stats.norm.logpdf(np.log(noises), np.log(y.std() / 3), 2.5))
        )
    assert_allclose(found, softmax(evidences + np.log(np.r_[0.5, np.ones(13), 0.5])), atol=2e-3)


def test_a_finer_grid_of_regularities_changes_little():
    data = white_noise.simulate(white_noise.truth(1.5, functional=white_noise.SquaredNorm()), 10**5, seed=0)
    process = SeriesProcess("learn", "trigonometric", scale="learn")
    usual = white_noise.exact_posterior(data, process)
    fine = white_noise.exact_posterior(data, Mixture.over_regularity(process, np.linspace(0.5, 4, 71)))
    assert float(usual.mean) == pytest.approx(float(fine.mean), abs=0.01 * float(fine.sd))
    assert float(usual.sd) == pytest.approx(float(fine.sd), rel=0.01)
    means = [float(each.weights @ each.weights["alpha"]) for each in (usual, fine)]
    assert means[0] == pytest.approx(means[1], abs=0.02)


def test_a_rough_truth_in_very_precise_data_learns_its_regularity():
    """The smoothest nodes could fit these data only with a scale that rounding error forbids."""
    data = white_noise.simulate(white_noise.truth(1), 10**7, seed=0)
    weights = white_noise.exact_posterior(
        data, SeriesProcess("learn", "trigonometric", scale="learn")
    ).weights
    assert weights["alpha"][weights.argmax("component")] == 1


@pytest.mark.long
def test_draws_of_a_learned_regularity_match_its_exact_weights_and_are_saved(tmp_path):
    _, data = simulated("partially_linear")
    prior = RLProcess("learn", scale="learn")
    idata, exact = fit(partially_linear.model(data, prior)), partially_linear.exact_posterior(data, prior)
    assert not idata["sample_stats"]["diverging"].any()
    assert_matches(idata, exact)
    for edge in (0.75, 1.5):
        below = exact.weights[exact.weights["alpha"] <= edge].sum().item()
        assert_probability(idata["posterior"]["alpha"].values <= edge, below)
    experiments.save(idata, tmp_path / "fit.nc")
    assert partially_linear.predict(experiments.load(tmp_path / "fit.nc")).equals(
        partially_linear.predict(idata)
    )


def test_a_periodic_model_refuses_a_prior_that_is_not_periodic():
    with pytest.raises(ValueError, match="must be a SeriesProcess"):
        symmetry.model(simulated("symmetry")[1], MaternProcess("learn"))
