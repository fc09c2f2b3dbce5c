"""The RKHS norm, the concentration function, and the lemmas of the lower-bound paper."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from bvmzoo.priors import (
    RLProcess,
    SeriesProcess,
    approximation,
    concentration,
    inverse_concentration,
    rkhs_norm,
)


def wave(t):
    return 0.3 + 0.5 * np.sin(4 * t)


def kink(t):
    return np.abs(t - 0.375)


CASES = [
    (SeriesProcess(0.5, "trigonometric"), np.arange(1.0, 10**5) ** -1.5),
    (SeriesProcess(2, scale=0.5), kink),
    (RLProcess.brownian(), kink),
    (RLProcess(1.6, scale=0.7), wave),
    (RLProcess(3.5), kink),
]


def test_series_norm():
    process = SeriesProcess(1.5, scale=2)
    assert rkhs_norm(process, [3, 0, 0, 0, 1]) == pytest.approx(5 / 2)
    assert rkhs_norm(process, lambda t: 3 + np.sqrt(2) * np.sin(4 * np.pi * t)) == pytest.approx(5 / 2)
    assert rkhs_norm(SeriesProcess(1, "cosine"), lambda t: 1) == np.inf
    assert rkhs_norm(SeriesProcess(1, n_terms=2), [1, 1, 1]) == np.inf


def test_rl_norm():
    assert rkhs_norm(RLProcess.brownian(2), lambda t: 1 + t**2) == pytest.approx(
        np.sqrt(1 + 4 / 3) / 2, rel=1e-5
    )
    # t is both a monomial and an integral of the noise, and the cheapest split is half and half.
    assert rkhs_norm(RLProcess(0.5), lambda t: t) == pytest.approx(np.sqrt(0.5))
    for alpha in (0.25, 1.6, 3.5):  # the integral of g(s) = s, with no gamma function in the norm
        a = alpha + 0.5
        norm = rkhs_norm(RLProcess(alpha, degree=-1), lambda t, a=a: special.beta(2, a) * t ** (a + 1))
        assert norm == pytest.approx(np.sqrt(1 / 3), rel=0.01)
    assert rkhs_norm(RLProcess(1, degree=-1), wave) == np.inf


@pytest.mark.parametrize("process", [RLProcess(1.6), SeriesProcess(2)])
def test_a_norm_that_diverges_is_flagged(process):
    with pytest.warns(UserWarning, match="outside the RKHS"):
        rkhs_norm(process, kink)


def test_a_truth_finer_than_the_grid_is_flagged():
    with pytest.warns(UserWarning, match="between the 513 points"):
        approximation(RLProcess.brownian(), lambda t: np.sin(512 * np.pi * t), 0.1)


def test_series_approximation_follows_the_ridge_path():
    process, f0 = (
        SeriesProcess(1, scale=3),
        np.random.default_rng(0).standard_normal(10**5) / np.arange(1, 10**5 + 1),
    )
    variances = 9 * process.sd(f0.size) ** 2
    fits = f0 * variances / (variances + np.geomspace(1e-14, 10, 9)[:, None])
    eps = np.sqrt(np.sum((fits - f0) ** 2, axis=1) + 1e-6)
    assert_allclose(
        approximation(process, f0, eps, rest=1e-6), np.sum(fits**2 / variances, axis=1), rtol=1e-6
    )
    assert approximation(process, f0, [1e-4, 10], rest=1e-6).values.tolist() == [np.inf, 0]


def test_a_function_and_its_coefficients_agree():
    process, k = SeriesProcess(1, "cosine"), np.arange(1, 10**4)
    found = approximation(process, lambda t: (t - 0.5) ** 2, [0.084, 0.1])
    assert_allclose(
        found, approximation(process, 1 / (np.sqrt(2) * (np.pi * k) ** 2), found.eps, rest=1 / 144), 1e-6
    )


def test_brownian_approximation_is_the_taut_string():
    eps = np.array([0.01, 0.5, 1.5, 2.5])
    found = approximation(RLProcess(0.5, 2, degree=-1), lambda t: 2 * t, eps)
    assert_allclose(found, np.maximum(2 - eps, 0) ** 2 / 4, rtol=1e-7)


@pytest.mark.parametrize("alpha", [1.6, 3.5])
def test_rl_approximation_against_a_general_solver(alpha):
    process, t = RLProcess(alpha), np.linspace(0, 1, 513)
    design = process.design(t, 64) * process.sd(64)
    band = optimize.LinearConstraint(design, kink(t) - 0.1, kink(t) + 0.1)
    best = optimize.minimize(lambda z: (z @ z, 2 * z), np.zeros(64), jac=True, constraints=band, tol=1e-10)
    assert float(approximation(process, kink, 0.1)) == pytest.approx(best.fun, rel=1e-4)


@pytest.mark.parametrize(("process", "f0"), CASES)
def test_phi_is_decreasing_and_convex_and_has_an_inverse(process, f0):
    eps = np.geomspace(0.01, 3, 25)
    found = concentration(process, f0, eps)
    assert_allclose(found.phi, found.phi_a / 2 + found.phi_b)
    slopes = np.diff(found.phi) / np.diff(eps)
    assert (slopes < 0).all()
    assert (np.diff(slopes) > 0).all()
    assert_allclose(inverse_concentration(process, f0, found.phi.values[5::9]), eps[5::9], rtol=1e-6)


@pytest.mark.parametrize(
    "process", [SeriesProcess(1.5, "trigonometric"), RLProcess(1.6), RLProcess.brownian()]
)
def test_lemma_2(process):
    t, count, eps = np.linspace(0, 1, 201), 30_000, np.array([0.7, 1, 1.5])

    def f0(t):
        return 1 + 0.4 * np.cos(2 * np.pi * t)

    gaps = process.draw(t, count, seed=2) - f0(t)
    distance = (
        np.abs(gaps).max(axis=1)
        if isinstance(process, RLProcess)
        else np.sqrt(np.mean(gaps[:, 1:] ** 2, axis=1))
    )
    if process.alpha == 0.5:
        distance += -special.zeta(0.5) / np.sqrt(
            2 * np.pi * 200
        )  # the mean height of a peak that the grid misses
    share = (distance[:, None] < eps).mean(axis=0)
    slack = 4 * np.sqrt((1 - share) / (share * count))
    assert (concentration(process, f0, eps).phi < -np.log(share) + slack).all()
    assert (concentration(process, f0, eps / 2).phi > -np.log(share) - slack).all()


def test_lemma_2_needs_the_half():
    exact = -np.log(stats.norm.sf(9.9) - stats.norm.sf(10.1))
    found = concentration(SeriesProcess(1, n_terms=1), [10], [0.1, 0.05])
    assert_allclose(found.phi_a, (10 - found.eps) ** 2, rtol=1e-9)
    assert_allclose(found.phi_b, -np.log(2 * stats.norm.cdf(found.eps) - 1), rtol=1e-7)
    assert found.phi[0] < exact < found.phi[1]
    assert found.phi_a[0] + found.phi_b[0] > exact


@pytest.mark.parametrize("process", [RLProcess.brownian(), RLProcess(1.6)])
def test_lemma_4(process):
    eps = np.array([0.1, 0.4])
    base = concentration(process, wave, eps).phi
    for rho in (-10, -1, 0.2, 10):
        moved = concentration(process, lambda t, rho=rho: wave(t) + rho, eps).phi
        assert (moved >= base + rho**2 / 2 - (abs(wave(0)) + eps) * abs(rho) - 1e-6).all()
        if abs(rho) == 10:  # the printed terms, not halved, are too large for this φ
            assert (moved < base + rho**2 - 2 * (abs(wave(0)) + eps) * abs(rho)).all()


@pytest.mark.parametrize("rho", [-10, -1, 0.2, 10])
def test_lemma_4_is_attained_by_a_constant(rho):
    """The nearest h to the constant ρ is the constant that is ε nearer to 0, and ‖h‖²_H is its square."""
    eps = np.array([0.1, 0.4])
    found = approximation(RLProcess.brownian(), lambda t: rho, eps)
    assert_allclose(found, np.maximum(abs(rho) - eps, 0) ** 2, rtol=1e-7)


@pytest.mark.parametrize("scale", [0.01, 0.3, 3])
def test_lemma_5(scale):
    t = (np.arange(200) + 0.5) / 200
    v = RLProcess(0.5).draw(t, 500, seed=1)
    w = v + RLProcess(0.5, scale).draw(t, 500, seed=2)
    variance = scale**2 * (t[-1] + 1 + t[-1] ** 2)  # Of B(t) + Z₀ + Z₁t.
    assert np.mean((w - v)[:, -1] ** 2) == pytest.approx(variance, rel=4 * np.sqrt(2 / 500))
    p, q, sup = special.softmax(v, axis=1), special.softmax(w, axis=1), np.abs(v - w).max(axis=1)
    assert (np.linalg.norm(np.sqrt(p) - np.sqrt(q), axis=1) <= sup * np.exp(sup / 2)).all()
    # The log ratio is at most 2 sup, which gives the lemma's unnamed constant the value 4.
    for power in (1, 2):
        assert (
            np.sum(p * np.log(p / q) ** power, axis=1) <= 4 * sup**2 * np.exp(sup / 2) * (1 + sup) ** 2
        ).all()


@pytest.mark.parametrize(
    ("process", "f0", "rest", "message"),
    [
        (RLProcess(1), [1, 2], 0, "function on"),
        (RLProcess(1), lambda t: t[:3], 0, "one value for each"),
        (SeriesProcess(1), lambda t: t * np.nan, 0, "finite"),
        (SeriesProcess(1), wave, 1, "goes with coefficients"),
        (SeriesProcess(1), [1], -1, "rest"),
    ],
)
def test_bad_truths_are_refused(process, f0, rest, message):
    with pytest.raises(ValueError, match=message):
        approximation(process, f0, 0.1, rest=rest)
