"""The factories' models and `sample` beside the rest of PyMC: other precisions, dims, `pm.do` and `find_MAP`."""

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytest
import xarray as xr
from support import INTERPRETED, assert_matches, assert_probability, fit, within
from toy_models import exact_normal

from bvmzoo.experiments import compare, load, rates, save
from bvmzoo.models import Gaussian, contract, cox, dataset, period, white_noise
from bvmzoo.priors import Mixture, RLProcess

pytestmark = pytest.mark.long

VETERANS = cox.data(dataset("veteran"), "time", "status", ["trt", "karno"])


@pytest.fixture
def single_precision():
    with pytensor.config.change_flags(floatX="float32"):
        yield


@pytest.mark.parametrize("name", contract.names())
def test_float32_gives_the_same_draws(name):
    module = contract.by_name(name)
    data = module.simulate(module.truth(), 1000, seed=3)
    with pytensor.config.change_flags(floatX="float32"):
        single = fit(module.model(data), log_likelihood=True)
    double = fit(module.model(data), log_likelihood=True)
    for group in ("posterior", "log_likelihood"):
        xr.testing.assert_equal(single[group].to_dataset(), double[group].to_dataset())


@pytest.mark.usefixtures("single_precision")
def test_float32_with_a_users_prior_and_with_pm_sample():
    data, prior = period.simulate(period.truth(), 1000, seed=1), pm.Uniform.dist(0.9, 1.1)
    model = period.model(data, theta_prior=prior)
    exact = period.exact_posterior(data, theta_prior=prior)
    assert_matches(fit(model), exact)
    assert_matches(pm.sample(model=model, chains=2, cores=1, random_seed=1, quiet=True), exact)


def test_a_users_model_with_multiindex_coords(tmp_path):
    with pm.Model(coords={"cell": pd.MultiIndex.from_product([["a", "b"], [1, 2]])}) as model:
        pm.Normal("y", pm.Normal("theta", dims="cell"), observed=2 * np.arange(4), dims="cell")
    save(fit(model), tmp_path / "fit.nc")
    theta = load(tmp_path / "fit.nc")["posterior"]["theta"]
    assert theta["cell_level_1"].values.tolist() == [1, 2, 1, 2]
    assert_probability(theta.sel(cell="b, 1").values < 2, 0.5)


def test_a_users_model_from_pymc_dims():
    with pm.Model(coords={"row": range(3), "covariate": ["a", "b"]}) as model:
        seen = pmd.Data("seen", np.tile([4.0, -4.0], (3, 1)), dims=("row", "covariate"))
        theta = pmd.Normal("theta", 0, 1, dims="covariate")
        pmd.Deterministic("twice", 2 * theta)
        pmd.Normal("y", theta, 1, observed=seen, dims=("row", "covariate"))
    idata = fit(model)
    assert_matches(idata, exact_normal([3, -3], [0.5, 0.5], labels=["a", "b"]))
    np.testing.assert_allclose(idata["posterior"]["twice"], 2 * idata["posterior"]["theta"])


# What is checked holds in every single draw, so a divergence does not matter.
@pytest.mark.filterwarnings("ignore::bvmzoo.experiments.SamplingWarning")
def test_parameters_that_pm_do_fixes_reach_the_outputs():
    idata = fit(pm.do(cox.model(VETERANS), {"theta": np.array([0, -0.03]), "level": 2.0}))
    np.testing.assert_allclose(cox.hazard_ratios(idata)["hazard_ratio"], np.exp([0, -0.03]))
    # In every draw, 10 more points of karno multiply the cumulative hazard by exp(−0.3).
    rows = {"trt": [1, 2], "karno": [50, 60]}
    cumulative = -np.log(cox.predict(idata, rows, 100)["upper"].values.ravel())
    assert cumulative[1] / cumulative[0] == pytest.approx(np.exp(-0.3), rel=1e-4)
    idata["constant_data"]["level"] = idata["constant_data"]["level"] + np.log(2)
    doubled = -np.log(cox.predict(idata, rows, 100)["upper"].values.ravel())
    np.testing.assert_allclose(doubled, 2 * cumulative, rtol=1e-4)


def test_find_map_works_with_a_fixed_scale():
    model, gaussian = cox.model(VETERANS, RLProcess(1.6, scale=10)), cox.efficient_gaussian(VETERANS)
    options = {"jitter": False, "return_inferencedata": True, "compile_kwargs": {"mode": INTERPRETED}}
    found = pm.find_MAP(model=model, progressbar=False, **options)
    assert within(
        found["posterior"]["theta"].squeeze(), gaussian.mean.values, errors=0.5, error=gaussian.sd.values
    )


def test_find_map_gives_the_mean_of_a_gaussian_posterior():
    data, prior = white_noise.simulate(white_noise.truth(), 1000, seed=1), white_noise.paper_prior(1)
    options = {"jitter": True, "return_inferencedata": True, "compile_kwargs": {"mode": INTERPRETED}}
    found = pm.find_MAP(model=white_noise.model(data, prior), progressbar=False, random_seed=1, **options)
    exact = white_noise.exact_posterior(data, prior)
    assert found["posterior"]["theta"].item() == pytest.approx(exact.mean.item(), abs=0.01 * exact.sd.item())


def test_a_gaussian_of_a_vector_needs_no_labels():
    gaussian = Gaussian.of([0, 1], np.eye(2))
    np.testing.assert_allclose(gaussian.quantile(0.975), [1.959964, 2.959964])
    np.testing.assert_allclose(compare(exact_normal([0, 1], [1, 1]), gaussian)["tv"], 0, atol=1e-3)
    with pytest.raises(ValueError, match="2 × 2 covariance"):
        Gaussian.of([0, 1], np.eye(3))


def test_rates_of_white_noise_with_the_default_prior():
    result = rates(white_noise, [10**4, 10**6], reps=5, workers=1, progressbar=False)
    assert not result["failed"].any()
    assert result["exponent"].item() == pytest.approx(1 / 3, abs=4 * result["exponent_se"].item())


@pytest.mark.parametrize("prior", [None, Mixture([white_noise.paper_prior(alpha) for alpha in (0.9, 1.1)])])
def test_exact_distances_under_any_prior_are_those_of_nuts(prior):
    truth = white_noise.truth()
    data = white_noise.simulate(truth, 2000, seed=1)
    exact = white_noise.distances(data, truth, prior, draws=40_000, seed=1)["l2"]
    sampled = white_noise.distances(data, truth, prior, fit(white_noise.model(data, prior)))["l2"]
    assert_probability((sampled < exact.median()).values.reshape(4, -1), 0.5)
