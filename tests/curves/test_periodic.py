"""Symmetry, alignment and period against dense formulas, and on awkward curves."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax
from support import assert_matches, assert_moments, assert_probability, assert_standard_normal, fit

from bvmzoo.experiments import compare
from bvmzoo.models import ExactPosterior, alignment, dataset, period, symmetry
from bvmzoo.priors import Mixture, SeriesProcess


def third(t):
    return 0.3 * np.cos(2 * np.pi * t) + np.sin(6 * np.pi * t + 1)


def twice(t):
    return np.sin(4 * np.pi * t) + 0.4 * np.cos(8 * np.pi * t)


def pair(function, shift, noise=0.3, n=200, seed=0, known=False):
    rng = np.random.default_rng(seed)
    t, t_z = rng.uniform(0, 5, (2, n))
    y, z = function(t) + noise * rng.normal(size=n), function(t_z - shift) + noise * rng.normal(size=n)
    return alignment.data(t, y, z, t_z=t_z, noise=noise if known else None)


def dense_log_marginal(data, process, theta, scale=1.0, noise=(1.0, 1.0), level=None):
    """The normal density of both curves, with the covariance written out in full."""
    times, y = np.append(data["y_t"], data["z_t"] - theta), np.append(data["y"], data["z"])
    paths = process.design(times, process.n_terms) * process.sd(process.n_terms) * scale
    sd = np.append(data["y_sd"] * noise[0], data["z_sd"] * noise[1])
    mean, spread = level or (0, 0)
    return stats.multivariate_normal.logpdf(y - mean, cov=paths @ paths.T + np.diag(sd**2) + spread**2)


def test_symmetry_matches_the_closed_form():
    n, truth = 500, symmetry.truth()
    data = symmetry.simulate(truth, n, seed=1)
    exact, k = symmetry.exact_posterior(data, SeriesProcess(2, basis="cosine")), np.arange(1, 200)
    x, y = (
        np.sqrt(2) * wave(2 * np.pi * np.outer(k, data["y_t"])) @ data["y"].values / n
        for wave in (np.cos, np.sin)
    )
    angle, variance = 2 * np.pi * np.outer(exact.grid, k), k**-5.0
    logs = (x * np.cos(angle) + y * np.sin(angle)) ** 2 @ (n**2 * variance / (2 + 2 * n * variance))
    expected = ExactPosterior.of(exact.grid, logs)
    assert abs(exact.mean - expected.mean) < 0.02 * expected.sd
    assert float(exact.sd) == pytest.approx(float(expected.sd), rel=0.01)

    f0 = truth.function.coefficients[1:200].real / np.sqrt(2)
    information, at = np.sum((2 * np.pi * k * f0) ** 2), 2 * np.pi * k * truth.theta
    oracle = symmetry.efficient_gaussian(data, truth)
    assert float(oracle.sd) == pytest.approx((n * information) ** -0.5, rel=1e-3)
    centre = truth.theta + np.sum(2 * np.pi * k * f0 * (y * np.cos(at) - x * np.sin(at))) / information
    assert float(oracle.mean) == pytest.approx(centre, abs=0.01 * float(oracle.sd))


def test_alignment_and_mixture_weights_match_dense_normal_densities():
    data, parts = (
        pair(third, 0.2, n=20, known=True),
        [SeriesProcess(1, n_terms=9), SeriesProcess(1.2, n_terms=7)],
    )
    exact = alignment.exact_posterior(data, Mixture(parts, [0.3, 0.7]))
    grid = exact.grid.values[::3]
    logs = np.array([[dense_log_marginal(data, part, theta) for theta in grid] for part in parts])
    joint = np.exp(logs - logs.max()) * [[0.3], [0.7]]
    weights = np.trapezoid(joint, grid)
    np.testing.assert_allclose(exact.weights, weights / weights.sum(), atol=2e-3)
    np.testing.assert_allclose(
        exact.density[::3], joint.sum(axis=0) / weights.sum(), atol=0.01 * exact.density.max().item()
    )

    idata = fit(alignment.model(data, Mixture(parts, [0.3, 0.7])))
    assert_probability(idata["posterior"]["component"].values == 0, float(exact.weights[0]))
    assert_matches(idata, exact)


@pytest.mark.parametrize("basis", ["fourier", "trigonometric"])
def test_a_noise_for_each_point_gives_the_dense_posterior(basis):
    plain, process = pair(third, 0.2, n=20), SeriesProcess(1, basis, n_terms=9)
    data = alignment.data(
        plain["y_t"], plain["y"], plain["z"], t_z=plain["z_t"], noise=np.linspace(0.2, 0.6, 20)
    )
    exact = alignment.exact_posterior(data, process)
    points = [exact.quantile(q).item() for q in (0.02, 0.2, 0.5, 0.9)]
    logs = [dense_log_marginal(data, process, theta) for theta in points]
    heights = np.interp(points, exact.grid, exact.density)
    np.testing.assert_allclose(heights / heights.sum(), softmax(logs), rtol=0.01)


def test_learned_scale_and_noise_are_integrated_out():
    data, process = pair(third, 0.2, n=20), SeriesProcess(1, n_terms=7)
    exact = alignment.exact_posterior(data, SeriesProcess(1, n_terms=7, scale="learn"), robust=False)
    y, points = np.append(data["y"], data["z"]), [exact.quantile(q).item() for q in (0.02, 0.5, 0.9)]
    grid = np.stack(np.meshgrid(np.linspace(-2, 4, 11), *[np.linspace(-2.2, -0.2, 11)] * 2), axis=-1).reshape(
        -1, 3
    )
    prior = stats.norm.logpdf(grid, np.log(y.std() / np.array([1, 3, 3])), [2, 2.5, 2.5]).sum(axis=1)
    logs = [
        logsumexp(
            prior
            + [
                dense_log_marginal(data, process, theta, s, noise, (y.mean(), 10 * y.std()))
                for s, *noise in np.exp(grid)
            ]
        )
        for theta in points
    ]
    np.testing.assert_allclose(
        softmax(np.log(np.interp(points, exact.grid, exact.density))), softmax(logs), rtol=0.01
    )


def test_every_chain_finds_the_global_mode_when_the_third_harmonic_dominates():
    data = pair(third, 0.2)
    idata = fit(alignment.model(data), chains=8)
    assert np.abs(idata["posterior"]["theta"] - 0.2).max() < 0.02
    assert_matches(idata, alignment.exact_posterior(data))


@pytest.mark.parametrize("first_harmonic", [0, 0.02])
def test_two_modes_get_their_exact_weights(first_harmonic):
    data = pair(lambda t: twice(t) + first_harmonic * np.cos(2 * np.pi * t), 0.1)
    exact, idata = alignment.exact_posterior(data), fit(alignment.model(data))
    weight = float(np.trapezoid(exact.density * (np.abs(exact.grid - 0.1) < 0.2), exact.grid))
    assert 0.02 < weight < 0.98
    assert_probability(np.abs(idata["posterior"]["theta"].values - 0.1) < 0.2, weight)
    assert compare(idata, alignment.efficient_gaussian(data))["verdict"] == "multimodal"


def test_a_shift_at_the_edge_of_the_circle_is_one_mode():
    data = pair(third, 0.499)
    idata = fit(alignment.model(data))
    exact = alignment.exact_posterior(data)
    assert_moments(idata["posterior"]["theta"], exact.mean, exact.sd)
    # Moving the second curve's times moves the shift away from the edge, and changes nothing else.
    inside = alignment.exact_posterior(
        alignment.data(data["y_t"], data["y"], data["z"], t_z=data["z_t"] - 0.4)
    )
    assert abs((exact.mean - 0.4 - inside.mean + 0.5) % 1 - 0.5) < 0.01 * inside.sd
    assert float(exact.sd) == pytest.approx(float(inside.sd), rel=0.01)
    gaussian = alignment.efficient_gaussian(data)
    sampled, known = compare(idata, gaussian), compare(exact, gaussian)
    assert "multimodal" not in (sampled["verdict"].item(), known["verdict"].item())
    # The noise of `tv` has a standard deviation under half of its floor.
    assert abs(sampled["tv"] - known["tv"]) < 2 * sampled["tv_floor"]


@pytest.mark.long
def test_a_high_harmonic_is_not_missed():
    data = pair(lambda t: np.sin(40 * np.pi * t) + 0.5 * np.cos(42 * np.pi * t), 0.2, n=400)
    with pytest.warns(UserWarning, match="ladder ended at its top"):
        exact = alignment.exact_posterior(data, robust=False)
        calibrated = alignment.exact_posterior(data)
    # The variance is (σ² + τ²)/(n ‖f′‖²). On a random design, the mean of f′² has an error of 5%, and σ² too.
    error = np.sqrt(2 * 0.3**2 / (400 * ((40 * np.pi) ** 2 + (21 * np.pi) ** 2) / 2))
    for law in (exact, alignment.efficient_gaussian(data)):
        assert abs(law.mean - 0.2) < 4 * error
        assert float(law.sd) == pytest.approx(error, rel=0.15)
    assert abs(calibrated.mean - 0.2) < 4 * error


@pytest.mark.long
def test_a_users_prior_on_theta_picks_one_of_two_modes():
    data, prior = pair(twice, 0.1), pm.TruncatedNormal.dist(0.6, 0.004, lower=0.4, upper=0.8)
    exact = alignment.exact_posterior(data, theta_prior=prior)
    flat, grid = alignment.exact_posterior(data), exact.grid.values
    likelihood = np.interp(grid, flat.grid, flat.density, period=1)
    expected = ExactPosterior.of(grid, np.log(likelihood + 1e-300) + stats.norm.logpdf(grid, 0.6, 0.004))
    assert abs(exact.mean - expected.mean) < 0.02 * expected.sd
    assert float(exact.sd) == pytest.approx(float(expected.sd), rel=0.01)
    assert_matches(fit(alignment.model(data, theta_prior=prior)), exact)


@pytest.mark.long
def test_both_gaussians_are_calibrated_on_an_uneven_design_with_noise_per_point():
    rng, truth = np.random.default_rng(0), alignment.truth(3)
    t, t_z, sd = rng.beta(2, 4, 300), rng.beta(4, 2, 300), rng.uniform(0.1, 0.5, 300)
    scores = []
    for _ in range(200):
        y, z = (truth.function(at) + sd * rng.normal(size=300) for at in (t, t_z - truth.theta))
        data = alignment.data(t, y, z, t_z=t_z, noise=sd)
        gaussians = (alignment.efficient_gaussian(data, given) for given in (truth, None))
        scores.append([float((g.mean - truth.theta) / g.sd) for g in gaussians])
    assert_standard_normal(scores)


def mean_tv(prior, n):
    truth = alignment.truth(beta=2)
    samples = [alignment.simulate(truth, n, seed) for seed in range(10)]
    results = [
        compare(alignment.exact_posterior(x, prior), alignment.efficient_gaussian(x, truth)) for x in samples
    ]
    return np.mean([result["tv"] for result in results]), {result["verdict"].item() for result in results}


def test_tv_falls_inside_the_proved_region_and_the_untied_prior_fails_outside():
    assert alignment.in_proved_region(2, 2)
    assert not alignment.in_proved_region(4, 2)
    inside = [mean_tv(alignment.paper_prior(2), n)[0] for n in (10**2, 10**4, 10**8)]
    assert inside[0] > inside[1] > inside[2]
    assert inside[2] < 0.05
    tv, verdicts = mean_tv(alignment.paper_prior(4, tied=False), 10**8)
    assert tv > 0.9
    assert verdicts == {"far"}


def test_doubling_the_terms_of_an_infinite_prior_changes_nothing():
    data = symmetry.simulate(symmetry.truth(), 10_000, seed=1)
    kept = symmetry.plan(data, symmetry.paper_prior(1.5)).coords["term"]
    usual, more = (
        symmetry.exact_posterior(data, SeriesProcess(1.5, "cosine", size)) for size in (None, 2 * kept)
    )
    assert abs(usual.mean - more.mean) < 0.02 * more.sd
    assert float(usual.sd) == pytest.approx(float(more.sd), rel=0.01)


def test_a_long_record_sorted_by_phase_is_accepted():
    month = np.repeat(np.arange(12), 60_000)
    y = np.cos(2 * np.pi * (month - 1) / 12) + np.random.default_rng(0).normal(size=len(month))
    gaussian = symmetry.efficient_gaussian(symmetry.data(month, y, period=12))
    # For one cosine, least squares gives the phase of the first Fourier coefficient.
    first = 2 * np.mean(y * np.exp(2j * np.pi * month / 12))
    error = 12 / (2 * np.pi * np.abs(first)) * np.sqrt(2 / len(y))
    assert float(gaussian.mean) == pytest.approx(12 * np.angle(first) / (2 * np.pi), abs=0.01 * error)
    assert float(gaussian.sd) == pytest.approx(error, rel=4 / np.sqrt(2 * len(y)))


def test_symmetry_regions():
    assert symmetry.in_proved_region(10, 2)
    assert not symmetry.in_proved_region(1.7, 2)
    assert symmetry.in_proved_region(1.7, 2, truncated=True)
    assert not symmetry.in_proved_region(3.6, 1.6)


def test_nottingham_has_a_period_of_one_year_and_a_curve_that_follows_its_monthly_means():
    weather = dataset("nottem")
    t, y = weather["year"] + (weather["month"] - 0.5) / 12, weather["fahrenheit"]
    data = period.data(t, y, search=(0.07, 5))  # The range holds aliases as well as multiples.
    assert period.efficient_gaussian(data).mean == pytest.approx(1, abs=0.002)
    assert period.exact_posterior(data).quantile(0.5) == pytest.approx(1, abs=0.002)
    fitted = symmetry.predict(fit(symmetry.model(symmetry.data(t, y))), t[:12])
    means = y.groupby(weather["month"]).mean().values
    assert np.abs(fitted["mean"].values - means).max() < 1.5
    # Least squares with a level leaves residuals that sum to 0, and the level's prior is all but flat.
    assert abs(fitted["mean"].mean() - means.mean()) < 4 * np.std(y - np.tile(means, 20)) / np.sqrt(
        240 * 2000
    )


def test_period_is_found_in_a_long_sparse_record():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 3000, 300)
    data = period.data(t, third(t / 0.7312) + 0.3 * rng.normal(size=300), search=(0.3, 3))
    exact = period.exact_posterior(data)
    # The information is n Var(t) ‖f′‖²/(σ²θ⁴). Its estimate from 300 points has an error of about 12%.
    error = 0.3 * 0.7312**2 / np.sqrt(300 * t.var() * ((0.6 * np.pi) ** 2 + (6 * np.pi) ** 2) / 2)
    assert abs(exact.quantile(0.5) - 0.7312) < 4 * error
    assert float(exact.quantile(0.975) - exact.quantile(0.025)) == pytest.approx(2 * 1.96 * error, rel=0.25)
