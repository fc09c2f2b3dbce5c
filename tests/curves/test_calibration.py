"""Calibrated posteriors and robust Gaussians of curves, and the truths that break the model."""

from itertools import product

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from oracles import draws
from scipy import stats
from scipy.special import logsumexp, softmax
from support import (
    INTERPRETED,
    assert_covers,
    assert_matches,
    assert_standard_normal,
    assert_summarises,
    fit,
    within,
)

from bvmzoo.experiments import compare, load, save
from bvmzoo.models import ExactPosterior, alignment, period, symmetry
from bvmzoo.models._approx.scan import Tabulated
from bvmzoo.models._periodic.calibration import cosines
from bvmzoo.models._periodic.calibration.stretch import Stretch
from bvmzoo.models._periodic.least_squares import estimation
from bvmzoo.models.alignment.inputs import signal
from bvmzoo.priors import SeriesProcess


def wave(phase):
    return np.cos(2 * np.pi * phase) + 0.6 * np.sin(4 * np.pi * phase + 1)


def covers(law, theta, level):
    return bool(law.quantile((1 - level) / 2) < theta < law.quantile((1 + level) / 2))


@pytest.mark.parametrize("module", [symmetry, alignment, period])
def test_a_learned_scale_is_calibrated_and_a_fixed_one_is_not(module):
    data, fixed = module.simulate(module.truth(), 200, seed=1), module.paper_prior(2)
    cases = {(None, None): True, (None, False): False, (fixed, None): False, (fixed, True): True}
    for (prior, robust), expected in cases.items():
        assert module.exact_posterior(data, prior, robust=robust).calibrated == expected
        assert ("noise" in module.model(data, prior, robust=robust).named_vars) == expected


@pytest.mark.parametrize(("lengths", "quoted"), [((20, 16), None), ((16, 20), None), ((16, 20), 0.2)])
def test_own_level_and_amplitude_are_integrated_out(lengths, quoted):
    rng = np.random.default_rng(0)
    t, t_z = (rng.uniform(0, 1, n) for n in lengths)
    y = wave(t) + 0.3 * rng.normal(size=len(t))
    z = 40 + 7 * (wave(t_z - 0.2) + 0.3 * rng.normal(size=len(t_z)))
    data = alignment.data(t, y, z, t_z=t_z, noise=quoted, noise_z=quoted and 7 * quoted)
    exact = alignment.exact_posterior(data, SeriesProcess(1, n_terms=5, scale="learn"))
    points = [exact.quantile(q).item() for q in (0.02, 0.3, 0.7, 0.98)]

    # In units of each curve's own spread the priors are the same for both, and the longer has amplitude 1.
    values = np.append(stats.zscore(y), stats.zscore(z))
    is_z = np.arange(36) >= len(t)
    is_shorter = is_z == (len(t) > len(t_z))
    sd = np.where(is_z, 7 * quoted / z.std(), quoted / y.std()) if quoted else np.ones(36)
    noise_prior = (0, 1) if quoted else (np.log(1 / 3), 2.5)
    noises = np.linspace(-1, 1.2, 11) + np.log(1.5 if quoted else 0.35)
    grid = np.array([*product(np.linspace(-1.5, 3, 9), noises, noises, np.linspace(-0.6, 0.6, 13))])
    prior = stats.norm.logpdf(
        grid, [0, noise_prior[0], noise_prior[0], 0], [2, noise_prior[1], noise_prior[1], 1]
    )
    scale, noise_y, noise_z, amplitude = np.exp(grid.T[..., None])
    factor, process, logs = np.where(is_shorter, amplitude, 1), SeriesProcess(1, n_terms=5), []
    for theta in points:
        paths = process.design(np.append(t, t_z - theta) % 1, 5) * process.sd(5)
        shared = scale[..., None] ** 2 * (paths @ paths.T) + 100 * (is_z[:, None] == is_z)
        matrix = factor[:, :, None] * shared * factor[:, None]
        matrix += np.eye(36) * (sd * np.where(is_z, noise_z, noise_y))[:, None] ** 2
        misfit = np.linalg.solve(matrix, values) @ values
        logs.append(logsumexp(prior.sum(axis=1) - (misfit + np.linalg.slogdet(matrix)[1]) / 2))
    heights = np.interp(points, exact.grid, np.log(exact.density + 1e-300))
    np.testing.assert_allclose(softmax(heights), softmax(logs), rtol=0.01)


