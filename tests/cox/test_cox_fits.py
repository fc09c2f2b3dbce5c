"""Cox posteriors against R's `coxph`, and on hard hazards."""

import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from oracles import DenseCox, assert_same_posterior, expansion
from scipy import stats
from support import (
    assert_covers,
    assert_moments,
    assert_standard_normal,
    assert_weighted_moments,
    fit,
    reference,
)

from bvmzoo.experiments import compare
from bvmzoo.experiments.sampling import sample_plan
from bvmzoo.models import cox, dataset
from bvmzoo.priors import RLProcess

FLCHAIN = {"event": "death", "formula": "age + sex + kappa + lambda + mgus"}
CALLS = [
    {"time": "rfstime", "event": "status", "covariates": ["hormon", "age", "size", "nodes", "pgr"]},
    {"time": "rfstime", "event": "status", "formula": "hormon + log(nodes) + C(grade)", "strata": "meno"},
    {
        "time": "time",
        "event": "status",
        "formula": "age + sex + ph.ecog",
        "event_value": 2,
        "missing": "drop",
    },
    {"time": "time", "event": "status", "covariates": ["trt", "celltype", "karno"]},
    {
        "time": "stop",
        "event": "event",
        "covariates": ["age", "year", "surgery", "transplant"],
        "entry": "start",
    },
    {"time": "futime", **FLCHAIN},
    {"time": "years", **FLCHAIN},
    {"time": "years_from_0", **FLCHAIN},
]


def reference_case(index):
    known = reference("coxph")["fits"][min(index, 6)]
    frame = dataset(known["data"].removesuffix(".csv"))
    if "futime" in frame:
        frame = frame.assign(years=frame["futime"] // 365.25 + 1, years_from_0=frame["futime"] // 365.25)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dropped 1 of 228 rows")
        return cox.data(frame, **CALLS[index]), known


def summary(idata):
    theta = idata["posterior"]["theta"]
    return theta.mean(("chain", "draw")).values, theta.std(("chain", "draw")).values


@pytest.mark.parametrize("index", range(len(CALLS)))
def test_plug_in_and_posterior_agree_with_r(index):
    data, known = reference_case(index)
    coef, se = (np.array(list(known[name].values())) for name in ("coef", "se"))
    assert (data.sizes["row"], data["event"].sum()) == (known["rows_used"], known["events"])
    gaussian, idata = cox.efficient_gaussian(data), fit(cox.model(data))
    np.testing.assert_allclose(gaussian.mean, coef, rtol=1e-6)
    np.testing.assert_allclose(gaussian.sd, se, rtol=1e-6)
    mean, sd = summary(idata)
    assert np.abs((mean - coef) / se).max() < 0.25
    assert np.abs(sd / se - 1).max() < 0.12
    assert not idata["sample_stats"]["diverging"].any()
    # The bounds above allow for the gap between two estimators. This one allows for Monte Carlo error alone.
    if data.sizes["row"] < 1000:
        assert_same_posterior(idata, *DenseCox(idata).importance_sample())


def mode(data, prior=None, **options):
    return cox.plan(data, prior, **options).approximation.theta


# These fits have no term for γ̂, which would change with the cells.
@pytest.mark.parametrize("index", [0, 2, 5])
def test_refining_the_grid_or_the_basis_hardly_moves_theta(index):
    data, _ = reference_case(index)
    usual, sd = mode(data), cox.efficient_gaussian(data).sd.values
    for refined in (mode(data, cells=1024), mode(data, RLProcess(1.6, scale="learn", n_terms=128))):
        assert np.abs((refined - usual) / sd).max() < 0.02


def test_weights_offsets_and_split_rows_mean_what_they_should():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=400), "d": rng.random(400) < 0.8, "w": rng.integers(0, 4, 400)})
    df = df.assign(t=rng.exponential(size=400) * np.exp(-df["x"] / 2), start=0.0, half=df["x"] / 2)

    def estimates(frame, **options):
        data = cox.data(frame, "t", "d", ["x"], **options)
        return np.array([cox.efficient_gaussian(data).mean.item(), mode(data).item()])

    plain, sd = estimates(df), cox.efficient_gaussian(cox.data(df, "t", "d", ["x"])).sd.item()
    split = pd.concat([df.assign(t=df["t"] / 3, d=False), df.assign(start=df["t"] / 3)])
    np.testing.assert_allclose(estimates(split, entry="start"), plain, atol=1e-3 * sd)
    np.testing.assert_allclose(estimates(df, offset="half") + 0.5, plain, atol=0.01 * sd)
    np.testing.assert_allclose(
        estimates(df, weights="w"), estimates(df.loc[df.index.repeat(df["w"])]), atol=1e-3 * sd
    )
    heavier = cox.efficient_gaussian(cox.data(df.assign(w=2.5), "t", "d", ["x"], weights="w"))
    assert heavier.sd.item() == pytest.approx(sd / np.sqrt(2.5))


