"""The Gaussian of any PyMC model, against closed forms and against the zoo's own."""

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest
from outside_models import emission_line, spectrum_rows
from scipy import optimize, special, stats
from support import case, within

from bvmzoo.experiments import efficient_gaussian
from bvmzoo.experiments.generic import likelihood
from bvmzoo.models import cox, dataset, partially_linear

RNG = np.random.default_rng(0)
N = 300
Z, X = RNG.normal(size=(2, N))
GROUP = np.arange(N) % 15
Y = 0.5 * Z + X + np.linspace(-1, 1, 15)[GROUP] + np.exp(0.4 * Z) * RNG.normal(size=N)


def least_squares(design, y=Y):
    """The first coefficient, its usual standard error, and each row's residual and weight in it."""
    weights = np.linalg.pinv(design)
    residuals = y - design @ weights @ y
    noise = np.sqrt(residuals @ residuals / (len(y) - np.linalg.matrix_rank(design)))
    return weights[0] @ y, noise * np.linalg.norm(weights[0]), residuals, weights[0]


def regression(z=Z, y=Y, noise=None):
    with pm.Model() as model:
        mean = pm.Normal("theta", 0, 0.01) * z + pm.Normal("slope") * X + pm.Normal("level")
        pm.Normal("y", mean, pm.HalfNormal("noise") if noise is None else noise, observed=y)
    return model


def assert_is(gaussian, mean, sd, rtol=0.005):
    """The search stops within 0.1 sd of the peak. What its last step leaves is of second order."""
    np.testing.assert_array_less(np.abs(gaussian.mean - mean) / sd, 0.01)
    np.testing.assert_allclose(gaussian.sd, sd, rtol=rtol)


def test_a_regression_gives_least_squares_and_its_jackknife_whatever_the_prior():
    mean, sd, residuals, weights = least_squares(np.c_[Z, X, np.ones(N)])
    gaussian = efficient_gaussian(regression(), {})
    assert_is(gaussian, mean, sd)
    shares = weights**2 / (weights @ weights)
    jackknife = np.linalg.norm(weights * residuals / (1 - shares)) / np.sqrt(1 - 3 / N)
    student = stats.t.ppf(0.975, 1 / (shares @ shares)) / 1.959964
    assert gaussian.robust_sd.item() == pytest.approx(jackknife * student, rel=0.005)
    assert (gaussian.form, gaussian.mean.dims) == ("plug-in", ())


@pytest.mark.parametrize(("shift", "unit", "response"), [(1e9, 1e4, 1), (0, 1e-8, 1e6), (2000, 2, 1e-5)])
def test_units_and_a_far_origin_do_not_matter(shift, unit, response):
    mean, sd, *_ = least_squares(np.c_[Z, X, np.ones(N)])
    gaussian = efficient_gaussian(regression(shift + unit * Z, response * Y), {})
    assert_is(gaussian, mean * response / unit, sd * response / unit)


def test_true_values_give_one_step_from_the_truth():
    design, truth = np.c_[Z, X, np.ones(N)], np.array([0.5, 1.0, 0.0])
    counts = np.random.default_rng(1).poisson(rate := np.exp(design @ truth))
    with pm.Model(coords={"term": ["z", "x", "1"]}) as model:
        pm.Poisson("y", np.exp(design @ pm.Normal("beta", dims="term")), observed=counts)
    gaussian = efficient_gaussian(model, {"beta": truth}, "beta")
    covariance = np.linalg.inv(design.T * rate @ design)
    np.testing.assert_allclose(gaussian.covariance, covariance, rtol=1e-5)
    np.testing.assert_allclose(gaussian.mean, truth + covariance @ design.T @ (counts - rate), rtol=1e-5)
    assert (gaussian.form, list(gaussian.mean["covariate"].values)) == ("oracle", ["z", "x", "1"])


def grouped(kind):
    with pm.Model(coords={"site": GROUP}) as model:
        centre, spread = pm.Normal("centre"), pm.HalfNormal("spread")
        effects = {
            "centred": lambda: pm.Normal("effects", centre, spread, size=15),
            "non-centred": lambda: centre + spread * pm.Normal("effects", size=15),
            "adding up to 0": lambda: centre + spread * pm.ZeroSumNormal("effects", shape=15),
        }[kind]()
        theta = pm.Deterministic("theta", pm.HalfCauchy("local", 1) * pm.Normal("standard"))
        pm.Normal("y", effects[pm.Data("group", GROUP)] + theta * Z, pm.HalfNormal("noise"), observed=Y)
    return model


@pytest.mark.parametrize("kind", ["centred", "non-centred", "adding up to 0"])
def test_every_form_of_group_effects_gives_the_estimate_within_groups(kind):
    mean, sd, *_ = least_squares(np.c_[Z, np.eye(15)[GROUP]])
    assert_is(efficient_gaussian(grouped(kind), {}), mean, sd)