def test_the_inflation_is_unbiased_and_has_the_freedom_that_it_claims():
    truth, scores = alignment.truth(), []
    for seed in range(800):
        inflation = cosines.inflation(estimation.estimate(signal(alignment.simulate(truth, 200, seed))))
        scores.append(stats.norm.ppf(stats.chi2.cdf(inflation.ratio * inflation.freedom, inflation.freedom)))
    assert_standard_normal(scores)


def test_the_robust_sd_sees_noise_that_no_shape_fits():
    # Neighbours are negatively correlated, so slow noise is weak: its variance is (1 + ρ)/(1 − ρ) of the whole.
    truth = symmetry.truth(serial_noise=-0.6)
    found = symmetry.influence(symmetry.simulate(truth, 100_000, seed=1))
    ratio = found.robust.covariance / found.covariance
    assert within(ratio / 0.25, 1, errors=4, error=np.sqrt(2 / found.robust.freedom))


def test_each_mode_is_widened_about_its_own_peak_and_keeps_its_weight():
    def log_likelihood(theta):
        return np.logaddexp(stats.norm.logpdf(theta, 1, 0.01), stats.norm.logpdf(theta, 2, 0.02) - 1)

    grid = np.linspace(0.99, 3, 4001)
    for widening in (0.7, 2.5):
        stretch = Stretch.about_modes(Tabulated(grid, log_likelihood(grid)), widening)
        expected = stats.norm.pdf(grid, 1, 0.01 * widening) + stats.norm.pdf(grid, 2, 0.02 * widening) / np.e
        np.testing.assert_allclose(np.exp(log_likelihood(stretch(grid))) / widening, expected, atol=1e-4)


def test_an_informative_prior_is_weighed_against_the_robust_variance():
    data = symmetry.simulate(symmetry.truth(serial_noise=-0.6), 5_000, seed=1)
    gaussian, flat = symmetry.efficient_gaussian(data), symmetry.exact_posterior(data)
    assert gaussian.robust_sd < 0.8 * gaussian.sd
    mean, sd = float(flat.mean), float(gaussian.robust_sd)
    exact = symmetry.exact_posterior(data, theta_prior=pm.Normal.dist(mean + 2 * sd, sd))
    assert float(exact.mean) == pytest.approx(mean + sd, abs=0.05 * sd)
    assert float(exact.sd) == pytest.approx(sd / np.sqrt(2), rel=0.03)


def test_a_periods_default_prior_is_log_uniform():
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 6, 12)
    data = period.data(t, wave(t / 1.3) + rng.normal(size=12), (0.5, 3))
    prior = SeriesProcess(2, n_terms=7, scale="learn")
    exact, uniform = (period.exact_posterior(data, prior, robust=robust) for robust in (None, False))
    expected = ExactPosterior.of(uniform.grid, np.log(uniform.density / uniform.grid + 1e-300))
    gap = np.interp(expected.grid, exact.grid, exact.density) - expected.density
    assert np.trapezoid(np.abs(gap), expected.grid) / 2 < 0.01
    theta, law = period.model(data)["theta"], stats.loguniform(0.5, 3)
    assert pm.logp(theta, 2.0).eval(mode=INTERPRETED) == pytest.approx(law.logpdf(2.0))
    assert_standard_normal(stats.norm.ppf(law.cdf(pm.draw(theta, 1000, random_seed=1, mode=INTERPRETED))))


@pytest.mark.long
def test_nuts_gives_the_exact_posterior_of_a_pair_that_breaks_every_assumption(tmp_path):
    truth = alignment.truth(serial_noise=0.7, wrong_error_bars=0.5, second_level=30, second_amplitude=3)
    data = alignment.simulate(truth, 400, seed=1)
    idata = fit(alignment.model(data), log_likelihood=True)
    posterior = idata["posterior"]
    assert idata["constant_data"]["z_serial_sd"] > 0
    assert_matches(idata, alignment.exact_posterior(data))
    assert (
        az.ess(idata, var_names=["theta", "amplitude", "offset", "noise"]).to_dataset().to_dataarray().min()
        > 1000
    )
    assert within(posterior["amplitude"].mean(), 3, errors=4, error=posterior["amplitude"].std())
    assert np.isfinite(az.loo(idata, var_name="z").elpd)

    curves = alignment.predict(idata)
    t = curves["t"].values
    expected = np.array([truth.function(t), 30 + 3 * truth.function(t - truth.theta)])
    assert within(curves["mean"], expected, errors=4, error=(curves["upper"] - curves["lower"]) / 3.92)
    save(idata, tmp_path / "fit.nc")
    xr.testing.assert_identical(alignment.predict(load(tmp_path / "fit.nc")), curves)


