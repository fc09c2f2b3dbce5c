"""Each efficient Gaussian, and each simulator, against its textbook formula on one data set."""

import numpy as np
import pandas as pd
import pytest
from oracles import middles
from scipy import integrate, optimize, stats
from scipy.interpolate import BSpline
from support import assert_standard_normal

from bvmzoo.models import (
    alignment,
    cox,
    density,
    partially_linear,
    period,
    symmetric_density,
    symmetry,
    white_noise,
)

MANY = 20_000


def assert_gaussian(gaussian, mean, covariance, tolerance=1e-6):
    """The centres and the covariances agree, in units of the standard deviations."""
    covariance = np.atleast_2d(covariance)
    sd = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose((gaussian.mean.values - mean) / sd, 0, atol=tolerance)
    np.testing.assert_allclose((gaussian.covariance - covariance) / np.outer(sd, sd), 0, atol=tolerance)


def residual(columns, design):
    return columns - design @ np.linalg.lstsq(design, columns)[0]


def shape(phase):
    return 2 + np.cos(2 * np.pi * phase) + 0.5 * np.cos(4 * np.pi * phase) - 0.3 * np.cos(6 * np.pi * phase)


class Curves:
    """500 points of each curve of a periodic model, on an uneven design and with a noise for each point."""

    def __init__(self, module, *, known_noise=True):
        rng, self.module = np.random.default_rng(0), module
        self.theta, self.curves = 1.3 if module is period else 0.1, 2 if module is alignment else 1
        self.t = rng.beta(2, 3, 500 * self.curves)
        if module is period:
            self.t = 20 * (self.t - self.t.min()) / np.ptp(self.t) - 10
        self.second = np.arange(len(self.t)) >= 500
        self.sd = np.tile(rng.uniform(0.1, 0.4, 500), self.curves) if known_noise else 0.1 + 0.2 * self.second
        self.y = shape(self.phase(self.theta)) + self.sd * rng.normal(size=len(self.t))
        noise = self.sd[:500] if known_noise else None
        if module is alignment:
            self.data = alignment.data(
                self.t[:500], self.y[:500], self.y[500:], t_z=self.t[500:], noise=noise
            )
        elif module is period:
            self.data = period.data(self.t, self.y, (1, 1.6), noise=noise)
        else:
            self.data = symmetry.data(self.t, self.y, noise=noise)

    def phase(self, theta):
        if self.module is period:
            return self.t / theta
        return self.t - theta * (self.second if self.module is alignment else 1)

    def design(self, theta, frequencies):
        angles = 2 * np.pi * np.outer(self.phase(theta), np.arange(frequencies + 1))
        return np.cos(angles) if self.module is symmetry else np.c_[np.cos(angles), np.sin(angles[:, 1:])]


@pytest.mark.parametrize("module", [symmetry, alignment, period])
def test_periodic_oracle_regresses_the_slope_on_the_basis(module):
    x = Curves(module)
    slope = (shape(x.phase(x.theta + 1e-7)) - shape(x.phase(x.theta - 1e-7))) / 2e-7
    r = residual(slope / x.sd, x.design(x.theta, round(500 ** (1 / 3))) / x.sd[:, None])
    noise = (x.y - shape(x.phase(x.theta))) / x.sd
    oracle = module.efficient_gaussian(x.data, module.Truth(x.theta, shape))
    assert_gaussian(oracle, x.theta + r @ noise / (r @ r), 1 / (r @ r), tolerance=1e-4)


