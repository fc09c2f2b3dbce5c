"""Small-ball probabilities, against references, closed forms and plain Monte Carlo."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special, stats

from bvmzoo.priors import Mixture, RLProcess, SeriesProcess, small_ball
from bvmzoo.priors._theory import missed_peaks
from bvmzoo.priors._theory.sup_ball import estimated_curve

PLAIN_BROWNIAN = RLProcess(0.5, degree=-1)


@pytest.mark.parametrize(
    ("name", "process"),
    [("small_ball_l2", SeriesProcess(0.5, "trigonometric")), ("small_ball_sup", PLAIN_BROWNIAN)],
)
def test_references(reference, name, process):
    for case in reference(name):
        assert float(small_ball(process, case["eps"])) == pytest.approx(case["value"], rel=1e-9)


@pytest.mark.parametrize("terms", [1, 2, 3])
def test_equal_variances_give_chi_squared_in_both_tails(terms):
    eps = np.geomspace(1e-8, 30, 40)
    law = stats.chi2(terms, scale=4)
    exact = -np.where(eps < 2, law.logcdf(eps**2), np.log1p(-law.sf(np.maximum(eps, 2) ** 2)))
    assert_allclose(small_ball(SeriesProcess(1, n_terms=terms, scale=2), eps), exact, rtol=1e-7)


@pytest.mark.parametrize(
    ("process", "eps"),
    [
        (SeriesProcess(0.1, "fourier", 20_000), 2.0),
        (SeriesProcess(0.6, "cosine", 50_000), 0.01),
        (SeriesProcess(0.5, "trigonometric", 999), 0.001),
        (SeriesProcess(2, "fourier"), 1e-3),
        (SeriesProcess(6, "cosine"), 1e-12),
    ],
)
def test_series_against_a_plain_bromwich_integral(process, eps):
    variances = process.sd(process.n_terms or 20_000) ** 2 / eps**2

    def log_transform(s):
        return s - np.log(s) - np.log1p(2 * s * variances).sum() / 2

    grid = np.geomspace(1, 1e6, 1000)
    s = grid[np.argmin([log_transform(x) for x in grid])]
    width = s / np.sqrt(1 + np.sum((2 * s * variances / (1 + 2 * s * variances)) ** 2) / 2)
    terms = [
        np.exp(log_transform(s + 1j * width * y) - log_transform(s)).real for y in np.arange(0.125, 20, 0.25)
    ]
    exact = -log_transform(s) - np.log(np.sum(terms) * 0.25 * width / np.pi)
    assert float(small_ball(process, eps)) == pytest.approx(exact, rel=1e-7)


@pytest.mark.parametrize(("alpha", "eps"), [(0.1, 0.01), (0.25, 1e-3), (1, 1e-10)])
def test_series_reach_the_known_constant(alpha, eps):
    p = 1 + 2 * alpha
    constant = alpha * (np.pi / p / np.sin(np.pi / p)) ** (p / (p - 1))
    value = float(small_ball(SeriesProcess(alpha, "cosine"), eps))
    assert value == pytest.approx(constant * eps ** (-1 / alpha), rel=1e-6)


@pytest.mark.parametrize("eps", [0.2, 1.4, 1.6, 5])
def test_released_brownian_motion(eps):
    def stays(start):
        shifts = [
            (2 * k * mpmath.mpf(eps) - start, (-1) ** k) for k in range(-int(7 / eps) - 2, int(7 / eps) + 3)
        ]
        return mpmath.npdf(start) * sum(
            sign * (mpmath.ncdf(x + eps) - mpmath.ncdf(x - eps)) for x, sign in shifts
        )

    with mpmath.workdps(30):
        exact = float(-mpmath.log(mpmath.quad(stays, [-eps, eps], method="gauss-legendre")))
    assert float(small_ball(RLProcess.brownian(3), 3 * eps)) == pytest.approx(exact, rel=1e-8)


@pytest.mark.parametrize("process", [PLAIN_BROWNIAN, RLProcess.brownian()])
def test_the_general_estimator_recovers_brownian_motion(process):
    for eps in (1, 0.5, 0.25, 0.1, 0.01):
        value, error = estimated_curve(process, 0)(eps)
        assert abs(value - float(small_ball(process, eps))) < 4 * error < 0.1 * value


@pytest.mark.parametrize(("alpha", "eps"), [(1.6, [0.2, 0.5, 1, 2]), (3.5, [0.2, 0.5, 1, 2])])
def test_smooth_rl_against_counting_paths(alpha, eps):
    process, count = RLProcess(alpha), 100_000
    sup = np.abs(process.draw(np.linspace(0, 1, 101), count, seed=1)).max(axis=1)
    share = (sup[:, None] < eps).mean(axis=0)
    found = small_ball(process, eps)
    assert (abs(found + np.log(share)) < 4 * np.sqrt(found.error**2 + (1 - share) / (share * count))).all()
    assert (found.error < 0.03 * found).all()


def test_rl_has_the_right_order_and_exceeds_the_l2_bound():
    alpha, eps = 1.6, np.array([1e-7, 1e-8])
    found = small_ball(RLProcess(alpha), eps).values
    assert np.log10(found[1] / found[0]) == pytest.approx(1 / alpha, rel=0.01)
    factor = special.gamma(alpha + 0.5) / np.pi ** (alpha + 0.5)
    assert (found > small_ball(SeriesProcess(alpha, "cosine", scale=factor), eps)).all()


@pytest.mark.parametrize(
    ("process", "eps", "message"),
    [
        (SeriesProcess(1), 0, "above 0"),
        (SeriesProcess(1), [1, np.nan], "finite"),
        (SeriesProcess(0.01), 1e-9, "floating point"),
        (SeriesProcess(1, scale="learn"), 1, "number as the scale"),
        (SeriesProcess(1, n_terms="k(n)"), 1, r"at\(n\)"),
        (RLProcess(1, n_terms=8), 1, "whole process"),
        (RLProcess(0.05), 1, "0.1 to 10"),
        (Mixture([RLProcess(1)]), 1, "one Gaussian process"),
    ],
)
def test_bad_arguments_are_refused(process, eps, message):
    with pytest.raises(ValueError, match=message):
        small_ball(process, eps)


def test_the_missed_peaks_of_brownian_motion_are_the_known_continuity_correction():
    found, error = missed_peaks.constant(0.5, np.random.default_rng(0))
    assert error < 0.02
    assert found == pytest.approx(-special.zeta(0.5) / np.sqrt(2 * np.pi), abs=3 * error)


@pytest.mark.long
def test_a_rough_process_against_counting_paths_on_a_much_finer_grid():
    """That grid sees half of the height that the estimator's own grids miss. The other half is added to ε."""
    alpha, size, rng = 0.15, 2**16, np.random.default_rng(0)
    # Each step's noise enters through the kernel's average. The last step has a remainder of its own.
    kernel = np.diff(np.arange(size + 1.0) ** (alpha + 0.5)) / (alpha + 0.5)
    remainder, t = np.sqrt(1 / (2 * alpha) - kernel[0] ** 2), np.arange(1, size + 1) / size
    maxima = []
    for _ in range(40):
        noise = rng.standard_normal((2, 50, size), dtype=np.float32)
        integral = signal.fftconvolve(noise[0], kernel[None], axes=1)[:, :size] + remainder * noise[1]
        paths = integral / size**alpha + rng.standard_normal((50, 2)) @ [np.ones(size), t]
        maxima.extend(np.abs(paths).max(axis=1))
    peaks = missed_peaks.constant(alpha, rng)[0] / size**alpha
    for share in (0.05, 0.4):
        found = small_ball(RLProcess(alpha), np.quantile(maxima, share) + peaks)
        assert found.error < 0.1 * found
        counting_error = np.sqrt((1 - share) / (2000 * share))
        assert float(found) == pytest.approx(
            -np.log(share), abs=3 * np.hypot(float(found.error), counting_error)
        )
