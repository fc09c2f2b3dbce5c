"""θ = ∫f² in white noise and for a density."""

import numpy as np
import pytest
from scipy import stats
from support import INTERPRETED, assert_covers, assert_matches, assert_standard_normal, fit, jittered

from bvmzoo import experiments
from bvmzoo.models import density, white_noise
from bvmzoo.models.density import SquaredNorm


def scores(gaussians, theta):
    return np.array([float((each.mean - theta) / each.sd) for each in gaussians])


def test_the_truths_values():
    assert white_noise.truth(1, functional=SquaredNorm()).theta == pytest.approx(1.2020569)  # ζ(3)
    assert white_noise.truth(1, theta=3, functional=SquaredNorm()).theta == pytest.approx(3)
    exponential = density.Truth(lambda x: 2 * x, SquaredNorm())
    assert exponential.theta == pytest.approx(1 / np.tanh(1))


@pytest.mark.parametrize("module", [white_noise, density])
@pytest.mark.parametrize("is_oracle", [True, False])
def test_the_gaussians_are_unbiased_and_have_their_variance(module, is_oracle):
    truth = module.truth(1.5, functional=SquaredNorm())
    samples = (module.simulate(truth, n=5000, seed=seed) for seed in range(300))
    gaussians = [module.efficient_gaussian(data, truth if is_oracle else None) for data in samples]
    assert_standard_normal(scores(gaussians, truth.theta))


def test_a_sampled_signal_with_unknown_noise():
    t, rng = np.arange(400) / 400, np.random.default_rng(0)
    signal = 1 + np.sin(2 * np.pi * t)
    samples = (white_noise.data(signal + rng.normal(size=400), functional=SquaredNorm()) for _ in range(300))
    assert_standard_normal(scores(map(white_noise.efficient_gaussian, samples), 1.5))


def test_a_rounded_sample_with_long_tails():
    rng = np.random.default_rng(0)
    samples = (density.data(rng.logistic(size=2000).round(1), functional=SquaredNorm()) for _ in range(400))
    assert_covers(np.abs(scores(map(density.efficient_gaussian, samples), 1 / 6)) < 1.96, 0.95)


@pytest.mark.parametrize("n", [30, 10_000])
def test_the_exact_posterior_is_that_of_conjugate_draws(n):
    data = white_noise.simulate(white_noise.truth(1, functional=SquaredNorm()), n, seed=0)
    prior, x = white_noise.paper_prior(1), data["x"].values
    share = 1 / (1 + 1 / (n * prior.sd(len(x)) ** 2))
    draws = share * x + np.sqrt(share / n) * np.random.default_rng(0).standard_normal((20_000, len(x)))
    exact = white_noise.exact_posterior(data, prior)
    for q in (0.025, 0.5, 0.975):
        below = np.mean(np.sum(draws**2, axis=1) < float(exact.quantile(q)))
        assert below == pytest.approx(q, abs=4 * np.sqrt(q * (1 - q) / 20_000))


@pytest.mark.long
def test_nuts_matches_the_exact_posterior():
    t = np.arange(300) / 300
    y = np.abs(t - 0.4) + 0.2 * np.random.default_rng(0).normal(size=300)
    data = white_noise.data(y, functional=SquaredNorm())
    assert_matches(fit(white_noise.model(data)), white_noise.exact_posterior(data))


def test_the_densitys_theta_is_the_integral_of_its_square():
    data = density.data(stats.gamma(3).rvs(300, random_state=0), functional=SquaredNorm())
    model, edges = density.model(data), data["edges"].values
    point = jittered(model)
    theta = model.compile_fn(model.replace_rvs_by_values([model["theta"]]), mode=INTERPRETED)(point)[0]
    rows = model.compile_fn(model.logp(model["x"], sum=False), mode=INTERPRETED)
    model["x_data"].container.value = (edges[1:] + edges[:-1]) / 2
    assert theta == pytest.approx(np.exp(2 * rows(point)[0]) @ np.diff(edges))


def test_the_theorem_holds_for_a_matched_prior_and_fails_for_one_that_oversmooths():
    """The posterior mean of Σfⱼ² is off by about n^(−2β/(2α+1)), which exceeds n^(−1/2) if α > 2β − 1/2."""
    study = experiments.coverage(
        white_noise,
        n=10**6,
        alpha=[1, 4],
        truth=white_noise.truth(1, functional=SquaredNorm()),
        reps=100,
        workers=1,
        progressbar=False,
    )
    matched, oversmoothed = study["coverage"].values.ravel()
    assert matched == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 / 100))
    assert oversmoothed == 0


def test_mistakes_are_named():
    zeros = np.r_[np.zeros(50), np.random.default_rng(0).exponential(size=100)]
    with pytest.raises(ValueError, match="point mass at 0"):
        density.data(zeros, functional=SquaredNorm())
    with pytest.raises(ValueError, match="with the parentheses"):
        white_noise.data(zeros, functional=SquaredNorm)
    with pytest.raises(ValueError, match="a function or SquaredNorm"):
        density.data(zeros, functional="norm")
    with pytest.raises(ValueError, match="cannot be set"):
        density.truth(theta=2, functional=SquaredNorm())
