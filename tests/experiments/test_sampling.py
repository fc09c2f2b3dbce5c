"""`sample`: seeds, reuse of compiled programs, changed models, and agreement with `pm.sample`."""

import json
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from support import assert_matches, assert_probability, fit

from bvmzoo.experiments import SamplingWarning, sample
from bvmzoo.experiments.sampling import callbacks, program, sample_plan
from bvmzoo.models import ExactPosterior, cox, partially_linear, symmetry


def trial(theta, n=400):
    return cox.simulate(cox.truth(theta=theta), n, seed=1)


def two_modes():
    rng = np.random.default_rng(3)
    t = rng.random(200)
    return symmetry.data(t, np.cos(4 * np.pi * (t - 0.1)) + rng.normal(0, 0.5, 200))


def fitted_peak(idata):
    """The posterior mean of the curve at 0.1, and its Monte Carlo error if it mixes as slowly as θ does."""
    found = symmetry.predict(idata, 0.1, ci_prob=0.95)
    sd = (found["upper"] - found["lower"]).item() / (2 * 1.96)
    ess = min(az.ess(idata, var_names="theta")["theta"].item(), idata["posterior"]["theta"].size)
    return found["mean"].item(), sd / np.sqrt(ess)


def test_the_seed_fixes_the_draws_and_is_recorded():
    model = cox.model(trial(0.5))
    first = sample(model, progressbar=True, cores=2)
    again, other = fit(model, seed=first.attrs["seed"]), fit(model, seed=first.attrs["seed"] + 1)
    xr.testing.assert_equal(first["posterior"]["theta"], again["posterior"]["theta"])
    assert not first["posterior"]["theta"].equals(other["posterior"]["theta"])
    assert json.loads(first.attrs["settings"])["tune"] == 100
    assert json.loads(first.attrs["versions"])["pymc"] == pm.__version__


def test_a_second_fit_compiles_nothing_and_has_its_own_labels_and_mode(monkeypatch):
    def regression(theta, n, labels):
        data = partially_linear.simulate(partially_linear.truth(theta=theta), n, seed=1)
        return data.assign_coords(covariate=labels)

    fit(partially_linear.model(regression([0.5, 0.2], 400, ["a", "b"])))
    monkeypatch.setattr(program, "Program", None)
    monkeypatch.setattr(callbacks, "compile_callback", None)
    data = regression([-2, 0, 1], 30_000, ["x", "y", "z"])
    idata = fit(partially_linear.model(data))
    assert idata["posterior"]["covariate"].values.tolist() == ["x", "y", "z"]
    assert_matches(idata, partially_linear.exact_posterior(data))


def test_threads_do_not_mix_their_plans():
    plans = [cox.plan(trial(theta)) for theta in np.linspace(-1, 1, 6)]

    def draws(plan):
        return sample_plan(plan, draws=200, chains=1, seed=1)["posterior"]["theta"].values

    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(draws, plans)), list(map(draws, plans)))


@pytest.mark.long
def test_a_term_that_the_user_adds_is_honoured():
    data = symmetry.simulate(symmetry.truth(), 500, seed=1)
    plain = symmetry.exact_posterior(data)
    fit(symmetry.model(data))
    target = float(plain.mean + 2 * plain.sd)
    with symmetry.model(data) as model:
        pm.Potential("extra", pm.logp(pm.Normal.dist(target, float(plain.sd)), model["theta"]))
        pm.Deterministic("degrees", 360 * model["theta"])
    idata = fit(model)
    assert_matches(
        idata,
        ExactPosterior.of(
            plain.grid, np.log(plain.density + 1e-300) - ((plain.grid - target) / plain.sd) ** 2 / 2
        ),
    )
    np.testing.assert_allclose(idata["posterior"]["degrees"], 360 * idata["posterior"]["theta"])


def test_a_users_own_model_runs_on_its_current_data():
    with pm.Model() as model:
        y = pm.Data("y", np.zeros(4))
        pm.Normal("seen", pm.Normal("theta"), observed=y)
    fit(model)
    pm.set_data({"y": np.full(4, 5.0)}, model=model)
    assert_probability(fit(model)["posterior"]["theta"].values < 4, 0.5)


def test_bad_chains_warn():
    with pm.Model() as funnel:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("theta", 0, 3)), shape=5)
    with pytest.warns(SamplingWarning, match="diverged.*R-hat.*effective sample size"):
        fit(funnel, draws=300, target_accept=0.5)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="PyMC model"):
        sample(trial(0.5))
    with pytest.raises(ValueError, match="draws must be"):
        sample(cox.model(trial(0.5)), draws=0)
    with pm.Model() as discrete:
        pm.Poisson("count", 3)
    with pytest.raises(ValueError, match=r"pm\.sample"):
        sample(discrete)


@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
@pytest.mark.long
def test_plain_pm_sample_weighs_two_modes(sampler):
    data = two_modes()
    exact = symmetry.exact_posterior(data)
    idata = pm.sample(
        model=symmetry.model(data), nuts_sampler=sampler, chains=2, cores=1, random_seed=1, quiet=True
    )
    assert exact.sd > 0.05
    assert_matches(idata, exact)
    (theirs, their_error), (ours, our_error) = map(fitted_peak, (idata, fit(symmetry.model(data))))
    assert theirs == pytest.approx(ours, abs=4 * np.hypot(their_error, our_error))


@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
@pytest.mark.long
def test_plain_pm_sample_gives_the_cox_posterior(sampler):
    model = cox.model(trial([0.5, -0.3]))
    ours = fit(model, draws=10_000)["posterior"]["theta"]
    theirs = pm.sample(model=model, nuts_sampler=sampler, chains=2, cores=1, random_seed=1, quiet=True)
    for q in (0.1, 0.5, 0.9):
        assert_probability(theirs["posterior"]["theta"].values[..., 0] < ours[..., 0].quantile(q).item(), q)
    assert cox.hazard_ratios(theirs)["covariate"].values.tolist() == ["z1", "z2"]
