"""Densities of samples that were rounded, that hold point masses, or that stop at a sharp edge."""

import numpy as np
import pytest
from scipy import special, stats
from support import assert_moments, assert_standard_normal, fit, fit_plan, jittered, within
from support import density as log_density

from bvmzoo.experiments import load, save
from bvmzoo.experiments.sampling import sample_plan
from bvmzoo.models import density, symmetric_density
from bvmzoo.priors import SeriesProcess

pytestmark = pytest.mark.long

RNG = np.random.default_rng(0)
HEIGHTS, WAITS, COIN = RNG.normal(170.3, 3, 1000), RNG.exponential(size=3000), RNG.random(3000)
PRESSURES = RNG.normal(121.3, 12, 3000)
ROUNDED = {
    "whole numbers": HEIGHTS.round(),
    "half inches in cm": (HEIGHTS / 1.27).round() * 1.27,
    "single precision": np.where(
        COIN[:1000] < 0.5, HEIGHTS.round() / 10, (HEIGHTS.round() / 10).astype("float32")
    ),
    "some rounded": np.where(COIN[:1000] < 0.3, HEIGHTS.round(), HEIGHTS),
    "heaped on fives": np.where(COIN < 0.4, (PRESSURES / 5).round() * 5, PRESSURES.round()),
    "two precisions": np.where(COIN < 0.3, PRESSURES.round(), PRESSURES.round(2)),
    "many": RNG.normal(170.3, 3, 100_000).round(),
}


@pytest.mark.parametrize("name", ROUNDED)
def test_the_centre_of_a_rounded_normal_sample_is_about_its_mean(name):
    x = ROUNDED[name]
    data, error = symmetric_density.data(x), x.std() / np.sqrt(len(x))
    theta, gaussian = (
        fit_plan(symmetric_density.plan(data))["posterior"]["theta"],
        symmetric_density.efficient_gaussian(data),
    )
    # The mean is efficient here, so another efficient estimate differs from it by a fraction of its error.
    assert within([theta.mean(), gaussian.mean], x.mean(), errors=0.6, error=error)
    np.testing.assert_allclose([theta.std(), gaussian.sd], error, rtol=0.1)


def test_a_prior_with_many_terms_cannot_fit_the_comb():
    x, prior = ROUNDED["whole numbers"], SeriesProcess(2, "cosine", n_terms=32, scale="learn")
    theta = fit(symmetric_density.model(symmetric_density.data(x), prior))["posterior"]["theta"]
    assert theta.std() == pytest.approx(x.std() / np.sqrt(len(x)), rel=0.1)


@pytest.mark.filterwarnings(
    "ignore:.*wild values 99"
)  # One sample's largest value happens to look like a code.
def test_intervals_cover_on_coarsely_rounded_heavy_tails():
    # The information in a rounded value is Σ p′²/p over the intervals.
    law, edges = stats.t(2, loc=0.3), np.arange(-200.5, 201)
    error = (1000 * np.sum(np.diff(law.pdf(edges)) ** 2 / np.diff(law.cdf(edges)))) ** -0.5
    means, sds = np.empty((2, 60))
    for seed in range(60):
        data = symmetric_density.data((0.3 + np.random.default_rng(seed).standard_t(2, 1000)).round())
        idata = sample_plan(symmetric_density.plan(data), draws=400, chains=1, seed=seed)
        means[seed], sds[seed] = idata["posterior"]["theta"].mean(), idata["posterior"]["theta"].std()
    assert_standard_normal((means - 0.3) / sds)
    assert within(sds.mean(), error, errors=4, error=sds.std() / np.sqrt(60))


def test_a_point_mass_off_the_centre_is_refused():
    with pytest.raises(ValueError, match=r"equal 165\.1, a point mass"):
        symmetric_density.data(np.where(COIN[:1000] < 0.1, 165.1, HEIGHTS))


@pytest.mark.parametrize("module", [density, symmetric_density])
@pytest.mark.parametrize("name", ["whole numbers", "some rounded"])
def test_the_fast_density_equals_the_sum_over_rounded_rows(module, name):
    model = module.model(module.data(ROUNDED[name]))
    point = jittered(model)
    np.testing.assert_allclose(
        log_density(model)(point), log_density(model, fused=False)(point), rtol=1e-7, atol=1e-6
    )