def test_clusters_may_be_labels_a_container_or_a_coordinate():
    *_, residuals, weights = least_squares(np.c_[Z, np.eye(15)[GROUP]])
    shares = np.bincount(GROUP, weights**2) / (weights @ weights)
    jackknife = np.linalg.norm(np.bincount(GROUP, weights * residuals) / (1 - shares))
    expected = jackknife * stats.t.ppf(0.975, 1 / (shares @ shares)) / 1.959964
    model, names = grouped("centred"), pd.Series(GROUP).astype(str)
    for cluster in (GROUP, names, {"y": names.astype("category")}, "group", "site"):
        found = efficient_gaussian(model, {}, cluster=cluster)
        assert found.robust_sd.item() == pytest.approx(expected, rel=0.01)


def test_a_component_that_the_groups_absorb_has_no_gaussian():
    with pytest.warns(UserWarning, match="does not identify 'centre', 'spread'"):
        gaussian = efficient_gaussian(grouped("non-centred"), {}, ["centre", "theta", "spread"])
    assert np.isfinite(gaussian.sd).values.tolist() == [False, True, False]
    with pytest.raises(ValueError, match="does not identify 'spread'"):
        efficient_gaussian(grouped("centred"), {}, "spread")


def test_a_simplex_gets_the_multinomial_covariance():
    labels = np.repeat([0, 1, 2], [50, 100, 250])
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("theta", np.ones(3)), observed=labels)
    gaussian, shares = efficient_gaussian(model, {}), np.bincount(labels) / 400
    expected = (np.diag(shares) - np.outer(shares, shares)) / 400
    assert_is(gaussian, shares, np.sqrt(np.diag(expected)), rtol=0.01)
    np.testing.assert_allclose(gaussian.covariance, expected, rtol=0.02)
    np.testing.assert_allclose(gaussian.robust_covariance.sum(axis=0), 0, atol=1e-12)


def test_two_outcomes_on_one_dim_belong_to_the_same_people():
    before, after = Y, Y + 0.3 * X
    sds = []
    for dims in (("person", "person"), ("person", "other")):
        with pm.Model(coords=dict.fromkeys(dims, range(N))) as model:
            level = pm.Normal("level")
            pm.Normal("before", level, 1, observed=before, dims=dims[0])
            pm.Normal("after", level + pm.Normal("theta"), 1, observed=after, dims=dims[1])
        sds.append(efficient_gaussian(model, {}).robust_sd.item())
    paired, unpaired = stats.sem(after - before), np.hypot(stats.sem(before), stats.sem(after))
    # Leverage, the fitted level and Student's factor each add 1/N or so at most.
    assert within(np.divide(sds, [paired, unpaired]), 1 + 2 / N, errors=2, error=1 / N)


def test_a_model_from_pymc_dims():
    with pm.Model(coords={"row": range(N), "term": ["z", "x"]}) as model:
        design = pmd.Data("design", np.c_[Z, X], dims=("row", "term"))
        mean = (design * pmd.Normal("theta", dims="term")).sum("term")
        pmd.Normal("y", mean, pmd.HalfNormal("noise"), observed=pmd.Data("seen", Y, dims="row"), dims="row")
    mean, sd, *_ = least_squares(np.c_[Z, X])
    gaussian = efficient_gaussian(model, {})
    assert abs(gaussian.mean.sel(covariate="z") - mean) < 0.01 * sd
    assert gaussian.sd.sel(covariate="z") == pytest.approx(sd, rel=0.005)


def test_censored_rows_in_a_potential_count_once_they_are_named():
    time = np.abs(Y)
    with pm.Model() as model:
        rate = pm.Gamma("theta", 2, 1)
        pm.Exponential("seen", rate, observed=time[time < 1])
        pm.Potential("censored", -rate * np.ones(np.sum(time >= 1)))
        pm.Potential("penalty", -(rate**2))
    with pytest.raises(ValueError, match="Of 'censored', 'penalty', list those of the likelihood"):
        efficient_gaussian(model, {})
    events = np.sum(time < 1)
    estimate = events / np.minimum(time, 1).sum()
    gaussian = efficient_gaussian(model, {}, potentials=["censored"])
    assert_is(gaussian, estimate, estimate / np.sqrt(events), rtol=0.01)


def binary_groups(n_groups, size):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n_groups, size))
    y = rng.random(z.shape) < special.expit(z + rng.normal(size=(n_groups, 1)))
    with pm.Model() as model:
        pm.Bernoulli(
            "y", logit_p=pm.Normal("theta") * z + pm.Normal("effects", size=(n_groups, 1)), observed=y
        )
    return model, y, z


def test_the_bias_from_many_groups_is_taken_off():
    model, y, z = binary_groups(60, 15)

    def conditional_deviance(theta):
        """Given its count of ones, a group's likelihood is free of its effect."""
        sums = np.array([np.poly(-np.exp(theta * row)) for row in z])
        return -2 * (theta * (y * z).sum() - np.log(sums[range(60), y.sum(axis=1)]).sum())

    conditional = optimize.minimize_scalar(conditional_deviance, (0, 2)).x
    gaussian = efficient_gaussian(model, {})
    # The peak itself is θ/14 too high, which is 0.8 sd. The correction leaves about 2/15 of that.
    assert abs(gaussian.mean - conditional) < 0.15 * gaussian.sd


