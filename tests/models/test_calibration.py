"""Calibrated posteriors of the regressions and of Cox's model: θ, its prior, predictions, and LOO by cluster."""

from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from oracles import draws
from robust_cases import COX, REGRESSIONS, reference_data
from scipy import stats
from support import (
    INTERPRETED,
    assert_covers,
    assert_matches,
    assert_moments,
    density,
    fit,
    fit_plan,
    jittered,
    reference,
    within,
)

from bvmzoo.experiments import compare, load, save
from bvmzoo.models import Fit, cox, dataset, is_calibrated, partially_linear, white_noise
from bvmzoo.priors import Mixture, RLProcess

pytestmark = pytest.mark.long

# A few patients decide these two coefficients. docs/results.md shows by resampling that they need their width.
WIDER_THAN_R = {"cluster_recurrent": "number", "robust_plain": "nodes"}


@cache
def fitted(name):
    data = reference_data(name)
    module = cox if name in COX else partially_linear
    model = module.model(data, robust=True if name == "robust_plain" else None)
    return module, data, fit(model, log_likelihood="cluster_index" in data)


@pytest.mark.parametrize("name", [*COX, *REGRESSIONS])
def test_the_posterior_agrees_with_r(name):
    (module, data, idata), known = fitted(name), reference("robust")[name]
    gaussian = module.efficient_gaussian(data)
    assert is_calibrated(idata) == (name != "split_rows")
    assert not idata["sample_stats"]["diverging"].any()
    for label, coef in known["coef"].items():
        theta, se = idata["posterior"]["theta"].sel(covariate=label), known["se"][label]
        assert abs(theta.mean() - coef) < (0.25 if name in COX else 0.5) * se
        if WIDER_THAN_R.get(name) == label:
            assert_moments(theta, theta.mean(), gaussian.robust_sd.sel(covariate=label))
        else:
            assert 0.9 < theta.std() / se < 1.25


@pytest.mark.parametrize("name", REGRESSIONS)
def test_nuts_and_the_exact_posterior_are_calibrated_alike(name):
    _, data, idata = fitted(name)
    exact = partially_linear.exact_posterior(data)
    assert_matches(idata, exact)
    np.testing.assert_allclose(exact.sd, partially_linear.efficient_gaussian(data).robust_sd, rtol=0.01)


def test_an_informative_prior_is_weighed_against_the_robust_variance():
    _, data, _ = fitted("clustered_regression")
    gaussian = partially_linear.efficient_gaussian(data)
    sd = gaussian.robust_sd.item()
    idata = fit(partially_linear.model(data, theta_prior=pm.Normal.dist(0, sd)))
    assert_moments(idata["posterior"]["theta"][..., 0], gaussian.mean.item() / 2, sd / np.sqrt(2))


def test_a_fixed_scale_stays_the_papers_model():
    _, data, _ = fitted("cluster_pairs")
    with pytest.warns(UserWarning, match="robust=True"):
        default = cox.model(data, RLProcess(2))
    unclustered = cox.model(data.drop_vars(["cluster_index", "cluster"]), RLProcess(2))
    point = jittered(default)
    np.testing.assert_array_equal(density(default)(point), density(unclustered)(point))


def test_an_oversmoothing_prior_is_still_far_when_calibrated():
    truth = partially_linear.truth(beta=0.6, unequal_variances=1)
    data = partially_linear.simulate(truth, 4000, seed=0)
    gaussian = partially_linear.efficient_gaussian(data)
    result = compare(partially_linear.exact_posterior(data, RLProcess(4, scale=0.1), robust=True), gaussian)
    assert result["verdict"].item() == "far"
    assert result["sd_ratio"].item() == pytest.approx(1, abs=0.01)
    assert compare(partially_linear.exact_posterior(data), gaussian)["verdict"].item() == "close"


def test_a_sampling_weight_multiplies_its_rows_log_density():
    house = dataset("whiteside")
    df = pd.concat([house.assign(w=1), house.assign(w=1 + house.index % 4)])
    data = partially_linear.data(df, "Gas", ["Insul"], smooth="Temp", sampling_weights="w")
    model = partially_linear.model(data, robust=False)
    point = jittered(model)
    np.testing.assert_allclose(
        density(model)(point), density(model, fused=False)(point), rtol=1e-8, atol=1e-8
    )
    np.testing.assert_allclose(model["weight"].get_value(), df["w"] * df["w"].sum() / (df["w"] ** 2).sum())
    rows = model.compile_fn(model.logp(model["y"], sum=False)[0], inputs=model.value_vars, mode=INTERPRETED)
    light, heavy = np.split(rows(point), 2)
    np.testing.assert_allclose(heavy / light, 1 + house.index % 4)