@pytest.mark.parametrize("module", [density, symmetric_density])
def test_rounded_rows_have_the_probability_of_their_interval(module):
    x = ROUNDED["whole numbers"]
    one = fit(module.model(module.data(x)), log_likelihood=True).isel(
        chain=[0], draw=[0], missing_dims="ignore"
    )
    points = x[:3, None] + np.linspace(-0.5, 0.5, 101)
    heights = module.predict(one, points.ravel())["mean"].values.reshape(points.shape)
    np.testing.assert_allclose(
        np.exp(one["log_likelihood"]["x"][0, 0, :3]), np.trapezoid(heights, points), rtol=1e-3
    )


def assert_in_band(idata, at, expected, kind="density"):
    """The simultaneous band holds the truth, and is narrow enough for that to mean something."""
    curve = density.predict(idata, at, kind=kind)
    assert ((curve["band_lower"] <= expected) & (expected <= curve["band_upper"])).all()
    np.testing.assert_allclose(curve["mean"], expected, rtol=0.2, atol=0.002)


def test_a_rounded_skewed_sample_gets_no_comb():
    law = stats.lognorm(1, scale=4.5)
    at = np.arange(1.5, 8, 0.25)
    assert_in_band(fit(density.model(density.data(law.rvs(5000, random_state=0).round()))), at, law.pdf(at))


@pytest.mark.parametrize(
    ("x", "edge", "sign"),
    [(WAITS, 0, 1), (WAITS.round(1), 0, 1), (WAITS - 5, -5, 1), (3 - WAITS, 3, -1)],
    ids=["at 0", "rounded", "elsewhere", "on the right"],
)
def test_a_density_is_right_up_to_a_sharp_edge(x, edge, sign):
    idata, distances = fit(density.model(density.data(x))), np.array([0.005, 0.05, 0.5, 2])
    assert_in_band(idata, edge + sign * distances, np.exp(-distances))
    # The edge is known to about one spacing of the sample, 1/3000.
    assert density.predict(idata, (1 - sign) / 2, kind="quantile")["mean"].item() == pytest.approx(
        edge, abs=2e-3
    )


def test_shares_stay_between_0_and_1():
    np.testing.assert_array_equal(
        density.data(np.random.default_rng(0).beta(2, 2, 300))["edges"][[0, -1]], [0, 1]
    )


def test_exact_zeros_among_partly_rounded_values():
    x = np.where(COIN < 0.3, 0, np.where(COIN < 0.6, (10 * WAITS).round(), 10 * WAITS))
    theta, error = fit(density.model(density.data(x)))["posterior"]["theta"], x.std() / np.sqrt(len(x))
    assert within(theta.mean(), x.mean(), errors=0.25, error=error)
    assert theta.std() == pytest.approx(error, rel=0.08)


@pytest.mark.parametrize("decimals", [12, 1])
def test_exact_zeros_and_a_cap_are_point_masses(decimals, tmp_path):
    x = (np.minimum(WAITS, 2) * (COIN > 0.3)).round(decimals)
    model = density.model(density.data(x))
    point = jittered(model)
    np.testing.assert_allclose(
        log_density(model)(point), log_density(model, fused=False)(point), rtol=1e-7, atol=1e-6
    )
    save(fit(model), tmp_path / "fit.nc")
    idata, at = load(tmp_path / "fit.nc"), np.array([0.06, 0.5, 1.94])
    assert_in_band(idata, at, 0.7 * np.exp(-at))
    assert_in_band(idata, np.append(at, 2), np.append(1 - 0.7 * np.exp(-at), 1), "cdf")
    # The prior is all but flat, so each atom's odds are a ratio of two gamma variables.
    between = np.sum((x > 0) & (x < 2))
    for atom in (0, 2):
        count, log_odds = np.sum(x == atom), idata["posterior"]["atom_log_odds"].sel(atom=atom)
        variance = special.polygamma(1, [count, between]).sum()
        assert_moments(log_odds, special.digamma(count) - special.digamma(between), np.sqrt(variance))
    quantiles = density.predict(idata, [0, 0.2, 0.95, 1], kind="quantile")
    np.testing.assert_array_equal([quantiles["lower"], quantiles["upper"]], [[0, 0, 2, 2]] * 2)
    theta, error = idata["posterior"]["theta"], x.std() / np.sqrt(len(x))
    assert within(theta.mean(), x.mean(), errors=0.25, error=error)
    assert theta.std() == pytest.approx(error, rel=0.08)