def one_parameter(law, values=Y):
    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("theta", 10), dist=law, observed=values)
    return model


def separated():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("theta") * Z, observed=Z > 0)
    return model


def joint():
    with pm.Model() as model:
        pm.MvNormal("y", pm.Normal("theta") * np.ones(20), np.eye(20), observed=Y[:20])
    return model


def discrete():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta") + pm.Bernoulli("switch", 0.5), observed=Y)
    return model


def too_large():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", size=3001), observed=np.zeros(3001))
    return model


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: binary_groups(100, 2)[0], "an effect for each pair"),
        (lambda: binary_groups(60, 4)[0], "too much to correct"),
        (lambda: one_parameter(lambda theta, size: pm.Laplace.dist(theta, 1, size=size)), "kinks"),
        (lambda: one_parameter(lambda theta, size: pm.Uniform.dist(-20, theta, size=size)), "edge"),
        (separated, "bound θ on one side only"),
        (joint, "only 1 independent term"),
        (discrete, "discrete 'switch'"),
        (too_large, "3,000"),
    ],
)
def test_where_there_is_no_gaussian_the_error_says_why(build, reason):
    with pytest.raises(ValueError, match=reason):
        efficient_gaussian(build(), {})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"at": {"thetta": 1}}, "Did you mean 'theta'"),
        ({"at": {"theta": [1, 2]}}, r"shape \(2,\) in at"),
        ({"at": {"noise": -1}}, "outside its variable's range"),
        ({"at": [1, 2]}, "must be a fit, or a dict"),
        ({"at": {}, "var_name": "slop"}, "Did you mean 'slope'"),
        ({"at": {}, "cluster": GROUP[1:]}, "one label for each row"),
        ({"at": {}, "cluster": np.where(GROUP, GROUP, np.nan)}, "missing for 20 observations"),
        ({"at": {}, "cluster": 0 * GROUP}, "only one cluster"),
        ({"at": {}, "cluster": "school"}, "no data container or coordinate"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        efficient_gaussian(regression(), **arguments)


def test_machine_code_gives_what_numpy_does(monkeypatch):
    by_numpy = efficient_gaussian(regression(noise=1), {})
    monkeypatch.setattr(likelihood, "_SECONDS_TO_COMPILE", -1)
    compiled = efficient_gaussian(regression(noise=1), {})
    pd.testing.assert_frame_equal(compiled.to_dataframe(), by_numpy.to_dataframe(), rtol=1e-6)


def assert_agrees(generic, own):
    np.testing.assert_array_less(np.abs(generic.mean.values - own.mean.values), 0.1 * own.sd.values)
    np.testing.assert_allclose(generic.sd, own.sd, rtol=0.05)
    np.testing.assert_allclose(generic.robust_sd, own.robust_sd, rtol=0.05)


@pytest.mark.parametrize("name", ["cox", "partially_linear"])
def test_the_zoos_models_get_their_own_gaussian_at_a_fit(name):
    module, _, data, idata = case(name)
    assert_agrees(efficient_gaussian(module.model(data), idata), module.efficient_gaussian(data))


@pytest.mark.parametrize("name", ["gbsg", "counted", "diabetic", "guns"])
def test_the_zoos_calibration_clusters_and_counts_are_seen_through(name):
    trial = dataset("gbsg").assign(w=lambda df: 1 + df.index % 5)
    module, data = {
        "gbsg": lambda: (cox, cox.data(trial, "rfstime", "status", ["hormon", "nodes", "size"])),
        "counted": lambda: (cox, cox.data(trial, "rfstime", "status", ["hormon", "age"], weights="w")),
        "diabetic": lambda: (cox, cox.data(dataset(name), "time", "status", ["trt", "age"], cluster="id")),
        "guns": lambda: (
            partially_linear,
            partially_linear.data(dataset(name), "log_violent", ["law"], smooth="year", cluster="state"),
        ),
    }[name]()
    assert_agrees(efficient_gaussian(module.model(data), {}), module.efficient_gaussian(data))


def test_a_nonlinear_model_finds_its_peak_from_its_initial_values():
    rows = spectrum_rows(1000, np.random.default_rng(0))

    def spectrum(x, theta, centre, width, *continuum):
        return theta * np.exp(-0.5 * ((x - centre) / width) ** 2) + np.polynomial.legendre.legval(
            x, continuum
        )

    estimate, covariance = optimize.curve_fit(spectrum, rows["x"], rows["y"], [0.5, 0.1, 0.05, 1, 0, 0, 0, 0])
    gaussian, sd = efficient_gaussian(emission_line(rows), {}), np.sqrt(covariance[0, 0])
    assert abs(gaussian.mean - estimate[0]) < 0.05 * sd
    # Least squares leaves out the curvature's term in the residuals, which is of the order sd/θ = 4%.
    assert gaussian.sd.item() == pytest.approx(sd, rel=0.04)
