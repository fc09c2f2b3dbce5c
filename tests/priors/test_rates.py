"""The upper and lower rates, and their closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bvmzoo.priors import RLProcess, SeriesProcess, closed_form_rate, concentration, lower_rate, upper_rate


@pytest.mark.parametrize(("alpha", "beta"), [(0.25, 1), (1, 1), (2, 1)])
def test_series_rates_solve_their_equations_and_have_the_exponent(alpha, beta):
    process, n = SeriesProcess(alpha, "trigonometric"), np.array([1e2, 1e8, 1e10])
    f0 = np.arange(1.0, 10**6) ** (-0.5 - beta)
    upper, lower = upper_rate(process, f0, n).values, lower_rate(process, f0, n).values
    assert_allclose(concentration(process, f0, upper).phi, n * upper**2, rtol=1e-6)
    assert_allclose(concentration(process, f0, lower).phi, 9 * n * upper**2, rtol=1e-6)
    for rate in (upper, lower):
        assert np.log10(rate[1] / rate[2]) / 2 == pytest.approx(min(alpha, beta) / (2 * alpha + 1), abs=0.005)


def test_brownian_rates_reach_their_constants():
    """φ(ε) ~ π²/(8ε²) for a smooth truth."""
    process, n = RLProcess.brownian(), 1e8
    limit = (np.pi**2 / (8 * n)) ** 0.25
    assert float(upper_rate(process, np.square, n)) == pytest.approx(limit, rel=1e-3)
    assert float(lower_rate(process, np.square, n, constant=4)) == pytest.approx(limit / 2, rel=1e-3)


def test_a_smooth_rl_prior_is_slowed_by_a_rough_truth():
    rate = upper_rate(RLProcess(1.6), lambda t: np.abs(t - 0.5), [1e6, 1e8]).values
    # One kink needs ‖h‖² of order ε^(2−2α) only, so it is milder than the worst truth with β = 1.
    assert np.log10(rate[0] / rate[1]) / 2 == pytest.approx(1 / (2 * 1.6), abs=0.02)


def test_a_truncated_prior_follows_n():
    process, f0 = SeriesProcess(1, "cosine", "k(n)"), np.arange(1.0, 1000) ** -1.5
    found = upper_rate(process, f0, [1000, 10**6])
    for n, terms in [(1000, 10), (10**6, 100)]:
        assert found.sel(n=n) == upper_rate(SeriesProcess(1, "cosine", terms), f0, n)
        eps = found.sel(n=n).item()
        phi = concentration(
            SeriesProcess(1, "cosine", terms), f0[:terms], eps, rest=np.sum(f0[terms:] ** 2)
        ).phi
        assert float(phi) == pytest.approx(n * eps**2, rel=1e-6)


def test_closed_form_for_series():
    n = np.array([1e3, 1e6])
    rough = closed_form_rate(SeriesProcess(1), 2, n)
    assert_allclose([rough.rate, rough.upper, *rough.lower.T], [[0.1, 0.01]] * 4)
    smooth = closed_form_rate(SeriesProcess(2.5), 2, n)
    assert_allclose(smooth.upper, n ** (-1 / 3))
    assert_allclose(smooth.lower.sel(bound="stated"), n ** (-1 / 3) / np.log(n) ** 2)
    assert_allclose(smooth.lower.sel(bound="proved"), n ** (-1 / 3) / np.log(n) ** 2.5)


@pytest.mark.parametrize(
    ("alpha", "beta", "logged"),
    [(1, 0.5, True), (2.3, 0.8, True), (0.7, 0.2, True), (1.5, 1, False), (2, 1, False), (1, 1.5, False)],
)
def test_closed_form_log_factor_for_rl(alpha, beta, logged):
    found = closed_form_rate(RLProcess(alpha), beta, 1000)
    assert float(found.upper / found.rate) == pytest.approx(np.log(1000) if logged else 1)
    assert np.isnan(found.lower).all() == (alpha > beta)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="above 0"):
        upper_rate(SeriesProcess(1), [1], [10, 0])
    with pytest.raises(ValueError, match="above 1"):
        closed_form_rate(SeriesProcess(1), 1, 1)
    with pytest.raises(ValueError, match="fixed number of terms"):
        closed_form_rate(SeriesProcess(1, n_terms=5), 1, 100)