@pytest.mark.parametrize("known_noise", [True, False])
@pytest.mark.parametrize("module", [symmetry, alignment, period])
def test_periodic_plug_in_is_nonlinear_least_squares(module, known_noise):
    x = Curves(module, known_noise=known_noise)
    sd = x.sd if known_noise else np.ones(len(x.y))

    def misfit(parameters):  # The truth has three clear frequencies, so BIC chooses three.
        return (x.y - x.design(parameters[0], 3) @ parameters[1:]) / sd

    start = np.append(x.theta, np.linalg.lstsq(x.design(x.theta, 3), x.y)[0])
    for _ in range(1 if known_noise else 4):
        found = optimize.least_squares(misfit, start, jac="3-point", x_scale="jac", xtol=1e-12, ftol=1e-12)
        squares = found.fun.reshape(x.curves, -1) ** 2
        sd = sd * np.repeat(np.sqrt(squares.mean(axis=1) / (1 - len(start) / len(x.y))), 500)
    variance = np.linalg.inv(found.jac.T @ found.jac)[0, 0]
    assert_gaussian(module.efficient_gaussian(x.data), found.x[0], variance, tolerance=2e-3)


@pytest.mark.parametrize("module", [symmetry, alignment, period])
def test_simulated_curves_have_standard_normal_noise(module):
    data = module.simulate(module.Truth(1.3 if module is period else 0.1, shape), MANY, seed=1)
    t = data["y_t"].values
    phase = {symmetry: t - 0.1, alignment: t, period: t / 1.3}[module]
    assert_standard_normal(data["y"].values - shape(phase))
    if module is alignment:
        assert_standard_normal(data["z"].values - shape(data["z_t"].values - 0.1))


@pytest.mark.parametrize("noise", [0.5, None])
def test_white_noise_plug_in_is_a_weighted_average_of_the_samples(noise):
    t = np.arange(201) / 201
    y, a = shape(t) + np.random.default_rng(0).normal(0, 0.5, 201), np.exp(t)
    # Unknown noise is what is left by the lower half of the spectrum, which is the first 100 terms.
    angles = 2 * np.pi * np.outer(t, np.arange(51))
    left = residual(y, np.c_[np.cos(angles), np.sin(angles[:, 1:50])])
    variance = noise**2 if noise else left @ left / 101
    gaussian = white_noise.efficient_gaussian(white_noise.data(y, t, noise=noise, functional=np.exp))
    assert_gaussian(gaussian, np.mean(a * y), variance * np.mean(a**2) / 201)


def test_white_noise_oracle_and_simulation():
    truth = white_noise.Truth([1, 2, 3], lambda t: 2 + np.sqrt(2) * np.sin(2 * np.pi * t))
    data = white_noise.simulate(truth, 10**6, seed=1)
    x = data["x"].values
    assert truth.theta == pytest.approx(5)
    assert_gaussian(white_noise.efficient_gaussian(data, truth), 2 * x[0] + x[2], 5 / 10**6, tolerance=1e-4)
    assert_standard_normal(1000 * (x - np.pad([1, 2, 3], (0, len(x) - 3))))


def test_density_gaussians_and_simulation():
    law, truth = stats.truncexpon(3, scale=1 / 3), density.Truth(lambda x: -3 * x, np.square)
    data = density.simulate(truth, MANY, seed=1)
    x = data["x"].values
    assert truth.theta == pytest.approx(law.moment(2))
    variance = law.moment(4) - law.moment(2) ** 2
    assert_gaussian(density.efficient_gaussian(data, truth), np.mean(x**2), variance / MANY)
    assert_gaussian(density.efficient_gaussian(data), np.mean(x**2), np.var(x**2, ddof=1) / MANY)
    assert_standard_normal(stats.norm.ppf(law.cdf(x)))


REGRESSION = partially_linear.Truth([0.5, -1], shape, gamma=lambda x: np.sin(5 * x), noise=0.7)


def test_partially_linear_oracle_and_simulation():
    data = partially_linear.simulate(REGRESSION, MANY, seed=1)
    x, y, z = (data[name].values for name in ("x", "y", "covariates"))
    noise, own = y - z @ [0.5, -1] - shape(x), z - np.sin(5 * x)[:, None]
    oracle = partially_linear.efficient_gaussian(data, REGRESSION)
    assert_gaussian(oracle, [0.5, -1] + noise @ own / MANY, 0.7**2 / MANY * np.eye(2))
    assert_standard_normal(np.column_stack([noise / 0.7, own, stats.norm.ppf(x)]))


