"""Models of the user's own: their densities, whitening, predictions, studies and refusals."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from oracles import description, draws, expansion, prior_index
from scipy import special, stats
from support import (
    INTERPRETED,
    assert_covers,
    assert_mean,
    assert_standard_normal,
    assert_summarises,
    density,
    fit,
    jittered,
)

from bvmzoo.experiments import compare, coverage, load, save
from bvmzoo.models import (
    AdditiveModel,
    BinomialFamily,
    Block,
    Columns,
    GaussianFamily,
    GroupEffect,
    Level,
    Linear,
    Normal,
    PoissonFamily,
    RowFamily,
    Smooth,
    Stored,
    cox,
    dataset,
    partially_linear,
)
from bvmzoo.priors import Mixture, Process, RLProcess

TERMS = [Linear("z"), Smooth("a"), Smooth("b"), GroupEffect("site")]
REGRESSION = AdditiveModel("y", TERMS)
HERE = {"workers": 1, "progressbar": False}


class ExponentialFamily(RowFamily):
    @staticmethod
    def distribution(eta):
        return pm.Exponential.dist(scale=pm.math.exp(eta))

    @staticmethod
    def mean(eta):
        return np.exp(eta)


LAWS = {
    GaussianFamily: lambda eta, noise: stats.norm(eta, noise),
    BinomialFamily: lambda eta, noise: stats.bernoulli(special.expit(eta)),
    PoissonFamily: lambda eta, noise: stats.poisson(np.exp(eta)),
    ExponentialFamily: lambda eta, noise: stats.expon(scale=np.exp(eta)),
}


@dataclass(frozen=True)
class Polynomials(Process):
    scale: float | str = "learn"
    n_terms: int | None = 6

    def sd(self, size):
        return 0.5 ** np.arange(size)

    def design(self, t, size):
        return np.polynomial.legendre.legvander(2 * np.asarray(t) - 1, size - 1)


@dataclass(frozen=True)
class Ridge:
    """Many weak predictors, whose coefficients share an unknown sd."""

    columns: tuple[str, ...]

    def encode(self, frame, fit):
        return xr.Dataset({"weak": (("row", "predictor"), frame[list(self.columns)].to_numpy(float))})

    def block(self, data, predictor):
        design = Columns(Stored("weak", data["weak"].values, ("row", "predictor")), np.zeros(3))
        scale = Normal(np.log(predictor.sd), 1.0)
        coords = {"predictor": np.array(self.columns)}
        return Block(name="slopes", coords=coords, scale=scale, scale_name="slopes_sd", design=design)

    def evaluate(self, fit, rows):
        return rows["weak"].values @ fit.draws("slopes").T

    def simulate(self, n, beta, rng):
        values = rng.normal(size=(len(self.columns), n))
        return dict(zip(self.columns, values, strict=True)), rng.normal(0, 0.3, len(values)) @ values


def frame(family=GaussianFamily, n=400, groups=15, seed=0):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame(rng.normal(size=(n, 4)), columns=["z", "u", "v", "w"])
    df = df.assign(a=rng.random(n), b=rng.gamma(3, 10, n), site=rng.integers(groups, size=n))
    df = df.assign(sex=rng.choice(["f", "m"], n), rater=rng.choice(list("pqrst"), n))
    eta = 0.5 * df["z"] + np.sin(5 * df["a"]) + np.log(df["b"] / 30) + rng.normal(0, 0.5, groups)[df["site"]]
    return df.assign(y=LAWS[family](eta.to_numpy(), 0.5).rvs(random_state=rng))


def values_at(model, point):
    """The model's variables at a point of the sampler's space."""
    variables = model.free_RVs + model.deterministics
    function = model.compile_fn(
        model.replace_rvs_by_values(variables), inputs=model.value_vars, mode=INTERPRETED
    )
    return dict(zip([variable.name for variable in variables], function(point), strict=True))


def smooth_by_hand(source, values, column, x, process=RLProcess(1)):  # noqa: B008 - It is immutable.
    coef = values[f"s_{column}_coef"]
    return coef @ process.design(prior_index(source, x, f"s_{column}_coef"), coef.shape[-1]).T


def predictor_by_hand(source, values, df, fitted):
    """η as (draw, row), or as (row,) for one set of values."""
    linear = values["theta"] * (df["z"] - fitted["z"].mean()).to_numpy() + values["level"][..., None]
    smooths = sum(smooth_by_hand(source, values, column, df[column]) for column in "ab")
    return linear + smooths + values["group_effect"][..., df["site"]]


@pytest.mark.parametrize("family", LAWS)
def test_each_familys_likelihood_is_that_of_scipy(family):
    df, regression = frame(family), AdditiveModel("y", TERMS, family=family)
    model = regression.model(regression.data(df), robust=False)
    point = jittered(model)
    values = values_at(model, point)
    law = LAWS[family](predictor_by_hand(model, values, df, df), values.get("noise"))
    expected = law.logpmf(df["y"]) if hasattr(law.dist, "pmf") else law.logpdf(df["y"])
    rows = model.compile_fn(model.logp(model["y"], sum=False)[0], inputs=model.value_vars, mode=INTERPRETED)
    np.testing.assert_allclose(rows(point), expected, rtol=1e-9)


VARIANTS = {
    "two smooths and groups": REGRESSION,
    "binomial": AdditiveModel("y", TERMS, family=BinomialFamily),
    "poisson": AdditiveModel("y", TERMS, family=PoissonFamily),
    "by": AdditiveModel("y", [Linear(formula="z + u:sex"), Smooth("a", by="sex"), Smooth("b", RLProcess(2))]),
    "crossed": AdditiveModel("y", [GroupEffect("site"), GroupEffect("rater", name="rater"), Linear("z")]),
    "no theta": AdditiveModel("y", [Smooth("a"), Level(sd=3)]),
    "own term and process": AdditiveModel(
        "y", [Linear("z"), Ridge(("u", "v", "w")), Smooth("a", Polynomials())]
    ),
    "own prior": AdditiveModel("y", [Linear("z", prior=pm.Exponential.dist(1)), GroupEffect("site")]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_given_the_scales_the_sampler_sees_a_standard_normal(name):
    regression = VARIANTS[name]
    model = regression.model(regression.data(frame(regression.family)))
    np.testing.assert_allclose(
        density(model)(jittered(model)), density(model, fused=False)(jittered(model)), rtol=1e-8, atol=1e-7
    )
    shapes = {key: value.shape for key, value in sorted(model.initial_point().items())}
    sizes = [int(np.prod(shape)) for shape in shapes.values()]
    is_coef = np.repeat(
        [not key.endswith(("scale_whitened__", "sd_whitened__", "noise_whitened__")) for key in shapes], sizes
    )
    logp_and_gradient = density(model)

    def gradient(flat):
        pieces = np.split(flat, np.cumsum(sizes)[:-1])
        point = {key: piece.reshape(shapes[key]) for key, piece in zip(shapes, pieces, strict=True)}
        return logp_and_gradient(point)[1:][is_coef]

    # Along any direction, the gradient of N(0, I) is minus the point. Only a user's prior is not matched exactly.
    tolerance = 0.15 if name == "own prior" else 0.01
    step = np.random.default_rng(0).normal(size=len(is_coef)) * is_coef
    np.testing.assert_allclose(gradient(0 * step), 0, atol=tolerance)
    np.testing.assert_allclose(
        (gradient(1e-3 * step) - gradient(-1e-3 * step)) / 2e-3, -step[is_coef], atol=5 * tolerance
    )


def test_under_a_mixture_each_function_may_have_its_own_size():
    mixture = Mixture([RLProcess(1, "learn", n_terms=2), RLProcess(2, "learn", n_terms=12)])
    regression = AdditiveModel("y", [Smooth("b", RLProcess(1.5, scale="learn")), Smooth("a", mixture)])
    df = frame()
    df = df.assign(y=30 * np.sin(9 * df["a"]) + np.sin(df["b"] / 3) + df["u"] / 5)
    model, seen = regression.model(regression.data(df)), set()
    # The first process cannot follow the large wave, which then hides the small one.
    sizes = [component["size"] for component in description(model)["terms"]["s_b_coef"]["components"]]
    assert sizes[0] < sizes[1]
    fused, by_rows = density(model), density(model, fused=False)
    for pick in (-6.0, 6.0):
        point = jittered(model) | {"pick_quantile__": np.array([pick, 0.0])}
        np.testing.assert_allclose(fused(point), by_rows(point), rtol=1e-8, atol=1e-5, equal_nan=False)
        seen.add(values_at(model, point)["component"].item())
    assert seen == {0, 1}


@cache
def fitted():
    df = frame()
    return df, fit(REGRESSION.model(REGRESSION.data(df), robust=False), log_likelihood=True)


@pytest.mark.parametrize("level", [0.5, 0.95])
@pytest.mark.long
def test_predictions_and_smooths_are_those_of_the_draws(level):
    df, idata = fitted()
    new = df.assign(z=df["z"] + 1, site=df["site"].to_numpy()[::-1]).iloc[10:40]
    summary = REGRESSION.predict(idata, new, ci_prob=level)
    assert summary["row"].values.tolist() == list(range(10, 40))
    assert_summarises(summary, predictor_by_hand(idata, draws(idata), new, df), level)
    curve = REGRESSION.smooth(idata, "b", ci_prob=level)
    at_points, at_rows = (smooth_by_hand(idata, draws(idata), "b", x) for x in (curve["x"], df["b"]))
    assert_summarises(curve, at_points - at_rows.mean(axis=1, keepdims=True), level)


@pytest.mark.long
def test_a_fit_has_its_rows_likelihoods_and_survives_a_save(tmp_path):
    df, idata = fitted()
    law = stats.norm(predictor_by_hand(idata, draws(idata), df, df), draws(idata)["noise"][:, None])
    np.testing.assert_allclose(
        np.concatenate(idata["log_likelihood"]["y"].values), law.logpdf(df["y"]), atol=1e-9
    )
    save(idata, tmp_path / "fit.nc")
    xr.testing.assert_allclose(REGRESSION.predict(load(tmp_path / "fit.nc")), REGRESSION.predict(idata, df))
    assert compare(idata, REGRESSION.efficient_gaussian(REGRESSION.data(df)))["verdict"].item() == "close"


@pytest.mark.long
def test_a_covariate_of_four_groups_samples_without_divergences():
    df = frame(groups=4)
    idata = fit(REGRESSION.model(REGRESSION.data(df.assign(z=df["site"] ** 2)), robust=False))
    assert not idata["sample_stats"]["diverging"].any()


@pytest.mark.long
def test_a_study_covers_with_no_more_code():
    result = coverage(REGRESSION, 300, reps=100, ci_prob=0.5, draws=200, **HERE)
    assert not result["failed"].any()
    for name in ("coverage", "gaussian_coverage"):
        assert_covers(np.arange(100) < round(100 * result[name].item()), 0.5)


@pytest.mark.parametrize("family", [BinomialFamily, PoissonFamily])
def test_the_gaussians_of_other_families_are_calibrated(family):
    regression = AdditiveModel("y", [Linear("z"), Smooth("a"), GroupEffect("site")], family=family)
    truth, scores = regression.truth(), []
    for seed in range(100):
        data = regression.simulate(truth, 2000, seed)
        gaussians = [regression.efficient_gaussian(data, given) for given in (truth, None)]
        scores.append([((gaussian.mean - truth.theta) / gaussian.sd).item() for gaussian in gaussians])
    assert_standard_normal(scores)


def binary_groups(n_groups, size):
    rng = np.random.default_rng(0)
    z, effects = rng.normal(size=(n_groups, size)), rng.normal(0, 1.2, (n_groups, 1))
    y = rng.random(z.shape) < special.expit(z + effects)
    regression = AdditiveModel("y", [Linear("z"), GroupEffect("g")], family=BinomialFamily)
    data = regression.data({"y": y.ravel(), "z": z.ravel(), "g": np.repeat(range(n_groups), size)})
    return regression.efficient_gaussian(data), y, z


def test_the_gaussian_of_binary_groups_is_that_of_the_marginal_likelihood():
    gaussian, y, z = binary_groups(30, 60)
    nodes = np.linspace(-6, 6, 121)

    def log_likelihood(theta, level, log_sd):
        eta = (theta * z + level)[..., None] + np.exp(log_sd) * nodes
        rows = special.log_expit(np.where(y[..., None], eta, -eta))
        return special.logsumexp(rows.sum(axis=1) + stats.norm.logpdf(nodes), axis=1).sum()

    estimate = np.array([1.0, 0.0, 0.2])
    for _ in range(4):
        score, information = expansion(
            lambda points: np.array([log_likelihood(*x) for x in points]), estimate, np.full(3, 1e-3)
        )
        estimate += np.linalg.solve(information, score)
    sd = np.linalg.inv(information)[0, 0] ** 0.5
    # The joint mode lies 0.2 sd away.
    assert gaussian.mean.item() == pytest.approx(estimate[0], abs=0.05 * sd)
    assert gaussian.sd.item() == pytest.approx(sd, rel=0.03)


@pytest.mark.parametrize("n_pairs", [100, 2000])
def test_binary_pairs_get_no_gaussian_and_the_reason(n_pairs):
    with pytest.warns(UserWarning, match="too little information each"):
        gaussian, *_ = binary_groups(n_pairs, 2)
    assert np.isnan(gaussian.mean).all()


def test_logistic_regression_on_a_trial_matches_its_likelihood():
    trial = dataset("gbsg")
    regression = AdditiveModel("status", [Linear(formula="hormon + log(nodes)")], family=BinomialFamily)
    data = regression.data(trial)
    z = np.c_[trial["hormon"], np.log(trial["nodes"])]
    design, y = np.c_[z - z.mean(axis=0), np.ones(len(z))], trial["status"].to_numpy()

    def log_likelihood(points):
        return stats.bernoulli(special.expit(points @ design.T)).logpmf(y).sum(axis=1)

    estimate = np.zeros(3)
    for _ in range(5):
        score, information = expansion(log_likelihood, estimate, np.full(3, 1e-3))
        estimate += np.linalg.solve(information, score)
    gaussian = regression.efficient_gaussian(data)
    np.testing.assert_allclose(gaussian.mean, estimate[:2], rtol=1e-4)
    np.testing.assert_allclose(gaussian.covariance, np.linalg.inv(information)[:2, :2], rtol=0.01)

    # By parts, the log posterior's slope in θ has mean 0, and covariance −1 with θ.
    idata = fit(regression.model(data, robust=False), log_likelihood=True)
    theta, level = idata["posterior"]["theta"].values, idata["posterior"]["level"].values
    chance = special.expit(np.concatenate([theta, level[..., None]], axis=2) @ design.T)
    slope = (y - chance) @ design[:, :2] - theta @ np.cov(z.T, bias=True) / 100
    for j in range(2):
        assert_mean(slope[..., j], 0)
        assert_mean(slope[..., j] * (theta[..., j] - theta[..., j].mean()), -1)
    np.testing.assert_allclose(idata["log_likelihood"]["y"], stats.bernoulli(chance).logpmf(y), atol=1e-9)
    np.testing.assert_allclose(regression.predict(idata, trial[:5])["mean"], chance.mean(axis=(0, 1))[:5])


@pytest.mark.long
def test_a_users_process_serves_a_factory_and_its_saved_fit(tmp_path):
    data = cox.simulate(cox.truth(), 300, seed=1)
    idata = fit(cox.model(data, Polynomials()))
    save(idata, tmp_path / "fit.nc")
    values, times = draws(idata), np.array([0.2, 0.7])
    average = Polynomials().design((np.arange(64) + 0.5) / 64, 6).mean(axis=0)
    waves = Polynomials().design(prior_index(idata, times), 6) - average
    logs = values["level"][:, None] + values["coef"] @ waves.T
    hazard = cox.predict(load(tmp_path / "fit.nc"), times=times, kind="hazard")
    np.testing.assert_allclose(hazard["mean"][0], np.exp(logs).mean(axis=0))


def test_one_smooth_is_the_partially_linear_model():
    df, regression = frame(), AdditiveModel("y", [Linear(["z", "sex"]), Smooth("a")])
    ours = regression.efficient_gaussian(regression.data(df))
    theirs = partially_linear.efficient_gaussian(partially_linear.data(df, "y", ["z", "sex"], smooth="a"))
    pd.testing.assert_frame_equal(ours.to_dataframe(), theirs.to_dataframe())


def test_units_labels_and_the_order_of_rows_and_terms_change_nothing():
    df = frame()
    moved = df.assign(
        y=1e6 * df["y"] + 1e8, z=df["z"] / 1000, b=df["b"] - 2000, site="s" + df["site"].astype(str)
    )
    moved = moved.rename(columns={"a": "âge / years"}).sample(frac=1, random_state=0)
    other = AdditiveModel("y", [GroupEffect("site"), Smooth("âge / years"), Smooth("b"), Linear("z")])
    expected, found = (
        REGRESSION.plan(REGRESSION.data(df)).approximation,
        other.plan(other.data(moved)).approximation,
    )
    np.testing.assert_allclose(found.theta / 1e9, expected.theta, atol=1e-3 * expected.theta_sd.item())
    np.testing.assert_allclose(found.theta_sd / 1e9, expected.theta_sd, rtol=1e-3)


def test_rows_with_a_missing_cell_are_dropped_on_request():
    df = frame().astype({"site": float})
    df.loc[3, "site"], df.loc[7, "a"] = np.nan, np.inf
    with pytest.raises(ValueError, match="'a' is missing or infinite in rows 7"):
        REGRESSION.data(df)
    with pytest.warns(UserWarning, match="Dropped 2 of 400 rows"):
        data = REGRESSION.data(df, missing="drop")
    xr.testing.assert_equal(data, REGRESSION.data(df.drop([3, 7])).assign_coords(row=df.index.drop([3, 7])))


DF = frame()
MIXED = Mixture([RLProcess(1), RLProcess(2)])
MIXED_AND_BY = AdditiveModel("y", [Smooth("a", by="sex"), Smooth("b", MIXED)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: AdditiveModel("y", ["z"]), "'z' is no term"),
        (lambda: AdditiveModel("y", TERMS, family="poisson"), "family must be a class"),
        (lambda: AdditiveModel("y", [Linear("z"), Linear("u")]), "one Linear term"),
        (lambda: AdditiveModel("y", [Smooth("y")]), "is the outcome"),
        (lambda: AdditiveModel("y", [GroupEffect("site"), GroupEffect("rater")]), "both be called 'group'"),
        (lambda: REGRESSION.data(DF.rename(columns={"site": "Site"})), "Did you mean 'Site'"),
        (lambda: REGRESSION.data(DF.assign(site=1)), "only one group"),
        (lambda: REGRESSION.data(DF.assign(a=DF["a"] > 0.5)), "under 3 distinct values"),
        (lambda: REGRESSION.data(DF.assign(z=DF["b"] ** 2)), "is a function of 'b'"),
        (
            lambda: VARIANTS["by"].data(DF.assign(z=DF["sex"] == "f")),
            "'z' is a function of 'a' in each group",
        ),
        (
            lambda: VARIANTS["by"].data(DF.assign(sex=["x", *DF["sex"][1:]])),
            "'x' has under 3 distinct values",
        ),
        (lambda: REGRESSION.data(DF.assign(y=2)), "is constant"),
        (
            lambda: VARIANTS["binomial"].data(DF.assign(y=1 + (DF["y"] > 0))),
            "impossible under BinomialFamily",
        ),
        (lambda: VARIANTS["poisson"].data(DF.assign(y=DF["b"])), "impossible under PoissonFamily"),
        (lambda: REGRESSION.model(DF), r"AdditiveModel\.data"),
        (lambda: REGRESSION.model(REGRESSION.data(DF), MIXED), "Only one"),
        (lambda: MIXED_AND_BY.model(MIXED_AND_BY.data(DF)), "both a smooth with by= and a Mixture"),
        (lambda: VARIANTS["no theta"].efficient_gaussian(VARIANTS["no theta"].data(DF)), "no Linear term"),
        (lambda: REGRESSION.efficient_gaussian(REGRESSION.data(DF), REGRESSION.truth()), "simulated"),
        (lambda: REGRESSION.predict(fitted()[1], DF.assign(site=99)), "has not seen 99 in column 'site'"),
        (lambda: REGRESSION.predict(fitted()[1], DF.assign(a=2)), "outside the range"),
        (lambda: REGRESSION.smooth(fitted()[1], "z"), "no smooth of 'z'"),
    ],
)
def test_misuse_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