def relative_error(gaussian):
    """The standard error of the log of a robust sd."""
    return 1 / np.sqrt(2 * gaussian.robust_freedom.min())


def test_each_arms_prediction_has_that_arms_noise():
    rng = np.random.default_rng(0)
    x, treated = rng.random(8000), rng.random(8000) < 0.5
    y = rng.normal(size=8000) * np.where(treated, 4, 1)
    data = partially_linear.data({"y": y, "z": treated, "x": x}, "y", ["z"], smooth="x")
    view = Fit(fit_plan(partially_linear.plan(data)))
    average = (view.level() + view.function()(x[:2000])).mean(axis=0)
    for arm, noise in [(0, 1), (1, 4)]:
        mean = average + view.draws("theta")[:, 0] * (arm - treated.mean())
        # The errors are those of the sandwich and of 4,000 draws. The small arm's is a difference, so it is larger.
        assert within(mean.std() * np.sqrt(np.sum(treated == arm)), noise, errors=4, error=0.05 * noise**0.5)


def test_copies_of_a_row_in_one_cluster_add_nothing_to_a_survival_curve():
    trial = dataset("gbsg").assign(id=lambda df: df.index)
    copies = trial.loc[trial.index.repeat(4)]
    arguments = "rfstime", "status", ["hormon", "age"]
    widths = []
    for data in (cox.data(trial, *arguments), cox.data(copies, *arguments, cluster="id")):
        curve = cox.predict(fit(cox.model(data, robust=True)), trial[:2], [500, 1000, 1500])
        widths.append(curve["upper"] - curve["lower"])
    # Each width has a Monte Carlo error of 2%, and the two variances are shrunk differently by about 1/√(2 × 299).
    np.testing.assert_allclose(widths[1], widths[0], rtol=4 * np.sqrt(2 * 0.02**2 + 1 / 598))


@pytest.mark.parametrize("module", [partially_linear, cox])
def test_predictions_cover_in_clustered_data(module):
    truth, hits = module.truth(cluster_size=10), []
    for seed in range(100):
        data = module.simulate(truth, 600, seed=seed)
        view = fit_plan(module.plan(data), seed=seed, chains=1, draws=200)
        if module is cox:
            curve = cox.predict(view, {"z1": 0.5}, 0.3, kind="cumulative_hazard", ci_prob=0.8)
            expected = np.exp(0.5 * truth.theta) * np.interp(0.3, *truth.cumulative)
        else:
            view["constant_data/covariates"] = data["covariates"]
            curve = partially_linear.predict(view, 0.5, at={"z1": 1.0}, ci_prob=0.8)
            expected = truth.theta + truth.function(0.5)
        hits.append(curve["lower"].item() < expected.item() < curve["upper"].item())
    assert_covers(hits, 0.8)


def test_each_component_of_a_mixture_is_widened():
    _, data, single = fitted("clustered_regression")
    prior = Mixture([RLProcess(1, scale="learn"), RLProcess(1.5, scale="learn", n_terms=8)])
    idata = fit(partially_linear.model(data, prior))
    guns = dataset("guns")
    by_state = guns.groupby("state")["log_violent"].mean()
    for each in (single, idata):
        view = Fit(each)
        average = (view.level() + view.function()(guns["year"].to_numpy()[:23])).mean(axis=0)
        component = draws(each).get("component", np.zeros(len(average)))
        for own in np.unique(component):
            # The mean of all rows is that of 51 states. The law explains some of their spread.
            ratio = average[component == own].std() / stats.sem(by_state)
            assert within(np.log(ratio), 0, errors=2, error=1 / np.sqrt(2 * 50))
    assert len(np.unique(component)) == 2


def test_white_noise_widens_theta_and_its_bands_alike():
    data = white_noise.simulate(white_noise.truth(wrong_error_bars=2), 1000, seed=0)
    calibrated, plain = (fit(white_noise.model(data, robust=robust)) for robust in (None, False))
    assert_matches(calibrated, white_noise.exact_posterior(data))
    gaussian = white_noise.efficient_gaussian(data)
    wide, narrow = (white_noise.predict(idata, [0.2, 0.6]) for idata in (calibrated, plain))
    ratio = (wide["upper"] - wide["lower"]) / (narrow["upper"] - narrow["lower"])
    np.testing.assert_allclose(ratio, float(gaussian.robust_sd / gaussian.sd), rtol=4 * np.sqrt(2) * 0.025)
    assert within(
        np.log(gaussian.robust_sd / gaussian.sd), np.log(2), errors=4, error=relative_error(gaussian)
    )