def test_very_coarse_rounding_does_not_bias_theta():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    time = np.ceil(rng.exponential(size=len(x)) * np.exp(-x))
    data = cox.data({"t": np.minimum(time, 5), "d": time <= 5, "x": x}, "t", "d", ["x"])
    idata = fit(cox.model(data))
    (mean,), (sd,) = summary(idata)
    assert abs(mean - 1) < 3 * sd

    def grouped(points):
        """Prentice and Gloeckler's log-likelihood, in θ and the log hazard of each of the five steps."""
        relative, steps = np.exp(points[:, :1] * x), np.exp(points[:, 1:])
        passed, failed = np.minimum(time - 1, 5).astype(int), time <= 5
        survived = relative * np.pad(steps.cumsum(axis=1), [(0, 0), (1, 0)])[:, passed]
        return np.log(-np.expm1(-relative[:, failed] * steps[:, passed[failed]])).sum(axis=1) - survived.sum(
            axis=1
        )

    estimate = np.eye(6)[0]
    for _ in range(4):
        score, information = expansion(grouped, estimate, np.full(6, 1e-3))
        estimate = estimate + np.linalg.solve(information, score)
    assert_moments(idata["posterior"]["theta"][..., 0], estimate[0], np.linalg.inv(information)[0, 0] ** 0.5)
    assert cox.efficient_gaussian(data).mean.item() < 1 - 10 * sd  # Efron's rule is biased here.


def test_intervals_and_simultaneous_bands_cover_under_a_sharply_changing_hazard():
    truth = cox.Truth(0.7, lambda t: np.log(np.where(t < 0.1, 6, 0.6)))
    times, scores, hits = np.linspace(0.01, 1, 100), [], []
    survival = np.exp(-np.interp(times, *truth.cumulative) * np.exp(0.35))
    for seed in range(120):
        data = cox.simulate(truth, 400, seed)
        idata = sample_plan(cox.plan(data), draws=500, seed=seed, chains=1, cores=1)
        (mean,), (sd,) = summary(idata)
        scores.append((mean - 0.7) / sd)
        # At the level 1/2, a band that is too wide shows as clearly as one that is too narrow.
        band = cox.predict(idata, {"z1": 0.5}, times, ci_prob=0.5)
        hits.append(((band["band_lower"] <= survival) & (survival <= band["band_upper"])).all())
    assert_standard_normal(scores)
    assert_covers(hits, 0.5)


def test_a_wild_outlier_does_not_let_the_prior_overrule_the_data():
    trial = dataset("gbsg")
    trial.loc[0, "pgr"] = 1_000_000
    data = cox.data(trial, "rfstime", "status", ["pgr", "nodes"])
    gaussian = cox.efficient_gaussian(data)
    assert np.abs((summary(fit(cox.model(data)))[0] - gaussian.mean) / gaussian.sd).max() < 0.4


def test_four_early_events_and_one_last_time():
    df = pd.DataFrame({"t": [1, 2, 3, 5] + [100] * 60, "d": [1] * 4 + [0] * 60, "x": np.arange(64) % 2})
    idata = fit(cox.model(cox.data(df, "t", "d", ["x"])))
    # No one is censored before the end, so survival is a binomial share, which the prior may move by an error.
    share = 60 / 64
    error = np.sqrt(share * (1 - share) / 64)
    assert cox.predict(idata, times=100)["mean"].item() == pytest.approx(share, abs=error)
    DenseCox(idata).assert_balanced()


def test_an_arm_with_no_event_warns_and_has_no_gaussian():
    df = pd.DataFrame(
        {"t": np.arange(1, 11), "d": [1, 0] * 5, "arm": [0, 1] * 5, "age": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3]}
    )
    data = cox.data(df, "t", "d", ["arm", "age"])
    with pytest.warns(UserWarning, match="prior drives the coefficient of 'arm':"):
        model = cox.model(data)
    idata, gaussian = fit(model), cox.efficient_gaussian(data)
    assert summary(idata)[0][0] < -2
    DenseCox(idata).assert_balanced()
    assert np.isnan(gaussian.mean).values.tolist() == [True, False]
    assert compare(idata, gaussian)["verdict"].values[0] == "no Gaussian"


def test_a_constant_hazard_with_no_covariates():
    time = np.random.default_rng(0).exponential(size=20_000)
    idata = fit(cox.model(cox.data({"t": np.minimum(time, 2), "d": time < 2}, "t", "d")))
    times = np.array([0, 0.01, 1, 2])
    assert cox.predict(idata, times=0)["mean"].item() == 1
    for kind, expected in {"cumulative_hazard": times, "hazard": np.ones(4)}.items():
        curve = cox.predict(idata, times=times, kind=kind, ci_prob=0.99).squeeze()
        assert ((curve["band_lower"] <= expected) & (expected <= curve["band_upper"])).all()
        np.testing.assert_allclose(curve["mean"], expected, rtol=0.15)
    assert cox.median_survival(idata)["median"].item() == pytest.approx(np.log(2), rel=0.03)
    assert cox.restricted_mean(idata, horizon=1)["mean"].item() == pytest.approx(1 - np.exp(-1), rel=0.015)


@pytest.mark.long
def test_a_bounded_prior_on_theta_reweighs_the_default_posterior():
    data = cox.simulate(cox.truth(theta=[0.1, 0.5]), 500, seed=2)
    bounded = fit(cox.model(data, theta_prior=pm.Exponential.dist(3)))
    dense = DenseCox(fit(cox.model(data)))
    values, weights = dense.importance_sample()
    theta, (_, precision) = values["theta"], dense.prior()["theta"]
    ratio = stats.expon(scale=1 / 3).pdf(theta).prod(axis=1) * np.exp(np.vecdot(theta @ precision, theta) / 2)
    weights = weights * ratio / (weights @ ratio)
    for j in range(2):
        assert_weighted_moments(bounded["posterior"]["theta"].values[..., j], theta[:, j], weights)


def test_proved_region():
    assert [cox.in_proved_region(*pair) for pair in [(2, 2), (2.2, 2), (1.5, 3)]] == [True, False, False]
