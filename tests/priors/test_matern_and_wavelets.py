"""The Matérn and wavelet processes, against closed forms, PyMC's kernels and SciPy's splines."""

import json

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, optimize, stats

from bvmzoo import priors
from bvmzoo.priors import MaternProcess, RLProcess, SeriesProcess, WaveletProcess

T = np.array([0.0, 0.13, 0.5, 0.52, 0.9, 1.0])


def quadrature(panels=512):
    nodes, weights = np.polynomial.legendre.leggauss(10)
    edges = np.union1d(np.linspace(0, 1, panels + 1), np.sin(np.linspace(0, np.pi / 2, panels)) ** 2)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


@pytest.mark.parametrize(
    ("alpha", "kernel"), [(0.5, pm.gp.cov.Matern12), (1.5, pm.gp.cov.Matern32), (2.5, pm.gp.cov.Matern52)]
)
def test_matern_has_pymcs_kernel(alpha, kernel):
    expected = 4 * kernel(1, ls=0.3)(T[:, None]).eval(mode="FAST_COMPILE")
    # PyMC adds 1e-12 to each squared distance.
    assert_allclose(MaternProcess(alpha, 2, 0.3).covariance(T[:, None], T), expected, rtol=1e-5)


@pytest.mark.parametrize(("alpha", "length_scale"), [(1.3, 1), (2.5, 0.05), (4, 100), (20, 0.3), (2, 0.01)])
def test_materns_expansion_sums_to_its_covariance(alpha, length_scale):
    """The terms left out have the variance ∫ S beyond ω = 256π on average, and 2α + 1 times that at the ends."""
    process = MaternProcess(alpha, length_scale=length_scale)
    root = process.design(T, 256) * process.sd(256)
    left_out = 2 * stats.t.sf(250 * np.pi * length_scale, 2 * alpha)
    assert_allclose(root @ root.T, process.covariance(T[:, None], T), atol=(2 * alpha + 1) * left_out + 1e-10)
    assert (np.diff(process.sd(256)) < 0).all()


def test_the_eigenvalues_of_the_ornstein_uhlenbeck_process():
    """The kernel exp(−c|s − t|) has the variances 2c/(c² + ω²), where ω + 2 arctan(ω/c) is a multiple of π."""
    roots = [
        optimize.brentq(lambda w, k=k: w + 2 * np.arctan(w / 2) - k * np.pi, 0, 300) for k in range(1, 65)
    ]
    assert_allclose(MaternProcess(0.5, length_scale=0.5).sd(64) ** 2, 4 / (4 + np.square(roots)), rtol=1e-4)


@pytest.mark.parametrize(
    "process", [MaternProcess(0.3), MaternProcess(6), *(WaveletProcess(1, degree=d) for d in (0, 1, 3, 5))]
)
def test_the_bases_are_orthonormal(process):
    t, weight = quadrature()
    design = process.design(t, 200)
    assert_allclose(design.T * weight @ design, np.eye(200), atol=1e-9)


def test_wavelets_of_degree_zero_are_haars():
    t = np.array([0.1, 0.3, 0.6, 0.9])
    root = np.sqrt(2)
    haar = [[1, 1, 1, 1], [-1, -1, 1, 1], [-root, root, 0, 0], [0, 0, -root, root]]
    assert_allclose(WaveletProcess(1, degree=0).design(t, 4).T, haar, atol=1e-12)
    assert_allclose(WaveletProcess(1, degree=0).sd(8), np.repeat([1, 2**-1.5, 2**-3], [2, 2, 4]))


def test_whole_levels_span_the_splines_and_each_wavelet_is_local():
    t = np.linspace(0, 1, 1000)
    knots = np.pad(np.linspace(0, 1, 65), 3, mode="edge")
    spline = interpolate.BSpline(knots, np.random.default_rng(0).standard_normal(67), 3)(t)
    design = WaveletProcess(1).design(t, 67)
    assert_allclose(design @ np.linalg.lstsq(design, spline)[0], spline, atol=1e-10)
    last_level = design[:, -32:] ** 2
    peaks = t[last_level.argmax(axis=0)]
    far = np.abs(t[:, None] - peaks) > 4 / 32
    assert (last_level * far).mean(axis=0).max() < 0.02
    # A level that is cut short has a wavelet in every part of the interval.
    assert np.histogram(peaks[:8], bins=8, range=(0, 1))[0].tolist() == [1] * 8


