"""Each model's fit against its equation written out in full: the curves, the likelihood and the posterior."""

import numpy as np
import pymc as pm
import pytest
from oracles import (
    DenseCox,
    assert_same_posterior,
    basis,
    constant,
    draws,
    importance_sample,
    middles,
    overlap,
    prior_index,
)
from scipy import stats
from scipy.special import logsumexp, softmax
from support import INTERPRETED, assert_standard_normal, assert_summarises, case, fit_plan

pytestmark = pytest.mark.long

LEVELS = (0.5, 0.95)
MODELS = [
    "symmetry",
    "alignment",
    "period",
    "white_noise",
    "partially_linear",
    "cox",
    "density",
    "symmetric_density",
]


def waves(values, phase, *, even=False):
    """level + Σ coefₖ eₖ(phase) in the cosine basis or the full one. `phase` is (draw, point)."""
    total = values["level"][:, None] + np.zeros_like(phase)
    for j, coef in enumerate(values["coef"].T):
        if even:
            wave = np.sqrt(2) * np.cos(2 * np.pi * (j + 1) * phase)
        elif j == 0:
            wave = 1.0
        else:
            wave = np.sqrt(2) * (np.cos if j % 2 else np.sin)(2 * np.pi * ((j + 1) // 2) * phase)
        total += coef[:, None] * wave
    return total


SIGNALS = {
    "symmetry": lambda values, t: waves(values, t - values["theta"][:, None], even=True),
    "alignment": lambda values, t: waves(values, t[None] + 0 * values["theta"][:, None]),
    "alignment, second curve": lambda values, t: waves(values, t - values["theta"][:, None]),
    "period": lambda values, t: waves(values, t / values["theta"][:, None]),
}


def long_fit(name):
    """The model's data, and enough draws to pin a variance to about 10%."""
    module, _, data, _ = case(name)
    return data, fit_plan(module.plan(data), draws=4000)


@pytest.mark.parametrize("label", SIGNALS)
def test_periodic_bands_and_likelihoods_are_those_of_the_series(label):
    module, _, data, idata = case(label.split(",")[0], robust=False)
    # The summaries are functions of the draws, so one chain serves.
    idata, curve = idata.sel(chain=[0]), "z" if "second" in label else "y"
    summaries = [module.predict(idata, ci_prob=level) for level in LEVELS]
    curves = SIGNALS[label](draws(idata), summaries[0]["t"].values)
    for summary, level in zip(summaries, LEVELS, strict=True):
        assert_summarises(summary.sel(curve=curve) if "curve" in summary.dims else summary, curves, level)
    means = SIGNALS[label](draws(idata), data[f"{curve}_t"].values[::50])
    expected = stats.norm.logpdf(data[curve].values[::50], means)
    np.testing.assert_allclose(idata["log_likelihood"][curve][0, :, ::50], expected, rtol=1e-8)


@pytest.mark.parametrize("level", LEVELS)
def test_white_noise_bands_are_those_of_the_series(level):
    module, _, _, idata = case("white_noise", robust=False)
    summary, values = module.predict(idata, ci_prob=level), draws(idata)
    assert_summarises(summary, values["level"][:, None] + values["coef"] @ basis(idata, summary["t"]), level)


def expected_response(idata, x, z):
    """θ′z + f(x) as (draw, point), where f's prior mean moves with θ along the estimate of E[z | x]."""
    values = draws(idata)
    (theta,), (pilot,), (centre,) = values["theta"].T, constant(idata, "pilot"), constant(idata, "centre")
    gamma = np.interp(x, constant(idata, "knots"), constant(idata, "gamma")[:, 0])
    process = values["level"][:, None] + values["coef"] @ basis(idata, prior_index(idata, x))
    return process + theta[:, None] * (z - centre) - (theta[:, None] - pilot) * gamma


@pytest.mark.parametrize(("level", "at"), [(0.5, None), (0.95, {"z1": 2.0})])
def test_partially_linear_bands_are_those_of_the_regression(level, at):
    module, _, data, idata = case("partially_linear", robust=False)
    summary = module.predict(idata, at=at, ci_prob=level)
    z = at["z1"] if at else data["covariates"].values.mean()
    assert_summarises(summary, expected_response(idata, summary["x"].values, z), level)


def test_partially_linear_likelihood_is_normal_about_the_regression():
    _, _, data, idata = case("partially_linear", robust=False)
    x, y, z = (data[name].values[::50].ravel() for name in ("x", "y", "covariates"))
    expected = stats.norm.logpdf(y, expected_response(idata, x, z), draws(idata)["noise"][:, None])
    # The model's f is linear between 512 knots, which is all that the tolerance allows for.
    np.testing.assert_allclose(
        np.concatenate(idata["log_likelihood"]["y"].values)[:, ::50], expected, atol=0.01
    )


@pytest.mark.parametrize("kind", ["survival", "cumulative_hazard", "hazard"])
def test_cox_bands_are_those_of_the_hazard_on_its_cells(kind):
    module, _, data, idata = case("cox")
    dense, row = DenseCox(idata), {"z1": data["covariates"].values[0, 0]}
    times, rates = middles(dense.edges), dense.row_rates(draws(idata), 0)
    cumulative = rates @ overlap(dense.edges, 0, times).T
    curves = {"survival": np.exp(-cumulative), "cumulative_hazard": cumulative, "hazard": rates}[kind]
    for level in LEVELS:
        assert_summarises(
            module.predict(idata, row, times, kind=kind, ci_prob=level).squeeze(), curves, level
        )


def cell_masses(idata, coef):
    """The probability of each of a density's cells, as (draw, cell)."""
    edges = constant(idata, "edges")
    return softmax(coef @ basis(idata, prior_index(idata, middles(edges))) + np.log(np.diff(edges)), axis=1)


@pytest.mark.parametrize("kind", ["density", "cdf", "quantile"])
def test_density_bands_are_those_of_the_normalised_exponential(kind):
    module, _, _, idata = case("density")
    edges, masses = constant(idata, "edges"), cell_masses(idata, draws(idata)["coef"])
    below = np.pad(masses.cumsum(axis=1), [(0, 0), (1, 0)])
    if kind == "density":
        points, curves = middles(edges), masses / np.diff(edges)
    elif kind == "cdf":
        points, curves = edges, below
    else:
        points = np.linspace(0, 1, 101)
        curves = np.array([np.interp(points, cdf, edges) for cdf in below])
    for level in LEVELS:
        assert_summarises(module.predict(idata, points, kind=kind, ci_prob=level), curves, level)


def test_density_posterior_matches_importance_sampling():
    data, idata = long_fit("density")
    edges = constant(idata, "edges")
    counts = np.histogram(data["x"], edges)[0]
    values, weights = importance_sample(
        idata,
        lambda values: np.log(cell_masses(idata, values["coef"])) @ counts,
        stats.norm(np.log(100), 2),
        {},
    )
    values["theta"] = cell_masses(idata, values["coef"]) @ middles(edges)
    assert_same_posterior(idata, values, weights)


def symmetric_log_density(idata, values, x):
    """log f(x − θ) as (draw, point), where f(y) ∝ (1 + (y/width)²)^(−power) exp(w(arctan(y/unit)/π))."""
    width, power, unit = constant(idata, "base")

    def unnormalised(y):
        angle = 2 * np.arctan(y / unit)
        total = -power * np.log1p((y / width) ** 2)
        for k, coef in enumerate(values["coef"].T, start=1):
            total = total + np.sqrt(2) * coef[:, None] * np.cos(k * angle)
        return total

    # The integral over the line is taken in the angle, on one half of it.
    angles = middles(np.linspace(0, np.pi / 2, 257))
    steps = 2 * unit / np.cos(angles) ** 2 * (angles[1] - angles[0])
    log_total = logsumexp(unnormalised(unit * np.tan(angles)), b=steps, axis=1, keepdims=True)
    return unnormalised(x - values["theta"][:, None]) - log_total


def test_symmetric_density_bands_are_those_of_the_bent_student_density():
    module, _, _, idata = case("symmetric_density")
    summaries = [module.predict(idata, ci_prob=level) for level in LEVELS]
    curves = np.exp(symmetric_log_density(idata, draws(idata), summaries[0]["x"].values))
    for summary, level in zip(summaries, LEVELS, strict=True):
        assert_summarises(summary, curves, level)


def test_symmetric_density_posterior_matches_importance_sampling():
    data, idata = long_fit("symmetric_density")
    flat = (np.zeros(1), np.zeros((1, 1)))
    values, weights = importance_sample(
        idata,
        lambda values: symmetric_log_density(idata, values, data["x"].values).sum(axis=1),
        stats.norm(np.log(2), 1.5),
        {"theta": flat},
    )
    assert_same_posterior(idata, values, weights)


def test_cox_posterior_matches_importance_sampling():
    dense, (_, idata) = DenseCox(case("cox")[-1]), long_fit("cox")
    assert_same_posterior(idata, *dense.importance_sample())


def distribution_function(name, idata, data, x):
    """The probability that each row falls below x, given the fit's only draw."""
    values = draws(idata)
    if name in SIGNALS:
        knots, shifts = constant(idata, "stretch_knots"), constant(idata, "stretch_shifts")
        seen = values | {"theta": values["theta"] + np.interp(values["theta"], knots, shifts)}
        return stats.norm.cdf(x, SIGNALS[name](seen, data["y_t"].values), values["noise"].flat[0])
    if name == "white_noise":
        mean = np.pad(values["coef"][0], (0, x.shape[-1] - values["coef"].size))
        mean[0] += values["level"][0]
        return stats.norm.cdf(x, mean, data["sd"])
    if name == "partially_linear":
        mean = expected_response(idata, data["x"].values, data["covariates"].values[:, 0])
        return stats.norm.cdf(x, mean, values["noise"])
    if name == "cox":
        dense = DenseCox(idata)
        # Past the last follow-up, the last hazard holds.
        baseline = overlap(np.append(dense.edges[:-1], np.inf), 0, x) @ dense.rates(values)[0, 0]
        return -np.expm1(-baseline.reshape(x.shape) * np.exp(dense.z @ values["theta"][0]))
    if name == "density":
        return np.interp(
            x, constant(idata, "edges"), np.append(0, cell_masses(idata, values["coef"]).cumsum())
        )
    edges = np.sinh(np.linspace(-10, 10, 20_001))
    masses = np.exp(symmetric_log_density(idata, values, middles(edges))) * np.diff(edges)
    return np.interp(x, edges, np.append(0, masses.cumsum()))


@pytest.mark.parametrize("name", MODELS)
def test_predictive_draws_follow_the_models_equation(name):
    module, _, data, idata = case(name)
    model, one = module.model(data), idata.sel(chain=[0], draw=[0])
    repeated = one.copy()
    repeated["posterior"] = one["posterior"].to_dataset().isel(draw=[0] * 20).assign_coords(draw=range(20))
    replicated = pm.sample_posterior_predictive(
        repeated, model=model, random_seed=1, progressbar=False, compile_kwargs={"mode": INTERPRETED}
    )
    x = replicated["posterior_predictive"][model.observed_RVs[0].name].values[0]
    assert_standard_normal(stats.norm.ppf(distribution_function(name, one, data, x)).ravel())
