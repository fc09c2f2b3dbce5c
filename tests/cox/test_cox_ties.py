"""Life tables, times that are nearly tied, and jumps of the survival curve."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from oracles import DenseCox, assert_same_posterior
from scipy import optimize
from support import INTERPRETED, density, fit, jittered, within

from bvmzoo.experiments import load, save
from bvmzoo.models import cox, dataset

TABLE = pd.DataFrame({"t": [1, 2, 3, 3], "d": [1, 1, 1, 0], "n": [330, 220, 150, 300]})
ARMS = pd.concat([TABLE.assign(arm=0), TABLE.assign(arm=1, n=[400, 250, 130, 220])], ignore_index=True)
RNG = np.random.default_rng(0)
WAITS, Z, COIN = RNG.exponential(size=1000), RNG.normal(size=1000), RNG.random(1000)


def assert_survival(idata, times, expected, n=1000):
    """The curve's mean is within 2 binomial errors of the share that survived, and its interval is about as wide."""
    curve, expected = cox.predict(idata, times=times).squeeze("row"), np.asarray(expected)
    error = np.sqrt((expected * (1 - expected) + 1 / n) / n)
    assert within(curve["mean"], expected, errors=2, error=error)
    inner = expected > 0.1  # In the tail, the smooth hazard borrows strength and beats the binomial.
    np.testing.assert_allclose((curve["upper"] - curve["lower"])[inner], 2 * 1.96 * error[inner], rtol=0.2)


@pytest.mark.parametrize("factor", [1, 1.001])
@pytest.mark.long
def test_a_life_table_gives_its_survival(factor):
    data = cox.data(TABLE.assign(n=factor * TABLE["n"]), "t", "d", weights="n")
    assert_survival(fit(cox.model(data, robust=False)), [1, 2, 3], [0.67, 0.45, 0.3])


def test_a_weighted_life_table_matches_importance_sampling():
    idata = fit(cox.model(cox.data(ARMS, "t", "d", ["arm"], weights="n")))
    assert_same_posterior(idata, *DenseCox(idata).importance_sample())


def test_a_life_table_is_its_rows_written_out():
    counted, rows = cox.data(ARMS, "t", "d", ["arm"], weights="n"), ARMS.loc[ARMS.index.repeat(ARMS["n"])]
    written = cox.data(rows, "t", "d", ["arm"])
    models = [cox.model(data) for data in (counted, written)]
    point = jittered(models[0])
    np.testing.assert_allclose(*(density(model)(point) for model in models), rtol=1e-4, atol=1e-3)
    xr.testing.assert_allclose(*map(cox.check_proportional_hazards, (counted, written)))
    gaussians = [cox.efficient_gaussian(data).to_dataframe() for data in (counted, written)]
    pd.testing.assert_frame_equal(*gaussians)


def test_a_rows_log_likelihood_counts_each_of_its_people():
    model = cox.model(cox.data(ARMS, "t", "d", ["arm"], weights="n"))
    point = jittered(model)
    np.testing.assert_allclose(
        density(model, fused=False)(point), density(model)(point), rtol=1e-6, atol=1e-3
    )


@pytest.mark.parametrize("people", [1, 1000])
def test_efrons_rule_counts_people(people):
    table = pd.concat(
        [ARMS.assign(n=ARMS["n"] * people), pd.DataFrame({"t": 0.5, "d": 1, "n": [2, 1], "arm": [0, 1]})]
    )

    def minus_log_likelihood(theta):
        risk, total = table["n"] * np.exp(theta * table["arm"]), 0.0
        for time in table["t"].unique():
            dying = (table["t"] == time) & (table["d"] == 1)
            m = table["n"][dying].sum()
            total += np.log(risk[table["t"] >= time].sum() - np.arange(m) / m * risk[dying].sum()).sum()
            total -= theta * (table["n"] * table["arm"])[dying].sum()
        return total

    estimate = optimize.minimize_scalar(minus_log_likelihood, (0, 0.5), tol=1e-10).x
    curvature = (
        np.dot([1, -2, 1], [minus_log_likelihood(estimate + step) for step in (-0.01, 0, 0.01)]) / 1e-4
    )
    gaussian = cox.efficient_gaussian(cox.data(table, "t", "d", ["arm"], weights="n"))
    np.testing.assert_allclose(
        [gaussian.mean.item(), gaussian.sd.item()], [estimate, curvature**-0.5], rtol=1e-5
    )


def test_a_census_needs_no_row_for_each_person():
    census = cox.efficient_gaussian(
        cox.data(ARMS.assign(n=ARMS["n"] * 10**7), "t", "d", ["arm"], weights="n")
    )
    town = cox.efficient_gaussian(cox.data(ARMS.assign(n=ARMS["n"] * 10**3), "t", "d", ["arm"], weights="n"))
    np.testing.assert_allclose([census.mean, 100 * census.sd], [town.mean, town.sd], rtol=1e-5)


