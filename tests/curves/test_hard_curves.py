"""Curves with few points or rounded times, and the warnings for a search or a prior that misses the answer."""

import warnings

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp
from support import assert_covers, assert_matches, assert_standard_normal, fit

from bvmzoo.models import (
    ExactPosterior,
    alignment,
    cox,
    dataset,
    partially_linear,
    period,
    symmetric_density,
    symmetry,
    white_noise,
)
from bvmzoo.models.cox._family.family import CoxLikelihood
from bvmzoo.priors import SeriesProcess

pytestmark = pytest.mark.long


def shape(t):
    return np.cos(2 * np.pi * t) + 0.4 * np.cos(4 * np.pi * t)


def noisy(n, seed, span=6, noise=0.3):
    rng = np.random.default_rng(seed)
    return np.sort(rng.uniform(0, span, n)), noise * rng.normal(size=n)


def dense_posterior(y, process, phases, grid):
    """θ's posterior from the normal density of y written out in full, summed over a wide grid of scale and noise."""
    steps = np.linspace(-4, 4, 81)
    scale, noise = y.std() * np.exp(2 * steps)[:, None, None], y.std() / 3 * np.exp(2.5 * steps)[:, None]
    prior, logs = stats.norm.logpdf(steps)[:, None] + stats.norm.logpdf(steps), []
    for theta in grid:
        paths = process.design(phases(theta), process.n_terms) * process.sd(process.n_terms)
        values, vectors = np.linalg.eigh(paths @ paths.T)
        variance = scale**2 * values.clip(0) + noise**2
        data, ones = vectors.T @ (y - y.mean()), vectors.T @ np.full(len(y), 10 * y.std())
        level = 1 + (ones**2 / variance).sum(axis=-1)
        misfit = (data**2 / variance).sum(axis=-1) - (data * ones / variance).sum(axis=-1) ** 2 / level
        logs.append(logsumexp(prior - 0.5 * (misfit + np.log(variance).sum(axis=-1) + np.log(level))))
    return ExactPosterior.of(grid, logs)


@pytest.mark.parametrize(("n", "sd"), [(5, 0.3), (7, 0.3), (10, 0.3), (10, 0.01), (25, 0.3), (26, 0.3)])
@pytest.mark.parametrize("name", ["period", "symmetry"])
def test_few_points_give_the_posterior_of_a_dense_sum(name, n, sd):
    t, noise = noisy(n, seed=0, noise=sd)
    if name == "period":
        y, process = shape(t / 1.3) + noise, SeriesProcess(2, n_terms=17, scale="learn")
        exact = period.exact_posterior(period.data(t, y, (0.8, 2)), process, robust=False)
    else:
        y, process = shape(t - 0.1) + noise, SeriesProcess(2, "cosine", n_terms=8, scale="learn")
        exact = symmetry.exact_posterior(symmetry.data(t, y), process, robust=False)
    grid = np.union1d(exact.grid, np.linspace(*exact.grid.values[[0, -1]], 801))
    centred = t - (t[0] + t[-1]) / 2
    dense = dense_posterior(
        y, process, lambda theta: centred / theta if name == "period" else t - theta, grid
    )
    total_variation = (
        np.trapezoid(np.abs(np.interp(grid, exact.grid, exact.density) - dense.density), grid) / 2
    )
    assert total_variation < 0.01


# With few points the noise can be almost 0, and NUTS meets a funnel there now and then.
@pytest.mark.filterwarnings("ignore:NUTS had trouble. . transitions diverged")
def test_few_points_give_the_posterior_of_nuts():
    t, noise = noisy(12, seed=0)
    data = alignment.data(t, shape(t) + noise, shape(t - 0.1) + noisy(12, seed=1)[1])
    assert_matches(fit(alignment.model(data, robust=False)), alignment.exact_posterior(data, robust=False))


