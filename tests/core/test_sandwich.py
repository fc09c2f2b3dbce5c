"""The robust variance, against R, against refits that leave a unit out, and under repeated sampling."""

import numpy as np
import pandas as pd
import pytest
from robust_cases import COX, reference_data
from scipy import stats
from scipy.interpolate import BSpline
from support import assert_covers, reference

from bvmzoo.models import (
    AdditiveModel,
    Gaussian,
    Linear,
    PoissonFamily,
    cox,
    dataset,
    density,
    partially_linear,
    white_noise,
)


@pytest.mark.parametrize("name", [name for name in COX if name != "split_rows"])
def test_the_uncorrected_sandwich_is_that_of_r(name):
    data, known = reference_data(name), reference("robust")[name]
    found = cox.influence(data)
    units = data["cluster_index"].values if "cluster_index" in data else np.arange(data.sizes["row"])
    sandwich = [np.linalg.norm(np.bincount(units, pulls)) for pulls in found.pulls.T]
    np.testing.assert_allclose(sandwich, [*known["se"].values()], atol=1e-6)
    np.testing.assert_allclose(found.centre, [*known["coef"].values()], atol=1e-6)
    np.testing.assert_allclose(found.gaussian().sd, [*known["naive_se"].values()], atol=1e-6)


def regression_frame(n=120, seed=0):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"x": rng.random(n), "g": rng.integers(20, size=n), "w": np.exp(rng.normal(0, 0.5, n))})
    df = df.assign(a=rng.normal(size=n) + rng.normal(size=20)[df["g"]], b=rng.exponential(size=n))
    return df.assign(y=df["a"] + np.sin(5 * df["x"]) + df["b"] * rng.normal(size=n))


@pytest.mark.parametrize("options", [{}, {"cluster": "g"}, {"cluster": "g", "sampling_weights": "w"}])
def test_a_regressions_sandwich_is_the_jackknife_of_the_residuals_on_the_splines(options):
    df = regression_frame()
    found = partially_linear.influence(partially_linear.data(df, "y", ["a", "b"], smooth="x", **options))

    weight = df["w"].to_numpy() if "sampling_weights" in options else np.ones(len(df))
    knots = np.pad(np.quantile(df["x"], np.linspace(0, 1, round(2 * 120**0.4) - 2)), 3, "edge")
    splines = np.sqrt(weight)[:, None] * BSpline.design_matrix(df["x"], knots, 3).toarray()
    hat = splines @ np.linalg.pinv(splines)
    left = (np.eye(120) - hat) @ (np.sqrt(weight)[:, None] * df[["a", "b", "y"]].to_numpy())
    z, y = left[:, :2], left[:, 2]
    estimate = np.linalg.lstsq(z, y)[0]
    units = df["g"].to_numpy() if options else np.arange(120)
    changes = np.array(
        [estimate - np.linalg.lstsq(z[units != g], y[units != g])[0] for g in np.unique(units)]
    )
    effects, together = np.linalg.pinv(z), units[:, None] == units
    absorbed = np.vecdot(effects @ (hat * together), effects) / np.vecdot(effects, effects)
    if not options:
        absorbed = np.trace(hat) / 120
    shares = np.array([np.bincount(units, weight * own**2) for own in effects])
    freedom = shares.sum(axis=1) ** 2 / (shares**2).sum(axis=1)

    np.testing.assert_allclose(found.centre, estimate, rtol=1e-6)
    # A leverage under 0.002 is left uncorrected, which is all that the tolerance allows for.
    expected = np.sqrt((changes**2).sum(axis=0) / (1 - absorbed))
    np.testing.assert_allclose(
        found.gaussian().robust_sd, expected * stats.t.ppf(0.975, freedom) / 1.959964, 2e-3
    )


def test_frequency_weights_have_the_robust_variance_of_the_rows_written_out():
    trial = dataset("diabetic").assign(w=lambda df: 1 + df.index % 3)
    written = trial.loc[trial.index.repeat(trial["w"])]
    for options in ({}, {"cluster": "id"}):
        counted = cox.efficient_gaussian(
            cox.data(trial, "time", "status", ["trt", "age"], weights="w", **options)
        )
        plain = cox.efficient_gaussian(cox.data(written, "time", "status", ["trt", "age"], **options))
        np.testing.assert_allclose(counted.robust_covariance, plain.robust_covariance, rtol=1e-6)


@pytest.mark.parametrize("factor", [1e-6, 1e4])
def test_only_the_ratios_of_sampling_weights_matter(factor):
    df = regression_frame().assign(
        w=lambda df: np.ceil(3 * df["w"]), d=True, t=lambda df: np.ceil(5 * df["b"])
    )
    for module, arguments in [
        (cox, {"time": "t", "event": "d"}),
        (partially_linear, {"y": "y", "smooth": "x"}),
    ]:
        whole, scaled = (
            module.data(frame, covariates=["a"], sampling_weights="w", **arguments)
            for frame in (df, df.assign(w=factor * df["w"]))
        )
        gaussians = [module.efficient_gaussian(data).robust.to_dataframe() for data in (whole, scaled)]
        pd.testing.assert_frame_equal(*gaussians, rtol=1e-4)
        first, second = (module.plan(data).approximation for data in (whole, scaled))
        np.testing.assert_allclose([first.theta, first.theta_sd], [second.theta, second.theta_sd], rtol=1e-4)