def test_bands_widen_with_theta():
    data = symmetry.simulate(symmetry.truth(unequal_variances=4), 5_000, seed=1)
    idata = fit(symmetry.model(data))
    assert_matches(idata, symmetry.exact_posterior(data))
    held, values, summary = idata["constant_data"], draws(idata), symmetry.predict(idata)
    widening = held["widening"].item()
    seen = values["theta"] + np.interp(values["theta"], held["stretch_knots"], held["stretch_shifts"])
    assert widening > 1
    assert values["theta"].std() == pytest.approx(widening * seen.std())
    curves = values["level"][:, None]
    for k, coef in enumerate(values["coef"].T, start=1):
        curves = curves + np.sqrt(2) * coef[:, None] * np.cos(
            2 * np.pi * k * (summary["t"].values - seen[:, None])
        )
    assert_summarises(summary, curves.mean(axis=0) + widening * (curves - curves.mean(axis=0)), 0.95)


def test_curves_that_cover_part_of_a_cycle_are_aligned_at_any_level():
    rng, function = np.random.default_rng(0), alignment.truth().function
    t, t_z = rng.uniform(0, 0.6, (2, 300))
    y, z = function(t) + 0.1 * rng.normal(size=300), 9 + 4 * function(t_z - 0.1) + 0.3 * rng.normal(size=300)
    data = alignment.data(t, y, z, t_z=t_z)
    for law in (alignment.exact_posterior(data), alignment.efficient_gaussian(data).robust):
        assert within(law.mean, 0.1, errors=4, error=law.sd)


@pytest.mark.parametrize(
    ("module", "violations"),
    [
        (symmetry, {"serial_noise": 0.6}),
        (symmetry, {"wrong_error_bars": 2}),
        (alignment, {"second_level": 1, "second_amplitude": 2}),
    ],
)
@pytest.mark.long
def test_intervals_cover_under_a_wrong_model(module, violations):
    truth, hits = module.truth(**violations), []
    for seed in range(150):
        data = module.simulate(truth, 600, seed)
        laws = module.exact_posterior(data), module.efficient_gaussian(data, truth).robust
        hits.append([covers(law, truth.theta, 0.8) for law in laws])
    for column in np.transpose(hits):
        assert_covers(column, 0.8)


def test_the_gaussian_keeps_the_plain_sd_and_follows_the_calibrated_posterior():
    data = symmetry.simulate(symmetry.truth(wrong_error_bars=2), 20_000, seed=1)
    truth = symmetry.truth()
    for gaussian in (symmetry.efficient_gaussian(data), symmetry.efficient_gaussian(data, truth)):
        assert compare(symmetry.exact_posterior(data), gaussian.robust)["verdict"] == "close"
    assert within(
        gaussian.robust_sd / gaussian.sd / 2, 1, errors=4, error=(2 * gaussian.robust_freedom) ** -0.5
    )


@pytest.mark.parametrize("module", [symmetry, alignment, period])
def test_truths_break_the_noise_as_they_say(module):
    def noise(**violations):
        truth = module.truth(beta=4, **violations)
        data = module.simulate(truth, 20_000, seed=1)
        t = data["y_t"].values
        phase = t / truth.theta if module is period else t - truth.theta * (module is symmetry)
        steepness = np.abs(truth.function(phase + 1e-6) - truth.function(phase - 1e-6))
        return data["y"].values - truth.function(phase), stats.zscore(steepness)

    serial, _ = noise(serial_noise=0.8, wrong_error_bars=2)
    assert_standard_normal((serial[1:] - 0.8 * serial[:-1]) / (2 * 0.6))
    heavy, _ = noise(heavy_tails=4)
    assert_standard_normal(stats.norm.ppf(stats.t.cdf(heavy * np.sqrt(2), 4)))
    uneven, steepness = noise(unequal_variances=1)
    assert_standard_normal(uneven / np.sqrt(np.exp(steepness) / np.exp(steepness).mean()))