def test_a_short_noisy_pair_is_not_taken_for_an_exact_fit():
    t, noise = noisy(16, seed=4)
    data = alignment.data(t, shape(t) + noise, shape(t - 0.1) + noisy(16, seed=5)[1])
    for robust in (None, False):
        exact = alignment.exact_posterior(data, robust=robust)
        assert abs(exact.mean - 0.1) < 4 * exact.sd < 0.25


@pytest.mark.parametrize("short", ["y", "z"])
def test_five_points_against_a_known_curve_give_students_posterior(short):
    (t, noise), (many, little) = noisy(5, seed=0), noisy(5000, seed=1, noise=0.05)
    sign, few, full = 1 if short == "z" else -1, shape(t - 0.1) + noise, shape(many) + little
    data = alignment.data(many, full, few, t_z=t) if short == "z" else alignment.data(t, few, full, t_z=many)
    exact, log_sd = alignment.exact_posterior(data, robust=False), np.linspace(-8, 4, 241)[:, None]
    squares = ((few - shape(t - sign * exact.grid.values[:, None])) ** 2).sum(axis=1)
    prior = stats.norm.logpdf(log_sd, np.log(np.append(few, full).std() / 3), 2.5)
    known = ExactPosterior.of(
        exact.grid, logsumexp(prior - 5 * log_sd - squares / 2 / np.exp(2 * log_sd), axis=0)
    )
    assert np.trapezoid(np.abs(exact.density - known.density), exact.grid) / 2 < 0.02


def test_intervals_cover_with_six_points():
    hits = []
    for seed in range(200):
        (t, noise), theta = noisy(6, seed), np.random.default_rng([seed, 1]).uniform(-0.25, 0.25)
        exact = symmetry.exact_posterior(symmetry.data(t, shape(t - theta) + noise))
        limits = [(exact.quantile(tail).item(), exact.quantile(1 - tail).item()) for tail in (0.25, 0.05)]
        hits.append([(theta - low) % 0.5 < high - low for low, high in limits])
    for column, level in zip(np.transpose(hits), (0.5, 0.9), strict=True):
        assert_covers(column, level)


@pytest.mark.parametrize("module", [symmetry, alignment, period])
def test_rounded_times_widen_the_interval_as_they_should(module):
    scores = []
    for seed in range(60 if module is period else 100):
        (t, noise), (other, other_noise) = (noisy(400, [seed, curve], noise=0.02) for curve in (0, 1))
        recorded, theta = (t / 0.05).round() * 0.05, 1.33 if module is period else 0.13
        if module is symmetry:
            data = symmetry.data(recorded, shape(t - theta) + noise)
        elif module is alignment:
            z, t_z = shape(other - theta) + other_noise, (other / 0.05).round() * 0.05
            data = alignment.data(recorded, shape(t) + noise, z, t_z=t_z)
        else:
            data = period.data(recorded, shape(t / theta) + noise, (1, 1.6))
        laws = module.exact_posterior(data), module.efficient_gaussian(data)
        scores.append([float((law.mean - theta) / law.sd) for law in laws])
    assert_standard_normal(scores)


@pytest.mark.parametrize("module", [symmetry, alignment, period])
def test_rounded_times_add_the_variance_of_the_curve_within_a_step(module):
    (t, noise), cycle = noisy(20_000, seed=0, noise=0.02), 1.33 if module is period else 1
    recorded, y = (t / 0.05).round() * 0.05, shape(t / cycle) + noise
    others = {symmetry: [], alignment: [shape(t - 0.13) + noise[::-1]], period: [(1, 1.6)]}[module]
    data = module.data(recorded, y, *others, noise=0.02)
    step = 0.05 * ((np.arange(50) + 0.5) / 50 - 0.5)
    added = shape((data["y_t"].values[:, None] + step) / cycle).var(axis=1)
    # The curve is estimated, and its slope has a relative error of about 0.3%.
    np.testing.assert_allclose(data["y_sd"], np.sqrt(0.02**2 + added), rtol=0.03)


