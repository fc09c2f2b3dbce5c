"""The ball about a truth: closed forms, counted paths, and Lemma 2's two bounds."""

import numpy as np
import pytest
from scipy import integrate, stats

from bvmzoo import priors
from bvmzoo.priors import MaternProcess, RLProcess, SeriesProcess, WaveletProcess, small_ball

Z = stats.norm.isf(1e-5)


def wave(t):
    return 0.5 + np.sin(2 * np.pi * t)


@pytest.mark.parametrize("eps", [1e-3, 0.5, 4, 9, 16])
@pytest.mark.parametrize("truth", [[0, 0, 0], [0.1, 0, 0], [3, -4, 5]])
def test_equal_variances_give_the_noncentral_chi_squared(truth, eps):
    law = stats.ncx2(3, max(np.sum(np.square(truth)) / 4, 1e-30))
    exact = -np.log(law.cdf(eps**2 / 4)) if law.cdf(eps**2 / 4) < 0.5 else -np.log1p(-law.sf(eps**2 / 4))
    found = small_ball(SeriesProcess(1, n_terms=3, scale=2), eps, f0=truth)
    assert float(found) == pytest.approx(exact, rel=1e-6)


def test_what_the_prior_cannot_reach_shrinks_the_ball():
    process = SeriesProcess(1, n_terms=3)
    found = small_ball(process, [0.3, 0.5], f0=[1, 0, 0, 0.4])
    assert found[0] == np.inf
    assert float(found[1]) == pytest.approx(float(small_ball(process, 0.3, f0=[1])))


@pytest.mark.parametrize(("drift", "eps"), [(2, 1.0), (5, 0.5), (3, 0.25)])
def test_brownian_motion_about_a_line(drift, eps):
    """By Girsanov's theorem, from the density of the end of a path that stays within ε of 0."""
    odd = np.arange(1, 60, 2)

    def tilted_density(x):
        modes = np.cos(odd * np.pi * x / (2 * eps)) * np.exp(-((odd * np.pi / eps) ** 2) / 8)
        return modes.sum() / eps * np.exp(-drift * x - drift**2 / 2)

    exact = -np.log(integrate.quad(tilted_density, -eps, eps)[0])
    found = small_ball(RLProcess(0.5, degree=-1), eps, f0=lambda t: drift * t)
    assert found.error < 0.02 * exact
    assert float(found) == pytest.approx(exact, abs=Z * float(found.error))


def test_a_smooth_rl_process_against_counting_paths():
    process, t = RLProcess(1.6), np.linspace(0, 1, 101)
    share = np.mean(np.abs(process.draw(t, 200_000, seed=0) - wave(t)).max(axis=1) < 1)
    found = small_ball(process, 1, f0=wave)
    error = np.hypot(float(found.error), 1 / np.sqrt(200_000 * share))
    assert float(found) == pytest.approx(-np.log(share), abs=Z * error)


@pytest.mark.parametrize(
    "process",
    [SeriesProcess(2), MaternProcess(1), WaveletProcess(0.7, 3), RLProcess(1.6), RLProcess.brownian()],
)
def test_lemma_2(process):
    eps = np.array([0.15, 0.6])
    found = small_ball(process, eps, f0=wave).values
    assert (priors.concentration(process, wave, eps).phi.values < found).all()
    assert (found < priors.concentration(process, wave, eps / 2).phi.values).all()


@pytest.mark.parametrize(("alpha", "beta", "exponent"), [(1, 2, 1), (2, 1, 3), (2, 1.25, 2)])
def test_theorem_4s_exponent_is_the_slope_of_the_computed_function(alpha, beta, exponent):
    process, eps = SeriesProcess(alpha, "trigonometric"), np.array([1e-4, 2e-4])
    bound = priors.closed_form_concentration(process, beta, eps)
    assert bound.exponent == exponent
    phi = priors.concentration(process, np.arange(1.0, 2e6) ** (-0.5 - beta), eps).phi
    assert float(phi[0] / phi[1]) == pytest.approx(float(bound[0] / bound[1]), rel=0.01)


def test_theorem_4s_log_factor():
    assert float(priors.closed_form_concentration(RLProcess(2), 1.5, 0.1)) == pytest.approx(
        10 ** (2 / 1.5) * np.log(10)
    )
    assert priors.closed_form_concentration(RLProcess(2.5), 1, 0.1).log_power == 0
