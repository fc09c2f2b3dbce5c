"""TV distances against quadrature and closed forms."""

import numpy as np
import pytest
from scipy import stats
from toy_models import exact_normal, normal_chains, tree

from bvmzoo.experiments import compare
from bvmzoo.models import ExactPosterior, Gaussian

STANDARD = Gaussian.of(0, 1)
X = np.linspace(-50, 50, 200_001)
DENSITIES = {
    "equal": stats.norm.pdf(X),
    "small shift": stats.norm.pdf(X, 0.1),
    "large shift": stats.norm.pdf(X, 2),
    "disjoint": stats.norm.pdf(X, 30),
    "much narrower": stats.norm.pdf(X, 0.5, 0.02),
    "much wider": stats.norm.pdf(X, 0, 8),
    "a little skewed": stats.gamma.pdf(X, 25, -5, 0.2),
    "skewed": stats.gamma.pdf(X, 4, -2, 0.5),
    "exponential": stats.expon.pdf(X, -1),
    "heavy tails": stats.t.pdf(X, 5),
    "bimodal, equal moments": (stats.norm.pdf(X, -0.9, 0.44) + stats.norm.pdf(X, 0.9, 0.44)) / 2,
    "bimodal, far apart": 0.8 * stats.norm.pdf(X) + 0.2 * stats.norm.pdf(X, 25),
}


def quadrature(density):
    return np.trapezoid(np.abs(density - stats.norm.pdf(X)), X) / 2


@pytest.mark.parametrize("name", DENSITIES)
@pytest.mark.parametrize(("rho", "length"), [(0, 2500), (0.8, 10_000)])
def test_tv_from_draws_is_within_four_errors(name, rho, length):
    # The share of draws in a set has an error of at most 0.5/√ESS: 0.005 and 0.0075 here.
    error = 0.5 / np.sqrt(4 * length * (1 - rho) / (1 + rho))
    uniforms = stats.norm.cdf(normal_chains(np.random.default_rng(1), (4, length), rho))
    cdf = np.cumsum(DENSITIES[name])
    result = compare(tree(np.interp(uniforms, cdf / cdf[-1], X)), STANDARD)
    assert result.tv == pytest.approx(quadrature(DENSITIES[name]), abs=4 * error)
    assert (result.verdict == "multimodal") == name.startswith("bimodal")


@pytest.mark.parametrize("name", DENSITIES)
def test_tv_from_a_default_fit_has_a_small_error(name):
    uniforms = np.random.default_rng(2).uniform(size=(4, 1000, 1))
    cdf = np.cumsum(DENSITIES[name])
    result = compare(tree(np.interp(uniforms, cdf / cdf[-1], X)), STANDARD)
    assert result.tv == pytest.approx(quadrature(DENSITIES[name]), abs=0.03)


@pytest.mark.parametrize("name", DENSITIES)
def test_tv_of_an_exact_posterior(name):
    result = compare(ExactPosterior.of(X, np.log(DENSITIES[name] + 1e-300)), STANDARD)
    assert result.tv == pytest.approx(quadrature(DENSITIES[name]), abs=3e-4)
    assert result.tv_floor == 0
    assert (result.verdict == "multimodal") == name.startswith("bimodal")


def test_a_gaussian_narrower_than_the_grid_is_resolved():
    flat = ExactPosterior.of([-1, 1], [0, 0])
    overlap = np.trapezoid(np.minimum(0.5, stats.norm.pdf(X / 100, 0, 0.01)), X / 100)
    assert compare(flat, Gaussian.of(0, 0.01**2)).tv == pytest.approx(1 - overlap, abs=1e-4)


def test_the_floor_is_the_mean_tv_of_exact_draws():
    draws = normal_chains(np.random.default_rng(3), (4, 1000, 200))
    result = compare(tree(draws), Gaussian.of(np.zeros(200), np.eye(200), labels=list(map(str, range(200)))))
    assert abs(result.tv.mean() - result.tv_floor.mean()) < 3 * result.tv.std() / np.sqrt(200)
    assert (result.verdict == "close").all()
    assert result.joint_verdict == "close"


@pytest.mark.parametrize("turns", [0, 1, -3])
def test_a_circular_theta_has_one_mode_across_the_cut(turns):
    draws = 0.49 + 0.02 * normal_chains(np.random.default_rng(4))
    gaussian = Gaussian.of(-0.49 + turns, 0.02**2, period=1.0)
    expected = 2 * stats.norm.cdf(0.5) - 1
    share_error = np.sqrt(stats.norm.cdf(0.5) * stats.norm.sf(0.5) / 4000)
    for fit, tv_tolerance, bias_tolerance in (
        (tree((draws + 0.5) % 1 - 0.5), 4 * share_error, 4 / np.sqrt(4000)),
        (exact_normal(0.49, 0.02, period=1.0), 1e-4, 1e-9),
    ):
        result = compare(fit, gaussian)
        assert result.tv == pytest.approx(expected, abs=tv_tolerance)
        assert result.bias == pytest.approx(-1, abs=bias_tolerance)
        assert result.verdict == "far"


@pytest.mark.parametrize("sd", [0.4, 0.25])
def test_a_wide_gaussian_is_wrapped_around_the_circle(sd):
    angle, turns = np.linspace(0, 1, 2001), np.arange(-5, 6)[:, None]
    drawn, gaussian = (stats.norm.pdf(angle + turns, 0, each).sum(axis=0) for each in (0.4, sd))
    draws = 0.4 * normal_chains(np.random.default_rng(5), (4, 2500)) % 1
    result = compare(tree(draws), Gaussian.of(0, sd**2, period=1.0))
    expected = np.trapezoid(np.abs(drawn - gaussian), angle) / 2
    assert result.tv == pytest.approx(expected, abs=4 * 0.5 / np.sqrt(draws.size))
