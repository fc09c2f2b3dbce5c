"""White noise, densities and the partially linear model."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import find_peaks
from scipy.special import softmax
from support import assert_covers, assert_matches, assert_moments, assert_probability, fit, fit_plan, within

from bvmzoo.experiments import calibration, coverage, mixture_weights, rates
from bvmzoo.models import dataset, density, partially_linear, symmetric_density, white_noise
from bvmzoo.priors import Mixture, RLProcess

pytestmark = pytest.mark.long

QUIET = {"workers": 1, "progressbar": False}


def test_white_noise_posterior_has_its_closed_form_and_nuts_matches():
    n, truth, prior = (
        2000,
        white_noise.truth(functional=lambda t: np.cos(2 * np.pi * t) + t),
        white_noise.paper_prior(1),
    )
    data = white_noise.simulate(truth, n, seed=1)
    variance, a = np.arange(1, data.sizes["coefficient"] + 1.0) ** -3, data["functional"].values
    mean, sd = n * variance * data["x"].values / (1 + n * variance), np.sqrt(variance / (1 + n * variance))
    exact, idata = white_noise.exact_posterior(data, prior), fit(white_noise.model(data, prior))
    np.testing.assert_allclose([exact.mean, exact.sd], [a @ mean, np.linalg.norm(a * sd)], rtol=1e-4)
    assert_matches(idata, exact)
    for j in (0, 5, 20):
        assert_probability(idata["posterior"]["coef"].values[..., j] < mean[j] + sd[j], stats.norm.cdf(1))
    drawn, sampled = (
        white_noise.distances(data, truth, prior, given, seed=1)["l2"] for given in (None, idata)
    )
    assert float(sampled.median()) == pytest.approx(float(drawn.median()), rel=0.04)
    # The squared distance is a sum of squared normals. Past the data, the posterior is all but the prior.
    gap, later = mean - truth.coefficients[: len(mean)], np.arange(len(mean) + 1.0, 10**5) ** -3
    expected = np.sum(gap**2 + sd**2) + 2 * later.sum()
    assert_moments(drawn.values[None] ** 2, expected, np.sqrt(np.sum(2 * sd**4 + 4 * (gap * sd) ** 2)))


def test_white_noise_mixture_weights_have_their_closed_form():
    data, alphas = white_noise.simulate(white_noise.truth(), 300, seed=1), np.array([0.8, 1.0, 1.3])
    prior = Mixture([white_noise.paper_prior(alpha) for alpha in alphas], [1, 2, 3])
    sd = np.sqrt(np.arange(1, data.sizes["coefficient"] + 1.0) ** (-1 - 2 * alphas[:, None]) + 1 / 300)
    logs = stats.norm.logpdf(data["x"].values, 0, sd).sum(axis=1) + np.log([1, 2, 3])
    weights = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
    np.testing.assert_allclose(white_noise.exact_posterior(data, prior).weights, weights, rtol=1e-6)
    idata = fit(white_noise.model(data, prior))
    found = mixture_weights(idata)
    assert (np.abs(found["weight"] - weights) < 4 * found["weight_se"]).all()
    for index, weight in enumerate(weights):
        assert_probability(idata["posterior"]["component"].values == index, weight)


def test_a_real_signal_is_fitted_in_its_own_units():
    rng, t = np.random.default_rng(0), 1900 + np.arange(400) / 4
    signal = 50 + 3 * np.sin(2 * np.pi * (t - 1900) / 25)
    y = signal + rng.normal(0, 0.5, 400)
    data = white_noise.data(y, t)
    idata = fit(white_noise.model(data))
    band = white_noise.predict(idata, t)
    assert ((band["band_lower"] < signal) & (signal < band["band_upper"])).all()
    noise = idata["posterior"]["noise"]
    assert within(noise.mean(), 0.5, errors=4, error=0.5 / np.sqrt(2 * 400))
    # The level's prior is all but flat, so given the noise, θ is normal about the mean of the samples.
    assert_moments((idata["posterior"]["theta"] - y.mean()) / noise, 0, 1 / np.sqrt(400))


def test_white_noise_exponents_and_the_empty_centre_of_the_ring():
    result = rates("white_noise", [10**6, 10**8, 10**10], alpha=[0.5, 1, 2], beta=1, reps=3, **QUIET)
    np.testing.assert_allclose(result["exponent"].squeeze(), [0.25, 1 / 3, 0.2], atol=0.02)
    np.testing.assert_allclose(result["theory"].squeeze(), [0.25, 1 / 3, 0.2])
    assert not result["mass_inside"].any()


def test_the_papers_hard_truths():
    worst = white_noise.truth(1, kind="worst").coefficients
    assert worst[:2].tolist() == [0, 0]
    assert 1 / worst[9] == pytest.approx(10**1.5 * np.sqrt(1 + np.log(10)) * np.log(np.log(10)))
    prior, radii = white_noise.paper_prior(2), []
    for n in (10**5, 10**10):
        spike = white_noise.truth(1, kind="spike", alpha=2, n=n)
        radii.append(
            white_noise.distances(white_noise.simulate(spike, n, 1), spike, prior, seed=1)["l2"].median()
            * n**0.2
        )
    np.testing.assert_allclose(
        radii, 0.5, atol=0.15
    )  # Half of the one coefficient is shrunk away, at every n.


@pytest.mark.parametrize(
    ("name", "column", "modes"),
    [
        ("faithful", "eruptions", [1.9, 4.4]),
        ("faithful", "waiting", [53, 80]),
        ("galaxies", "velocity", [9700, 20000, 33000]),
    ],
)
def test_default_density_resolves_the_known_modes(name, column, modes):
    x = dataset(name)[column]
    idata = fit(density.model(density.data(x)))
    curve, cdf = density.predict(idata), density.predict(idata, kind="cdf")
    peaks = curve["x"].values[find_peaks(np.log(curve["mean"].values), prominence=0.2)[0]]
    assert all(np.abs(peaks - mode).min() < 0.04 * np.ptp(x) for mode in modes)
    assert np.trapezoid(curve["mean"], curve["x"]) == pytest.approx(1, abs=2e-3)
    assert np.abs(cdf["mean"] - stats.ecdf(x).cdf.evaluate(cdf["x"].values)).max() < 0.8 / np.sqrt(len(x))
    median = density.predict(idata, 0.5, kind="quantile")
    assert median["lower"] < x.median() < median["upper"]


def test_a_chosen_functional_is_theta():
    x = dataset("faithful")["eruptions"]
    data = density.data(x, functional=lambda value: value > 3)
    gaussian, idata = density.efficient_gaussian(data), fit(density.model(data))
    theta, below = idata["posterior"]["theta"], density.predict(idata, 3, kind="cdf")
    found = [theta.mean(), theta.quantile(0.975), theta.quantile(0.025)]
    np.testing.assert_allclose(found, [1 - below[x].item() for x in ("mean", "lower", "upper")], atol=5e-4)
    assert gaussian.mean == pytest.approx((x > 3).mean())
    assert abs(theta.mean() - gaussian.mean) < 0.2 * gaussian.sd
    assert density.truth(theta=0.3).theta == pytest.approx(0.3)


def test_density_passes_simulation_based_calibration():
    result = calibration("density", 100, reps=200, **QUIET)
    assert result["failed"].item() == 0
    assert result["p_value"].item() > 0.01


@pytest.mark.filterwarnings("ignore:The basis ladder")  # `distances` adds the terms that are left out.
def test_density_exponent_under_brownian_motion():
    truth, prior, sizes, radii = density.truth(beta=2), RLProcess.brownian(), [10**3, 10**4, 10**5], []
    for n in sizes:
        samples = [density.simulate(truth, n, seed) for seed in range(3)]
        fits = [fit_plan(density.plan(data, prior), chains=1, draws=400) for data in samples]
        radii.append(
            np.mean(
                [
                    np.log(density.distances(x, truth, fit=y, seed=1)["hellinger"].median())
                    for x, y in zip(samples, fits, strict=True)
                ]
            )
        )
    assert -np.polyfit(np.log(sizes), radii, 1)[0] == pytest.approx(0.25, abs=0.03)


def test_partially_linear_posterior_matches_dense_generalised_least_squares():
    data, prior = partially_linear.simulate(partially_linear.truth(theta=[0.5, -1]), 60, seed=1), RLProcess(1)
    x, y, z = (data[name].values for name in ("x", "y", "covariates"))
    effects, noises = 100 * y.var() * np.linalg.inv(np.cov(z.T, bias=True)), np.exp(np.linspace(-1, 1, 81))
    covariances = [
        prior.covariance(x[:, None], x) + z @ effects @ z.T + noise**2 * np.eye(60) for noise in noises
    ]
    logs = [stats.multivariate_normal.logpdf(y, cov=c) for c in covariances] + stats.norm.logpdf(
        np.log(noises), np.log(y.std() / 3), 2.5
    )
    weights, gains = softmax(logs), np.array([effects @ np.linalg.solve(c, z).T for c in covariances])
    mean = weights @ (gains @ y)
    covariance = np.tensordot(weights, effects - gains @ z @ effects, 1)
    covariance += np.cov((gains @ y).T, aweights=weights, bias=True)
    exact = partially_linear.exact_posterior(data, prior)
    assert np.all(np.abs(exact.mean - mean) < 0.02 * exact.sd)
    np.testing.assert_allclose(exact.covariance, covariance, atol=0.01 * covariance.diagonal().min())


def test_insulation_saves_gas_at_a_given_temperature():
    houses = dataset("whiteside")
    data = partially_linear.data(houses, y="Gas", covariates=["Insul"], smooth="Temp")
    least_squares = np.linalg.lstsq(
        np.column_stack([houses["Insul"] == "Before", houses["Temp"], np.ones(56)]), houses["Gas"]
    )[0]
    exact, idata = partially_linear.exact_posterior(data), fit(partially_linear.model(data))
    assert abs(exact.mean.sel(covariate="Insul[T.Before]") - least_squares[0]) < 0.5 * exact.sd
    assert_matches(idata, exact)
    assert "Insul[T.Before]" in repr(exact)
    before, after = (
        partially_linear.predict(idata, 5, at={"Insul[T.Before]": value})["mean"].item() for value in (1, 0)
    )
    assert before - after == pytest.approx(idata["posterior"]["theta"].mean().item())


def test_an_oversmooth_prior_biases_theta_where_the_default_covers():
    truth = partially_linear.truth(beta=1, gamma_beta=0.5)
    # At the level 0.8, intervals that are too wide show too.
    default = coverage("partially_linear", 500, reps=200, truth=truth, ci_prob=0.8, **QUIET)
    assert_covers(np.arange(200) < round(200 * default["coverage"].item()), 0.8)
    smooth = coverage("partially_linear", 500, reps=30, truth=truth, alpha=4, **QUIET)
    assert smooth["coverage"].item() < 0.3


@pytest.mark.parametrize("shape", ["heavy", "bimodal"])
def test_symmetric_density_reaches_the_efficient_variance_and_beats_the_mean(shape):
    truth = symmetric_density.truth(shape=shape)
    samples = [symmetric_density.simulate(truth, 1000, seed) for seed in range(8)]
    draws = [fit_plan(symmetric_density.plan(data), chains=2)["posterior"]["theta"] for data in samples]
    oracles = [symmetric_density.efficient_gaussian(data, truth) for data in samples]
    assert np.mean([theta.std() / g.sd for theta, g in zip(draws, oracles, strict=True)]) == pytest.approx(
        1, abs=0.1
    )
    assert (
        np.mean([((theta.mean() - g.mean) / g.sd) ** 2 for theta, g in zip(draws, oracles, strict=True)])
        < 0.15
    )
    assert oracles[0].sd < 0.85 * np.median([data["x"].std() for data in samples]) / np.sqrt(1000)


# The density all but vanishes on most of the line, which leaves NUTS a few divergences.
@pytest.mark.filterwarnings("ignore::bvmzoo.experiments.SamplingWarning")
def test_symmetric_density_finds_a_centre_that_lies_in_a_gap():
    rng = np.random.default_rng(0)
    x = 100 + rng.choice([-8, 8], 200) + rng.normal(size=200)
    theta = fit(symmetric_density.model(symmetric_density.data(x)))["posterior"]["theta"]
    # With a normal mode on each side, the efficient estimate is the midpoint of their means.
    right, left = x[x > 100], x[x < 100]
    error = np.sqrt((right.var() + left.var()) / 2 / 200)
    assert within(theta.mean(), (right.mean() + left.mean()) / 2, errors=0.6, error=error)
    assert theta.std() == pytest.approx(error, rel=0.15)