def test_partially_linear_plug_in_is_least_squares_with_splines():
    data = partially_linear.simulate(REGRESSION, 300, seed=1)
    x, y, z = (data[name].values for name in ("x", "y", "covariates"))
    terms = round(2 * 300**0.4)
    knots = np.pad(np.quantile(x, np.linspace(0, 1, terms - 2)), 3, "edge")
    design = np.c_[z, BSpline.design_matrix(x, knots, 3).toarray()]
    estimate, (squares,), *_ = np.linalg.lstsq(design, y)
    covariance = squares / (300 - design.shape[1]) * np.linalg.inv(design.T @ design)
    assert_gaussian(partially_linear.efficient_gaussian(data), estimate[:2], covariance[:2, :2])


STUDENT = symmetric_density.Truth(0.3, stats.t(5).logpdf)


def test_symmetric_density_oracle_and_simulation():
    data = symmetric_density.simulate(STUDENT, MANY, seed=1)
    y, information = data["x"].values - 0.3, (5 + 1) / (5 + 3)
    centre = 0.3 + np.mean((5 + 1) * y / (5 + y**2)) / information
    assert_gaussian(symmetric_density.efficient_gaussian(data, STUDENT), centre, 1 / (MANY * information))
    assert_standard_normal(stats.norm.ppf(stats.t(5).cdf(y)))


def test_symmetric_density_plug_in_solves_its_score_equation():
    data = symmetric_density.simulate(STUDENT, 300, seed=1)
    x = data["x"].values
    start = np.quantile(x, [0.15, 0.25, 0.35, 0.65, 0.75, 0.85]).mean()
    width = 4 * np.median(np.abs(x - start))

    def waves(theta):
        return np.sin(np.outer(np.arctan((x - theta) / width), [1, 3, 5, 7]))

    def slopes(theta):
        return (waves(theta - 1e-6) - waves(theta + 1e-6)) / 2e-6

    def weights(psi, slope):
        return np.linalg.solve(psi.T @ psi, slope.sum(axis=0))

    theta = optimize.newton(lambda at: waves(at).sum(axis=0) @ weights(waves(at), slopes(at)), start)
    psi, slope = waves(theta), slopes(theta)
    left_out = [psi[i] @ weights(np.delete(psi, i, 0), np.delete(slope, i, 0)) for i in range(300)]
    variance = np.sum(np.square(left_out)) / (slope.sum(axis=0) @ weights(psi, slope)) ** 2
    # The estimate takes four steps towards the root.
    assert_gaussian(symmetric_density.efficient_gaussian(data), theta, variance, tolerance=2e-3)


def test_cox_oracle_is_the_sum_of_efficient_scores():
    theta, truth = np.array([0.7, -0.4]), cox.Truth([0.7, -0.4], lambda t: np.log(1 + 2 * t))
    data = cox.simulate(truth, 500, seed=1)
    time, event, z = (data[name].values for name in ("time", "event", "covariates"))

    # M₀, M₁ and M₂ at each time, by the midpoint rule over the square of covariates.
    times, side = np.linspace(0, 1, 201), middles(np.linspace(-1, 1, 101))
    cumulative, square = times + times**2, np.stack(np.meshgrid(side, side)).reshape(2, -1).T
    relative = np.exp(square @ theta)
    at_risk = (1 - times[:, None] / 2) * np.exp(-np.outer(cumulative, relative)) * relative / len(square)
    m0, m1, m2 = (
        at_risk.sum(axis=1),
        at_risk @ square,
        np.tensordot(at_risk, square[:, None] * square[..., None], 1),
    )
    gamma = m1 / m0[:, None]
    information = np.trapezoid(m2 - m1[:, None] * gamma[..., None], cumulative, axis=0)

    def at_exit(table):
        return np.column_stack([np.interp(time, times, column) for column in table.T])

    gamma_so_far = integrate.cumulative_trapezoid(gamma, cumulative, axis=0, initial=0)
    compensator = np.exp(z @ theta) @ (z * (time + time**2)[:, None] - at_exit(gamma_so_far))
    score, covariance = event @ (z - at_exit(gamma)) - compensator, np.linalg.inv(500 * information)
    assert_gaussian(
        cox.efficient_gaussian(data, truth), theta + covariance @ score, covariance, tolerance=2e-3
    )


