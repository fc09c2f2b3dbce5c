"""Predictions, summaries, checks and saved fits."""

import subprocess
import sys
import tracemalloc

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import DenseCox, draws, overlap
from scipy import stats
from support import assert_interval, assert_standard_normal, assert_summarises, fit, within

from bvmzoo.experiments import load, plot_forest, plot_survival, save
from bvmzoo.models import cox, dataset

TRIAL = dataset("gbsg").assign(stage=lambda df: df["grade"].map({1: "low", 2: "mid", 3: "high"}))
FORMULA = "hormon * log(nodes) + stage + bs(age, df=3) + scale(size)"


@pytest.fixture(scope="module")
def idata():
    data = cox.data(TRIAL, "rfstime", "status", formula=FORMULA, strata="meno")
    return fit(cox.model(data), log_likelihood=True)


def test_new_rows_use_the_training_encoding_alone_or_together(idata):
    together = cox.predict(idata, TRIAL[:40], [365, 1000])
    xr.testing.assert_allclose(cox.predict(idata, TRIAL[7:8], 365), together.isel(row=[7], time=[0]))
    np.testing.assert_allclose(
        cox.predict(idata, TRIAL.iloc[7].to_dict(), 365)["mean"], together["mean"][7, 0]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stage": "odd"}, "not seen 'odd'"),
        ({"meno": 7}, "not seen 'meno=7'"),
        ({"nodes": np.nan}, "'nodes' is missing"),
        ({"nodes": 0}, "log.*not finite"),
    ],
)
def test_bad_new_rows_are_refused(idata, change, message):
    with pytest.raises(ValueError, match=message):
        cox.predict(idata, TRIAL[:2].assign(**change))


def test_times_past_the_follow_up_are_refused(idata):
    with pytest.raises(ValueError, match="range of the data, 0 to 2659"):
        cox.predict(idata, times=3000)


def test_curves_and_summaries_agree_with_each_other(idata):
    row, times = TRIAL[1:2], np.linspace(0, 1800, 1801)
    survival, hazard, cumulative = (
        cox.predict(idata, row, times, kind=kind).squeeze()
        for kind in ("survival", "hazard", "cumulative_hazard")
    )
    np.testing.assert_allclose(survival["lower"], np.exp(-cumulative["upper"]))
    assert np.trapezoid(hazard["mean"], times) == pytest.approx(cumulative["mean"][-1].item(), rel=2e-3)
    assert cox.restricted_mean(idata, row, 1800)["mean"].item() == pytest.approx(
        np.trapezoid(survival["mean"], times), rel=1e-5
    )
    median = cox.median_survival(idata, row)
    assert cox.predict(idata, row, median["upper"].item())["upper"].item() == pytest.approx(0.5, abs=1e-3)
    assert np.isinf(
        cox.median_survival(idata, TRIAL[:1].assign(stage="low", nodes=1, hormon=1))["upper"].item()
    )


def areas(edges, rates, horizon):
    """∫ survival up to the horizon for each draw of the rates (draw, cell), by Gauss's rule on each cell."""
    nodes, weights = np.polynomial.legendre.leggauss(3)
    (lengths,) = overlap(edges, 0, horizon)
    times = edges[:-1, None] + lengths[:, None] * (nodes + 1) / 2
    return np.exp(-rates @ overlap(edges, 0, times).T) @ np.outer(lengths, weights / 2).ravel()


@pytest.mark.parametrize("row", [1, 2])
def test_median_and_restricted_mean_are_those_of_the_draws(idata, row):
    dense, person = DenseCox(idata), TRIAL[row : row + 1]
    rates = dense.row_rates(draws(idata), row)
    cumulative = rates @ overlap(dense.edges, 0, dense.edges).T
    medians = np.array([np.interp(np.log(2), own, dense.edges, right=np.inf) for own in cumulative])
    median = cox.median_survival(idata, person, ci_prob=0.8).squeeze()
    assert_interval(median["lower"], median["upper"], medians, 0.8)
    assert_interval(median["median"], median["median"], medians, 0)
    mean, expected = (
        cox.restricted_mean(idata, person, 1800, ci_prob=0.8).squeeze(),
        areas(dense.edges, rates, 1800),
    )
    assert mean["mean"].item() == pytest.approx(expected.mean())
    assert_interval(mean["lower"], mean["upper"], expected, 0.8)