def test_exact_times_on_a_lattice_are_left_alone():
    t, noise = noisy(400, seed=0, noise=0.02)
    t = (t / 0.05).round() * 0.05
    np.testing.assert_array_equal(symmetry.data(t, shape(t - 0.13) + noise, noise=0.02)["y_sd"], 0.02)


def test_regular_times_that_were_rounded_for_printing_are_regular():
    t, y = 1920 + np.arange(240) / 12, noisy(240, seed=0)[1]
    np.testing.assert_array_equal(white_noise.data(y, t.round(2))["x"], white_noise.data(y, t)["x"])


@pytest.mark.parametrize("search", [(0.8, 1.295), (0.8, 1.2), (1.305, 2), (1.4, 2)])
@pytest.mark.parametrize("entry", [period.model, period.exact_posterior])
def test_a_period_just_outside_the_search_gets_a_warning(entry, search):
    t, noise = noisy(200, seed=0, span=30)
    with pytest.warns(UserWarning, match=r"A period of 1\.(29|30).*Widen the search"):
        entry(period.data(t, shape(t / 1.3) + noise, search))


def priors_that_miss():
    t, noise = noisy(200, seed=0, span=30)
    houses = partially_linear.data(dataset("whiteside"), "Gas", ["Insul"], smooth="Temp")
    return {
        "period": (period, period.data(t, shape(t / 1.3) + noise, (0.8, 2)), (1.5, 2), r"1\.(29|30)"),
        "symmetry": (symmetry, symmetry.data(t, shape(t - 0.1) + noise), (-0.2, 0), r"0\.(09|10)"),
        "alignment": (
            alignment,
            alignment.data(t, shape(t) + noise, shape(t - 0.3) - noise),
            (-0.3, 0),
            r"0\.(29|30)",
        ),
        "symmetric_density": (symmetric_density, symmetric_density.data(noise), (0.1, 0.2), r"-?0\.0"),
        "cox": (
            cox,
            cox.data(dataset("veteran"), "time", "status", ["karno"]),
            (0, 1),
            r"-0\.03\d* for 'karno'",
        ),
        "partially_linear": (partially_linear, houses, (-1, 1), r"1\.[56]"),
    }


@pytest.mark.parametrize(
    "name", ["period", "symmetry", "alignment", "symmetric_density", "cox", "partially_linear"]
)
def test_a_prior_that_leaves_out_the_best_mode_gets_a_warning(name):
    module, data, support, place = priors_that_miss()[name]
    with pytest.warns(UserWarning, match=f"theta_prior leaves out the best mode, which lies at {place}"):
        module.model(data, theta_prior=pm.Uniform.dist(*support))
    with warnings.catch_warnings(action="error"):
        module.model(data, theta_prior=pm.Uniform.dist(-2, 3))


def test_a_ladder_that_ends_at_its_top_gets_a_warning():
    rough = white_noise.simulate(white_noise.truth(beta=0.5), 10**8, seed=1)
    with pytest.warns(UserWarning, match="ladder ended at its top, 2,049 terms"):
        white_noise.model(rough, white_noise.paper_prior(0.5))
    t, noise = noisy(3000, seed=0, noise=0.01)
    with pytest.warns(UserWarning, match="ladder ended at its top, 128 terms"):
        symmetry.exact_posterior(symmetry.data(t, (np.abs(t % 1 - 0.5) < 0.2) + noise))


def test_a_mode_search_that_does_not_converge_gets_a_warning(monkeypatch):
    # No step looks like progress, as when rounding error swamps the likelihood.
    monkeypatch.setattr(CoxLikelihood, "value", lambda *arguments: -np.inf)
    with pytest.warns(UserWarning, match="search for the posterior mode did not converge"):
        cox.model(cox.data(dataset("veteran"), "time", "status", ["karno"]))