TENTHS = np.ceil(10 * np.minimum(WAITS * np.exp(-Z / 2), 3))


@pytest.mark.parametrize(
    "times",
    [
        TENTHS / 10 * (1 + 1e-9 * COIN),
        np.where(COIN < 0.5, TENTHS / 10, (TENTHS / 10).astype("float32")),
        (70 * COIN + TENTHS / 10).astype("float32") - (70 * COIN).astype("float32"),
    ],
    ids=["within R's tolerance", "some through float32", "age at exit less age at entry"],
)
def test_times_that_differ_by_rounding_error_are_tied(times):
    clean, nearly = (
        cox.data({"t": t, "d": COIN < 0.8, "z": Z}, "t", "d", ["z"]) for t in (TENTHS / 10, times)
    )
    assert len(np.unique(nearly["time"])) == 30
    pd.testing.assert_frame_equal(*(cox.efficient_gaussian(data).to_dataframe() for data in (nearly, clean)))


def test_an_entry_is_tied_to_an_event_that_it_rounds_to():
    frame = pd.DataFrame({"from": (COIN < 0.5) * 0.3, "t": 0.3 + TENTHS / 10, "d": 1, "z": Z})
    frame.loc[frame["from"] == 0, "t"] -= 0.1
    exact = frame.round({"t": 1})
    frame["from"] *= 1 - 1e-9
    gaussians = [cox.efficient_gaussian(cox.data(x, "t", "d", ["z"], entry="from")) for x in (frame, exact)]
    pd.testing.assert_frame_equal(*(gaussian.to_dataframe() for gaussian in gaussians))


def test_times_that_truly_differ_stay_apart():
    for times in (WAITS, WAITS**8, WAITS * 1e-12, 100 * TENTHS + 0.001 * (COIN < 0.1)):
        np.testing.assert_array_equal(cox.data({"t": times, "d": COIN < 2}, "t", "d")["time"], times)


@pytest.mark.parametrize(
    ("times", "at"),
    [
        (np.minimum(WAITS, 1.5), [0.5, 1.49, 1.4999, 1.5]),
        (np.minimum(WAITS, 4), [3, 3.99, 4]),
        (np.minimum(np.ceil(10 * WAITS) / 10, 1.5), [0.5, 1.4, 1.5]),
        (np.where((WAITS > 0.7) & (COIN < 0.3), 0.7, WAITS), [0.69, 0.7, 1.5]),
        (np.where(COIN < 0.2, 0, WAITS), [0.001, 0.1, 1]),
    ],
    ids=["capped", "few capped", "capped and rounded", "in the middle", "at time 0"],
)
@pytest.mark.long
def test_survival_follows_a_jump(times, at):
    idata = fit(cox.model(cox.data({"t": times, "d": COIN < 2, "z": Z}, "t", "d", ["z"])))
    assert_survival(idata, at, [np.mean(times > time) for time in at])


@pytest.mark.long
def test_a_jump_in_each_stratum_leaves_theta_and_the_hazard_right(tmp_path):
    frame = {"t": np.minimum(WAITS * np.exp(-Z), 1.5), "d": COIN < 2, "z": Z, "site": COIN < 0.5}
    model = cox.model(cox.data(frame, "t", "d", ["z"], strata="site"))
    point = jittered(model)
    np.testing.assert_allclose(
        density(model)(point), density(model, fused=False)(point), rtol=1e-6, atol=1e-5
    )
    save(fit(model), tmp_path / "fit.nc")
    idata, rows = load(tmp_path / "fit.nc"), {"z": [0, 0], "site": [False, True]}
    theta = idata["posterior"]["theta"]
    assert within(theta.mean(), 1, errors=3, error=theta.std())
    DenseCox(idata).assert_balanced()
    assert (cox.predict(idata, rows, 1.5)["upper"] < 0.001).all()
    hazard = cox.predict(idata, rows, [0.2, 1, 1.5], kind="hazard")
    assert ((hazard["band_lower"] < 1) & (hazard["band_upper"] > 1) & (hazard["band_upper"] < 3)).all()


def test_arviz_finds_the_event_flags():
    trial = dataset("gbsg")
    model = cox.model(cox.data(trial, "rfstime", "status", ["hormon"]))
    few = fit(model).sel(chain=[0], draw=slice(0, 9))
    options = {"progressbar": False, "random_seed": 1, "compile_kwargs": {"mode": INTERPRETED}}
    pm.sample_posterior_predictive(few, model=model, extend_inferencedata=True, **options)
    plot = az.plot_ppc_censored(few, extrapolation_factor=None, num_samples=5)
    drawn = plot.viz["observed_km"]["time"].item().get_ydata()
    plt.close("all")
    kaplan_meier = cox.check_survival(few, replications=5)["kaplan_meier"]
    assert np.nanmin(drawn) == pytest.approx(kaplan_meier.min().item())