def test_the_log_likelihood_of_each_row_is_the_dense_one(idata):
    np.testing.assert_allclose(
        np.concatenate(idata["log_likelihood"]["time"].values),
        DenseCox(idata).log_likelihoods(draws(idata)),
        atol=1e-9,
    )


def test_a_weighted_contrast_has_the_bands_of_its_draws(idata):
    dense, values, people = DenseCox(idata), draws(idata), TRIAL[:4].assign(share=[0.1, 0.2, 0.3, 0.4])
    times, curves, gains = dense.edges[1:], 0, 0
    labels = idata["posterior"]["covariate"].values.tolist()
    main, interaction = (values["theta"][:, [labels.index(x)]] for x in ("hormon", "hormon:log(nodes)"))
    for row, person in enumerate(people.itertuples()):
        effect = main + interaction * np.log(person.nodes)
        for arm, sign in [(0, -1), (1, 1)]:
            rates = dense.row_rates(values, row) * np.exp((arm - person.hormon) * effect)
            curves += sign * person.share * np.exp(-rates @ overlap(dense.edges, 0, times).T)
            gains += sign * person.share * areas(dense.edges, rates, 1800)
    found = cox.contrast(idata, people, "hormon", (0, 1), times, horizon=1800, weights="share", ci_prob=0.8)
    assert_summarises(found, curves, 0.8)
    assert found["rmst"].item() == pytest.approx(gains.mean())
    assert_interval(found["rmst_lower"], found["rmst_upper"], gains, 0.8)


def test_a_contrast_is_the_average_of_its_rows(idata):
    people, times = TRIAL[:150], [500, 1800]
    found = cox.contrast(idata, people, "hormon", (0, 1), times)
    arms = [people.assign(hormon=value) for value in (0, 1)]
    without, treated = (cox.predict(idata, arm, times)["mean"].mean("row") for arm in arms)
    np.testing.assert_allclose(found["mean"], treated - without, atol=2e-4)
    without, treated = (cox.restricted_mean(idata, arm, 1800)["mean"].mean() for arm in arms)
    assert found["rmst"].item() == pytest.approx((treated - without).item(), abs=2e-4 * 1800)
    assert found["rmst_lower"] < found["rmst"] < found["rmst_upper"]


def test_hazard_ratios_stand_beside_the_partial_likelihood_ones(idata):
    ratios, values = cox.hazard_ratios(idata, ci_prob=0.8), np.exp(draws(idata)["theta"])
    assert_interval(ratios["lower"], ratios["upper"], values, 0.8)
    np.testing.assert_allclose(ratios["hazard_ratio"], np.median(values, axis=0), rtol=1e-4)
    gaussian = cox.efficient_gaussian(cox.data(TRIAL, "rfstime", "status", formula=FORMULA, strata="meno"))
    for name, share in {"partial": 0.5, "partial_lower": 0.1, "partial_upper": 0.9}.items():
        np.testing.assert_allclose(np.log(ratios[name]), stats.norm.ppf(share, gaussian.mean, gaussian.sd))


def test_loo_prefers_the_formula_with_the_real_effect(idata):
    poor = fit(cox.model(cox.data(TRIAL, "rfstime", "status", ["age"], strata="meno")), log_likelihood=True)
    assert az.compare({"poor": poor, "rich": idata}).index[0] == "rich"


def test_many_predictions_take_bounded_memory(idata):
    tracemalloc.start()
    result = cox.predict(idata, TRIAL[:30], np.linspace(0, 2000, 500))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result["mean"].shape == (30, 500)
    assert peak < 30 * 500 * 4000 * 8 / 3


def two_arms(seed, crossing):
    rng = np.random.default_rng(seed)
    arm, other = rng.integers(2, size=600), rng.normal(size=600)
    time = (rng.exponential(size=600) * np.exp(-other / 2 - arm / 2)) ** np.where(arm & crossing, 0.5, 1)
    end = rng.uniform(0, 3, 600)
    return cox.data(
        {"t": np.minimum(time, end), "d": time < end, "arm": arm, "other": other}, "t", "d", ["arm", "other"]
    )


def test_proportional_hazards_check_finds_a_violation_and_keeps_its_level():
    assert cox.check_proportional_hazards(two_arms(0, True))["violated"].values.tolist() == [True, False]
    checks = [cox.check_proportional_hazards(two_arms(seed, False)) for seed in range(200)]
    assert_standard_normal([check["trend"] / check["trend_sd"] for check in checks])
    assert stats.kstest([check["global_p_value"].item() for check in checks], "uniform").pvalue > 0.01


