"""Covariances, expansions and draws, against closed forms and arithmetic of high precision."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from bvmzoo.priors import RLProcess, SeriesProcess

BASES = ("cosine", "fourier", "trigonometric")


def test_rl_covariance_matches_the_reference(reference):
    for case in reference("rl_covariance"):
        value = RLProcess(case["alpha"], scale=3).covariance(case["t"], case["s"])
        assert float(value) / 9 == pytest.approx(case["value"], abs=1e-10)


@pytest.mark.parametrize("alpha", [0.1, 0.5 + 1e-9, 1 - 1e-7, 1, 1 + 1e-12, 1.5, 2.0001, 6])
def test_rl_covariance_near_the_diagonal(alpha):
    s = np.array([1e-9, 0.2, 0.6, 0.93, 0.999, 1 - 1e-9, 1 - 1e-15, 1])
    with mpmath.workdps(50):
        a = mpmath.mpf(alpha) + 0.5
        exact = [float(mpmath.mpf(x) ** a * mpmath.hyp2f1(1 - a, 1, a + 1, x) / a) for x in s]
    assert_allclose(RLProcess(alpha, degree=-1).covariance(s, 1), exact, rtol=1e-10)


def test_expansion_of_brownian_motion_is_the_known_one():
    process, t, omega = RLProcess(0.5, degree=-1), np.linspace(0, 1, 301), np.pi * (np.arange(64) + 0.5)
    assert_allclose(process.sd(64), 1 / omega, rtol=1e-10)
    assert_allclose(process.design(t, 64), np.sqrt(2) * np.sin(np.outer(t, omega)) * np.sin(omega), atol=1e-7)


@pytest.mark.parametrize("alpha", [0.1, 0.5, 1.6, 3.5, 6])
def test_rl_expansion_is_orthonormal_and_diagonalises_the_covariance(alpha):
    process = RLProcess(alpha)
    nodes, weights = special.roots_legendre(400)
    nodes, weights = (nodes + 1) / 2, weights / 2
    design, sd = process.design(nodes, 64), process.sd(64)
    assert_allclose(design.T * weights @ design, np.eye(64), atol=1e-4)
    assert (np.diff(sd) < 0).all()
    assert (process.design(1, 64) > 1).all()
    assert_allclose(process.design(nodes, 128)[:, :64], design, atol=5e-3)
    for t in (0.3, 0.8):
        # The kernel has a cusp at t, so each side gets its own rule, crowded towards t.
        s = np.r_[t * (1 - nodes**2), t + (1 - t) * nodes**2]
        w = np.r_[t * 2 * nodes * weights, (1 - t) * 2 * nodes * weights]
        image = (w * process.covariance(s, t)) @ process.design(s, 64)
        assert_allclose(image / sd**2 * (sd > 1e-4), process.design(t, 64)[0] * (sd > 1e-4), atol=2e-3)


@pytest.mark.parametrize("alpha", [0.25, 1.6, 6])
def test_rl_variances_follow_their_power_law(alpha):
    order = alpha + 0.5
    ranks = (special.gamma(order) / RLProcess(alpha).sd(256)[[100, 255]]) ** (1 / order) / np.pi
    assert ranks[1] - ranks[0] == pytest.approx(155, abs=0.05)


def test_a_point_does_not_depend_on_the_others():
    process, t = RLProcess(1.6), np.linspace(0, 1, 40_001)
    assert_allclose(process.design(t, 64)[::10_000], process.design(t[::10_000], 64), atol=1e-9)
    assert process.design([], 4).shape == (0, 4)


def test_series_order_and_deviations():
    c, s = np.sqrt(2) * np.cos(0.2 * np.pi * np.arange(5)), np.sqrt(2) * np.sin(0.2 * np.pi * np.arange(5))
    assert_allclose(SeriesProcess(1, "cosine").design(0.1, 4)[0], c[1:])
    assert_allclose(SeriesProcess(1).design(-0.9, 4)[0], [1, c[1], s[1], c[2]])
    expected = {"cosine": [1, 2, 3, 4], "fourier": [1, 1, 1, 2], "trigonometric": [1, 2, 3, 4]}
    for basis, ranks in expected.items():
        assert_allclose(SeriesProcess(1.5, basis, 4, scale=7).sd(5), [*(1 / np.square(ranks)), 0])


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("alpha", [1.3, 20])
def test_infinite_series_covariance_is_the_limit(basis, alpha):
    t = np.array([0, 1e-7, 0.13, 0.5, 0.87, 1.4])
    truncated = SeriesProcess(alpha, basis, 30_001, scale=2).covariance(t[:, None], t)
    assert_allclose(SeriesProcess(alpha, basis, scale=2).covariance(t[:, None], t), truncated, atol=1e-10)


def test_rough_series_covariance_is_clausens_function():
    lags = [1e-12, 1e-3, 0.3]
    with mpmath.workdps(40):
        exact = [float(1 + 2 * mpmath.clcos(1.2, 2 * mpmath.pi * lag)) for lag in lags]
    assert_allclose(SeriesProcess(0.1).covariance(0, lags), exact, atol=1e-10)


@pytest.mark.parametrize(
    "process",
    [
        RLProcess(0.1, 2),
        RLProcess(2, n_terms=6),
        SeriesProcess(0.2, "trigonometric"),
        SeriesProcess(1, n_terms=7),
    ],
)
def test_draws_have_the_covariance(process):
    t, count = np.array([0.7, 0.05, 0.3, 0.7, 0.32]), 20_000
    paths, covariance = process.draw(t, count, seed=1), process.covariance(t[:, None], t)
    error = np.sqrt((covariance**2 + np.outer(np.diag(covariance), np.diag(covariance))) / count)
    assert (np.abs(paths.T @ paths / count - covariance) < stats.norm.isf(1e-5) * error).all()
    assert (paths[:, 0] == paths[:, 3]).all()


def test_draws_on_many_points_are_reproducible():
    t = np.linspace(0, 1, 1500)
    paths = SeriesProcess(1).draw(t, (2, 3), seed=5)
    assert paths.shape == (2, 3, 1500)
    assert_allclose(paths[0, 0], SeriesProcess(1).draw(t, seed=5), atol=1e-12)