def test_loo_leaves_out_a_whole_cluster():
    _, data, idata = fitted("cluster_pairs")
    patients = dataset("diabetic")["id"]
    by_cluster = idata["log_likelihood"]["time"]
    assert az.loo(idata).n_data_points == patients.nunique()
    assert by_cluster["cluster"].values.tolist() == sorted(patients.unique())
    few = idata.isel(draw=slice(5))
    del few["log_likelihood"]
    rows = pm.compute_log_likelihood(few, model=cox.model(data), progressbar=False)["log_likelihood"]["time"]
    expected = rows.groupby(xr.DataArray(patients.to_numpy(), dims="row", name="id")).sum()
    np.testing.assert_allclose(by_cluster[:, :5], expected.transpose("chain", "draw", "id"))


@pytest.mark.parametrize("name", ["cluster_recurrent", "sampling_weights"])
def test_a_saved_fit_keeps_its_calibration(name, tmp_path):
    _, data, idata = fitted(name)
    save(idata, tmp_path / "fit.nc")
    loaded = load(tmp_path / "fit.nc")
    xr.testing.assert_identical(cox.predict(loaded), cox.predict(idata))
    robust = cox.efficient_gaussian(data).robust
    np.testing.assert_allclose(
        cox.hazard_ratios(loaded)["partial_upper"], np.exp(robust.quantile(0.975)), 1e-6
    )
    assert compare(loaded, cox.efficient_gaussian(data)).attrs["reference"] == "robust"


def test_the_test_of_proportional_hazards_keeps_its_level_in_clusters():
    truth = cox.truth(cluster_size=10)
    tests = [cox.check_proportional_hazards(cox.simulate(truth, 1000, seed=seed)) for seed in range(300)]
    assert_covers([test["p_value"].item() > 0.2 for test in tests], 0.8)


def test_labels_of_any_type_and_rows_in_any_order_give_the_same_clusters():
    eyes = dataset("diabetic")
    forms = [
        eyes,
        eyes.assign(id="p" + eyes["id"].astype(str)).sample(frac=1, random_state=0),
        eyes.assign(id=pd.to_datetime(eyes["id"], unit="D")),
        eyes.assign(id=eyes["id"].astype("category")),
        eyes.assign(id=eyes["id"].astype("Int32")),
    ]
    found = [cox.efficient_gaussian(cox.data(df, "time", "status", ["trt"], cluster="id")) for df in forms]
    np.testing.assert_allclose([gaussian.robust_sd for gaussian in found], found[0].robust_sd.item())


@pytest.mark.parametrize("module", [cox, partially_linear])
def test_bad_clusters_and_weights_are_refused_by_name(module):
    eyes = dataset("diabetic").assign(w=1.0)
    arguments = {"time": "time", "event": "status"} if module is cox else {"y": "time", "smooth": "age"}

    def read(df, **options):
        return module.data(df, covariates=["trt"], **arguments, **options)

    holed = eyes.assign(id=eyes["id"].mask(eyes.index == 3), w=1.0 * (eyes.index != 5))
    for frame, options, message in [
        (eyes, {"cluster": "idd"}, "Did you mean 'id'"),
        (holed, {"cluster": "id"}, "'id' is missing or infinite in rows 3"),
        (eyes.assign(id=1), {"cluster": "id"}, "only one cluster"),
        (eyes.assign(w=eyes.index - 1.0), {"sampling_weights": "w"}, "'w' is negative in rows 0"),
        (eyes.assign(w=0), {"sampling_weights": "w"}, "no weight above 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(frame, **options)
    with pytest.warns(UserWarning, match="Dropped 1 of"):
        kept = read(holed, cluster="id", sampling_weights="w", missing="drop")
    assert set(eyes.index) - set(kept["row"].values) == {3, 5}
    with pytest.warns(UserWarning, match="only 2 clusters"):
        read(eyes, cluster="eye")
    with pytest.raises(ValueError, match="robust must be True, False or None"):
        module.model(read(eyes), robust="HC3")


def test_cox_takes_one_kind_of_weight_and_reads_fractions_as_sampling_weights():
    frame, arguments = dataset("rotterdam"), ("dtime", "death", ["hormon"])
    with pytest.raises(ValueError, match="not both"):
        cox.data(frame, *arguments, weights="iptw", sampling_weights="iptw")
    by_weights = cox.plan(cox.data(frame, *arguments, weights="iptw"))
    np.testing.assert_array_equal(
        by_weights.containers()["packed"], cox.plan(reference_data("sampling_weights")).containers()["packed"]
    )