def test_proportional_hazards_check_shares_its_level_by_holms_method():
    data = two_arms(1, False)
    p_values = cox.check_proportional_hazards(data)["p_value"].values
    # Of two p-values, the smaller meets half of the level. Only then does the larger meet all of it.
    needed = np.maximum(p_values, 2 * p_values.min())
    for level in np.outer(needed, [0.99, 1.01]).ravel():
        np.testing.assert_array_equal(
            cox.check_proportional_hazards(data, level=level)["violated"], needed < level
        )


def test_predictive_check_draws_kaplan_meier_and_notices_crossing_curves():
    data = two_arms(0, False)
    fits = [fit(cox.model(x)) for x in (data, two_arms(0, True))]
    good, bad = (cox.check_survival(x, "arm") for x in fits)
    assert good["p_value"].min() > 0.05
    assert bad["p_value"].min() < 0.01
    own = data.isel(row=data["covariates"].values[:, 0] == 1)
    curve = stats.ecdf(stats.CensoredData.right_censored(own["time"].values, own["event"].values == 0)).sf
    np.testing.assert_allclose(
        good["kaplan_meier"].sel(group="arm=1"), curve.evaluate(good["time"].values), atol=1e-12
    )
    # Kaplan–Meier is all but unbiased, so the 400 replicated curves centre on the arm's fitted survival.
    replicated = good.sel(group="arm=1").isel(time=[10, 30, 60])
    rows = dict(zip(["arm", "other"], own["covariates"].values.T, strict=True))
    fitted = cox.predict(fits[0], rows, replicated["time"].values)["mean"].mean("row")
    error = (replicated["upper"] - replicated["lower"]) / (2 * 1.96 * np.sqrt(400))
    assert within(replicated["mean"], fitted.values, errors=4, error=error)


def test_kaplan_meier_allows_for_delayed_entry():
    heart = dataset("heart")
    check = cox.check_survival(fit(cox.model(cox.data(heart, "stop", "event", ["age"], entry="start"))))
    people = heart.groupby("id").last()
    curve = stats.ecdf(stats.CensoredData.right_censored(people["stop"], people["event"] == 0)).sf
    np.testing.assert_allclose(check["kaplan_meier"][0], curve.evaluate(check["time"].values), atol=1e-12)


def test_odd_names_are_kept_and_drawn_as_text():
    names = ["dose-mg", "blood pressure", "Âge", "lambda", "theta", "chain", r"$\cost$"]
    df = pd.DataFrame(np.random.default_rng(0).integers(2, size=(686, 7)), columns=names).assign(
        t=TRIAL["rfstime"], d=TRIAL["status"]
    )
    idata = fit(cox.model(cox.data(df, "t", "d", names)))
    forest, curves = (
        plot_forest(cox.hazard_ratios(idata)),
        plot_survival(cox.check_survival(idata, names[-1], replications=20)),
    )
    for figure in (forest, curves):
        figure.canvas.draw()
    assert [text.get_text() for text in forest.axes[0].get_yticklabels()] == names
    plt.close("all")


def test_a_saved_fit_predicts_the_same_in_a_new_process(idata, tmp_path):
    save(idata, tmp_path / "fit.nc")
    TRIAL[:3].to_csv(tmp_path / "rows.csv", index=False)
    script = (
        "import pandas as pd; from bvmzoo.experiments import load; from bvmzoo.models import cox;"
        "cox.predict(load('fit.nc'), pd.read_csv('rows.csv')).to_netcdf('out.nc', engine='h5netcdf')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    xr.testing.assert_allclose(xr.load_dataset(tmp_path / "out.nc"), cox.predict(idata, TRIAL[:3]), rtol=1e-9)


def test_a_failed_save_leaves_the_earlier_file_whole(idata, tmp_path):
    save(idata, tmp_path / "fit.nc")
    before, broken = (tmp_path / "fit.nc").read_bytes(), idata.copy()
    broken.attrs["unwritable"] = {}
    with pytest.raises(TypeError):
        save(broken, tmp_path / "fit.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_newer_format_is_refused(idata, tmp_path):
    newer = idata.copy(deep=True)
    newer["constant_data"]["format_version"][:] = 99
    save(newer, tmp_path / "fit.nc")
    with pytest.raises(ValueError, match="format 99"):
        load(tmp_path / "fit.nc")
