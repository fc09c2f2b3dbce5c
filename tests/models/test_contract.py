"""What holds for every model. A new folder under models/ is tested here with no change to this file."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from support import (
    INTERPRETED,
    assert_matches,
    assert_moments,
    assert_standard_normal,
    case,
    density,
    fit,
    jittered,
)

from bvmzoo.experiments import compare, load, save
from bvmzoo.experiments.sampling import sample_plan
from bvmzoo.models import contract
from bvmzoo.priors import Mixture

pytestmark = pytest.mark.parametrize("name", contract.names())


def test_has_every_function(name):
    module = contract.by_name(name)
    for protocol in ("Model", "Planned", "Indexed", "Calibratable", "Expandable"):
        assert isinstance(module, getattr(contract, protocol))
    assert isinstance(module.truth(), module.Truth)


def test_simulation_depends_on_the_seed_alone(name):
    module, truth, data, _ = case(name)
    xr.testing.assert_identical(module.simulate(truth, n=1000, seed=3), data)
    assert not module.simulate(truth, n=1000, seed=4).equals(data)


@pytest.mark.parametrize("kind", ["default", "paper", "mixture"])
def test_fast_density_equals_the_sum_over_rows(name, kind):
    module, _, data, _ = case(name)
    learned = [replace(module.paper_prior(alpha), scale="learn") for alpha in (1.5, 3)]
    model = module.model(
        data, {"default": None, "paper": module.paper_prior(2), "mixture": Mixture(learned)}[kind]
    )
    point = jittered(model)
    np.testing.assert_allclose(
        density(model)(point), density(model, fused=False)(point), rtol=1e-8, atol=1e-7
    )


def test_nuts_agrees_with_the_exact_posterior_or_the_gaussian(name):
    module, _, data, idata = case(name)
    if isinstance(module, contract.Solvable):
        exact = module.exact_posterior(data)
        assert_matches(idata, exact)
        assert_moments(idata["posterior"]["theta"].squeeze(), exact.mean.item(), exact.sd.item())
    result = compare(idata, module.efficient_gaussian(data))
    # 0.1 is what `compare` calls close. The noise of `tv` has a standard deviation under half of its floor.
    assert (result["tv"] < 0.1 + 2 * result["tv_floor"]).all()
    assert np.abs(result["sd_ratio"] - 1).max() < 0.1
    assert float(result["ess"].min()) > 2000


def test_a_plan_gives_the_draws_of_its_model(name):
    module, _, data, idata = case(name)
    lean = sample_plan(module.plan(data), seed=1, cores=1)
    xr.testing.assert_equal(lean["posterior"].to_dataset(), idata["posterior"].to_dataset())


def test_efficient_gaussians_are_calibrated_and_agree(name):
    module, truth, _, _ = case(name)
    errors, sds = np.empty((2, 100, 2))
    for seed in range(100):
        data = module.simulate(truth, n=1000, seed=seed)
        gaussians = [module.efficient_gaussian(data, given) for given in (truth, None)]
        errors[seed] = [(g.mean - truth.theta).item() for g in gaussians]
        sds[seed] = [g.sd.item() for g in gaussians]
    assert_standard_normal(errors / sds)
    # Both forms share their leading term, so on the same data they differ far less than either varies.
    assert np.mean((sds[:, 1] / sds[:, 0]) ** 2) == pytest.approx(1, abs=0.1)
    assert np.mean(((errors[:, 1] - errors[:, 0]) / sds[:, 0]) ** 2) < 0.1


def test_pymc_computes_the_same_log_likelihood_and_predicts(name):
    module, _, data, idata = case(name)
    model, options = module.model(data), {"compile_kwargs": {"mode": INTERPRETED}}
    few = idata.sel(chain=[0], draw=slice(0, 39))
    with np.errstate(all="ignore"):
        theirs = pm.compute_log_likelihood(
            few, model=model, extend_inferencedata=False, progressbar=False, **options
        )
        prior = pm.sample_prior_predictive(5, model=model, random_seed=1, **options)
    posterior = pm.sample_posterior_predictive(few, model=model, random_seed=1, progressbar=False, **options)
    for variable, observed in idata["observed_data"].data_vars.items():
        np.testing.assert_allclose(few["log_likelihood"][variable], theirs[variable], rtol=1e-9, atol=1e-9)
        assert prior["prior_predictive"][variable].shape == (1, 5, observed.size)
        assert np.isfinite(prior["prior_predictive"][variable]).all()
        # The lower tail, which censoring hardly touches, is replicated.
        low = float(observed.quantile(0.1))
        share = float((posterior["posterior_predictive"][variable] < low).mean())
        assert abs(share - 0.1) < 4 * np.sqrt(0.09 / observed.size)


def test_prediction_has_nested_bands_and_survives_a_save(name, tmp_path):
    module, _, _, idata = case(name)
    whole = module.predict(idata)
    ordered = np.array([whole[part] for part in ("band_lower", "lower", "mean", "upper", "band_upper")])
    assert (np.diff(ordered, axis=0) >= -1e-3 * np.ptp(ordered)).all()
    save(idata, tmp_path / "fit.nc")
    xr.testing.assert_identical(module.predict(load(tmp_path / "fit.nc")), whole)
    dim = whole["mean"].dims[-1]
    alone = module.predict(idata, **{"times" if dim == "time" else dim: whole[dim].values[7]})
    xr.testing.assert_allclose(alone, whole.isel({dim: [7]}))


def test_density_follows_changed_data_and_sample_refuses_them(name):
    module, _, data, _ = case(name)
    model = module.model(data)
    point, compiled_before = jittered(model), density(model)
    before, observed = compiled_before(point), model.observed_RVs[0].name
    old = model[f"{observed}_data"].get_value()
    new = (old + old[::-1]) / 2
    conditioned = pm.observe(model, {observed: new})
    pm.set_data({f"{observed}_data": new}, model=model)
    rows = density(model, fused=False)(point)
    assert abs(rows[0] - before[0]) > 1
    for function in (compiled_before, density(model), density(conditioned)):
        np.testing.assert_allclose(function(point), rows, rtol=1e-8, atol=1e-6)
    for changed in (model, conditioned):
        with pytest.raises(ValueError, match="call the factory again"):
            fit(changed)


def test_score_and_norm_are_the_slope_and_curvature_of_the_likelihood(name):
    module, truth, _, _ = case(name)
    local = module.local(module.simulate(truth, n=20_000, seed=1), truth)
    a = local.basis(module.paper_prior(2), 4) @ [0.3, 1, -1, 0.5]
    h = local.norm(0, a) / np.sqrt(local.information[0, 0])
    step = 0.1 / (np.sqrt(local.n) * local.norm(h, a))
    below, above = (local.log_ratio(local.theta + s * h, local.function + s * a) for s in (-step, step))
    assert (above - below) / 0.2 == pytest.approx(local.score(h, a) / local.norm(h, a), abs=0.01)
    # The curvature is a mean over rows, each of whose terms has a relative spread of up to about 2.
    assert -(above + below) / 0.01 == pytest.approx(1, abs=4 * 2 / np.sqrt(local.n))


def test_expansion_gives_the_oracle_gaussian(name):
    module, truth, data, _ = case(name)
    local, oracle = module.local(data, truth), module.efficient_gaussian(data, truth)
    information = local.information[0, 0]
    centre = local.theta[0] + local.score(1, -local.gamma[:, 0]) / (np.sqrt(local.n) * information)
    assert (local.n * information) ** -0.5 == pytest.approx(oracle.sd.item(), rel=0.03)
    assert abs(centre - oracle.mean.item()) < 0.25 * oracle.sd.item()


def test_misuse_is_refused_by_name(name):
    module, truth, data, _ = case(name)
    with pytest.raises(ValueError, match="Did you mean 'prior'"):
        module.model(data, prier=None)
    with pytest.raises(ValueError, match=rf"{name}\.data"):
        module.model(data.to_dict())
    with pytest.raises(ValueError, match="prior must be"):
        module.model(data, 2.0)
    with pytest.raises(ValueError, match="from 1 to"):
        module.simulate(truth, n=10**13)
    with pytest.raises(ValueError, match="limit"):
        module.model(
            data,
            replace(module.paper_prior(2), n_terms=1024 if "RL" in repr(module.paper_prior(2)) else 10**6),
        )