def test_simulated_events_and_censorings_come_at_their_hazards():
    data = cox.simulate(cox.Truth(0.7, lambda t: np.log(1 + 2 * t)), MANY, seed=1)
    time, event, z = (data[name].values.ravel() for name in ("time", "event", "covariates"))
    counts = {
        "events": (event, np.exp(0.7 * z) * (time + time**2)),
        "censorings": ((1 - event) * (time < 1), -np.log(1 - time / 2)),
    }
    # A count less its cumulative hazard has mean 0, and that hazard's mean as its variance.
    for seen, expected in counts.values():
        for rows in (z < 0, z > 0):
            assert abs(np.sum((seen - expected)[rows])) < 4 * np.sqrt(expected[rows].sum())


def risk_set_sums(frame, theta, covariates_at):
    """The score and the information of Cox's partial likelihood with Efron's rule, one event at a time."""
    score, information = 0, 0
    t, start, site, offset = (frame[name].to_numpy() for name in ("t", "start", "site", "offset"))
    for (own_site, time), tie in frame[frame["d"]].groupby(["site", "t"]):
        z, dying = covariates_at(time), frame.index.isin(tie.index)
        risk = np.exp(z @ theta + offset) * ((site == own_site) & (start < time) & (time <= t))
        score = score + z[dying].sum(axis=0)
        for k in range(len(tie)):
            share = risk * (1 - dying * k / len(tie))
            score = score - share @ z / share.sum()
            information = information + np.cov(z.T, aweights=share, bias=True)
    return score, information


def test_cox_plug_in_and_the_test_of_proportional_hazards_are_sums_over_risk_sets():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=150), "b": rng.normal(5, 3, 150), "d": rng.random(150) < 0.7})
    table = table.assign(start=rng.integers(4, size=150), site=rng.integers(2, size=150))
    table = table.assign(offset=rng.normal(0, 0.3, 150), people=rng.integers(1, 4, 150))
    table["t"] = table["start"] + np.ceil(rng.exponential(5, 150) * np.exp(-table["a"] / 2))
    data = cox.data(
        table, "t", "d", ["a", "b"], entry="start", strata="site", offset="offset", weights="people"
    )
    frame = table.loc[table.index.repeat(table["people"])].reset_index()
    z, theta = frame[["a", "b"]].to_numpy(), np.zeros(2)
    for _ in range(6):
        score, information = risk_set_sums(frame, theta, lambda time: z)
        theta = theta + np.linalg.solve(information, score)
    assert_gaussian(cox.efficient_gaussian(data), theta, np.linalg.inv(information))

    # Grambsch and Therneau's test is the score test for the added covariates z × g(t).
    events = frame.loc[frame["d"], "t"]

    def with_drift(time):
        return np.c_[z, z * (np.mean(events < time) + np.mean(events == time) / 2 - 0.5)]

    score, information = risk_set_sums(frame, np.append(theta, [0, 0]), with_drift)
    score, variance = score[2:], np.linalg.inv(np.linalg.inv(information)[2:, 2:])
    check = cox.check_proportional_hazards(data)
    np.testing.assert_allclose(check["trend"], score / np.diag(variance), rtol=1e-5)
    np.testing.assert_allclose(check["trend_sd"], np.diag(variance) ** -0.5, rtol=1e-5)
    np.testing.assert_allclose(check["p_value"], stats.chi2(1).sf(score**2 / np.diag(variance)), rtol=1e-5)
    overall = stats.chi2(2).sf(score @ np.linalg.solve(variance, score))
    assert check["global_p_value"].item() == pytest.approx(overall, rel=1e-5)