@pytest.mark.parametrize("process", [MaternProcess(1, 2, 0.4), WaveletProcess(1, 2)])
def test_small_balls_against_counting_draws(process):
    count, size = 100_000, 128
    truth = np.array([0.5, -0.3, 0.2])
    coefficients = 2 * process.sd(size) * np.random.default_rng(0).standard_normal((count, size))
    for centre in (None, truth):
        moved = coefficients - (0 if centre is None else np.pad(centre, (0, size - 3)))
        squares = np.sum(moved**2, axis=1) + 4 * np.sum(process.sd(1024)[size:] ** 2)
        eps = np.sqrt(np.quantile(squares, 0.05))
        found = np.exp(-float(priors.small_ball(process, eps, f0=centre)))
        assert found == pytest.approx(0.05, abs=4.4 * np.sqrt(0.05 * 0.95 / count))


def test_tiny_balls_of_the_ornstein_uhlenbeck_process_are_those_of_brownian_motion():
    """Its increments have variance 2 per unit time, and Brownian motion has φᴮ → 1/(8ε²) in L²."""
    assert float(priors.small_ball(MaternProcess(0.5), 1e-4)) == pytest.approx(2 / 8e-8, rel=1e-3)


@pytest.mark.parametrize("process", [MaternProcess(1.5), WaveletProcess(1.5)])
def test_the_computed_rate_has_the_closed_forms_slope(process):
    n = [1e12, 1e12 * 2**16]  # Four whole levels apart, since a wavelet prior's rate wavers within a level.
    slope = -np.diff(np.log(priors.upper_rate(process, [0.3, 0.1], n))) / np.diff(np.log(n))
    assert slope[0] == pytest.approx(priors.closed_form_rate(process, 2, n).exponent, abs=0.002)


def test_the_rkhs_norm_of_the_ornstein_uhlenbeck_process():
    """‖f‖² = (f(0)² + f(1)² + ∫f² + ∫f′²)/2. The first 512 terms give all of it but about 0.1%."""
    assert priors.rkhs_norm(MaternProcess(0.5), lambda t: t) ** 2 == pytest.approx(7 / 6, rel=2e-3)
    with pytest.warns(UserWarning, match="outside the RKHS"):
        priors.rkhs_norm(MaternProcess(2), lambda t: np.abs(t - 0.3))


def test_a_radius_finer_than_the_basis_warns():
    with pytest.warns(UserWarning, match="first 512 terms miss f0"):
        priors.approximation(WaveletProcess(1), lambda t: t > 0.3, 0.02)


def test_wavelets_use_no_regularity_beyond_their_degree():
    assert priors.closed_form_rate(WaveletProcess(2, degree=0), 2, 100).exponent == pytest.approx(1 / 5)
    assert np.isnan(priors.closed_form_rate(MaternProcess(2), 1, 100).lower).all()


@pytest.mark.parametrize(
    "process",
    [
        MaternProcess(1.5, "learn", 0.2, 30),
        WaveletProcess("learn", degree=1),
        RLProcess("learn", scale="learn"),
        SeriesProcess("learn", n_terms="k(n)"),
        priors.LaplaceSeries(1),
        priors.StudentSeries(1, "cosine", 9, nu=4.5),
    ],
)
def test_records_give_back_the_process(process):
    assert priors.from_dict(json.loads(json.dumps(process.to_dict()))) == process


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MaternProcess(1, length_scale=250), "share of"),
        (lambda: MaternProcess("auto"), 'or "learn"'),
        (lambda: MaternProcess(1).draw([2.0]), "must lie in"),
        (lambda: WaveletProcess(1, degree=6), "from 0 to 5"),
        (lambda: WaveletProcess(1, n_terms=2000), "1,024"),
        (lambda: WaveletProcess("learn").sd(4), "number as alpha"),
        (lambda: priors.small_ball(RLProcess("learn"), 1), "makes a mixture"),
        (lambda: priors.Mixture([RLProcess("learn")]), "mixture already"),
        (lambda: priors.Mixture([MaternProcess(1), WaveletProcess(1)]), "one family"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