def in_uneven_clusters(rng):
    """Ten clusters of uneven size. Both the treatment and half of the noise belong to the cluster."""
    g = np.repeat(np.arange(10), np.ceil(np.exp(rng.normal(2.5, 0.8, 10))).astype(int))
    z, x = rng.normal(size=10)[g] + 0.3 * rng.normal(size=len(g)), rng.random(len(g))
    y = z + np.sin(6 * x) + rng.normal(size=10)[g] + rng.normal(size=len(g))
    return partially_linear.data({"y": y, "z": z, "x": x, "g": g}, "y", ["z"], smooth="x", cluster="g")


def with_a_smooth_of_the_cluster(rng):
    """The splines take up almost half of the 60 clusters' freedom."""
    g = np.repeat(np.arange(60), 10)
    z, x = rng.normal(size=60)[g], rng.random(60)[g]
    y = z + np.sin(6 * x) + rng.normal(size=60)[g] + rng.normal(size=600)
    return partially_linear.data({"y": y, "z": z, "x": x, "g": g}, "y", ["z"], smooth="x", cluster="g")


def with_skewed_spread(rng):
    z, x = np.exp(rng.normal(size=200)), rng.random(200)
    y = z + np.sin(6 * x) + z * rng.normal(size=200)
    return partially_linear.data({"y": y, "z": z, "x": x}, "y", ["z"], smooth="x")


@pytest.mark.parametrize("design", [in_uneven_clusters, with_a_smooth_of_the_cluster, with_skewed_spread])
def test_robust_intervals_cover_where_a_few_units_decide(design):
    rng = np.random.default_rng(0)
    gaussians = [partially_linear.efficient_gaussian(design(rng)) for _ in range(400)]
    assert_covers([abs(own.mean.item() - 1) < 1.96 * own.robust_sd.item() for own in gaussians], 0.95)


def test_a_coefficient_of_one_row_takes_its_variance_from_the_others():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.random(2000), "y": rng.normal(0, 3, 2000), "lone": np.arange(2000) == 7})
    gaussian = partially_linear.efficient_gaussian(partially_linear.data(df, "y", ["lone"], smooth="x"))
    assert abs(np.log(gaussian.robust_sd.item() / 3)) < 4 / np.sqrt(2 * gaussian.robust_freedom.item())


def test_more_coefficients_than_clusters_leave_a_full_covariance():
    data = partially_linear.data(
        dataset("guns"), "log_violent", ["law", "state"], smooth="year", cluster="state"
    )
    gaussian = partially_linear.efficient_gaussian(data)
    np.linalg.cholesky(gaussian.robust_covariance)
    found = partially_linear.plan(data).approximation
    np.testing.assert_allclose(found.theta_sd, gaussian.robust_sd, rtol=0.01)


def test_overdispersed_counts_get_the_sandwich_of_a_poisson_regression():
    rng = np.random.default_rng(0)
    z = rng.random(5000) < 0.4
    y = rng.poisson(rng.gamma(1, 4 * np.exp(0.3 * z)))
    model = AdditiveModel("y", [Linear("z")], family=PoissonFamily)
    data = model.data({"y": y, "z": z})
    # The estimate is the log ratio of two means.
    expected = np.sqrt(sum(own.var(ddof=1) / len(own) / own.mean() ** 2 for own in (y[z], y[~z])))
    np.testing.assert_allclose(model.efficient_gaussian(data).robust_sd, expected, rtol=2e-3)
    np.testing.assert_allclose(model.plan(data).approximation.theta_sd, expected, rtol=5e-3)


def test_a_densitys_robust_interval_is_students():
    x = dataset("galaxies").iloc[:, 0].to_numpy(float)
    robust = density.efficient_gaussian(density.data(x)).robust
    expected = stats.ttest_1samp(x, 0).confidence_interval()
    np.testing.assert_allclose([robust.quantile(0.025), robust.quantile(0.975)], expected)


def test_white_noise_weighs_the_noise_where_the_functional_lies():
    t = np.arange(4001) / 4001
    sd = np.where(t < 0.25, 3.0, 0.5)
    y = np.sin(2 * np.pi * t) + sd * np.random.default_rng(0).normal(size=len(t))
    data = white_noise.data(y, t, functional=lambda t: t < 0.25)
    gaussian = white_noise.efficient_gaussian(data)
    expected = np.linalg.norm(sd[t < 0.25]) / len(t)
    assert abs(np.log(gaussian.robust_sd / expected)) < 4 / np.sqrt(2 * gaussian.robust_freedom.item())
    calibrated, plain = (white_noise.exact_posterior(data, robust=robust) for robust in (None, False))
    assert calibrated.sd / plain.sd == pytest.approx(float(gaussian.robust_sd / gaussian.sd))


def test_a_gaussian_from_plain_numbers_is_its_own_robust_one():
    assert Gaussian.of([0, 1], np.diag([4, 9])).robust_sd.values.tolist() == [2, 3]
    assert Gaussian.of(0, 4, robust_covariance=25).robust.quantile(stats.norm.cdf(1)) == pytest.approx(5)
    with pytest.raises(ValueError, match="2 × 2"):
        Gaussian.of([0, 1], np.eye(2), robust_covariance=1)
