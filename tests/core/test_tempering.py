"""A likelihood raised to a power, in every model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from support import (
    INTERPRETED,
    SOLVABLE,
    assert_matches,
    density,
    fit,
    jittered,
    simulated,
)

from bvmzoo.models import (
    AdditiveModel,
    Linear,
    PoissonFamily,
    Smooth,
    contract,
)
from bvmzoo.priors import (
    SeriesProcess,
)


def log_likelihood(model, values):
    """At these values of the free variables themselves, whatever the sampler's coordinates."""
    plain = pm.model.transform.conditioning.remove_value_transforms(model)
    return plain.compile_fn(
        plain.datalogp, inputs=plain.value_vars, on_unused_input="ignore", mode=INTERPRETED
    )(values)


def a_draw(model):
    function = model.compile_fn(model.replace_rvs_by_values(model.free_RVs), mode=INTERPRETED)
    return dict(zip(map(str, model.free_RVs), function(jittered(model)), strict=True))


def assert_is_tempered(plain, tempered):
    values = a_draw(plain)
    assert log_likelihood(tempered, values) == pytest.approx(0.3 * log_likelihood(plain, values))
    point = jittered(tempered)
    assert_allclose(density(tempered)(point), density(tempered, fused=False)(point), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", contract.names())
def test_every_factory_tempers_its_likelihood(name):
    module, data = simulated(name)
    # A curve's calibration is laid about the modes of the tempered likelihood, so it moves a little with the power.
    robust = False if name in ("symmetry", "alignment", "period") else None
    assert_is_tempered(module.model(data, robust=robust), module.model(data, robust=robust, power=0.3))
    for wrong in (0, 1.5, "half"):
        with pytest.raises(ValueError, match="power must be a number above 0 and at most 1"):
            module.plan(data, power=wrong)


@pytest.mark.long
def test_a_model_of_ones_own_is_tempered_and_draws_as_before():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"z": rng.normal(size=200), "x": rng.random(200), "y": rng.poisson(2, 200)})
    own = AdditiveModel("y", [Linear(["z"]), Smooth("x")], family=PoissonFamily)
    plain, tempered = (own.model(own.data(frame), power=power) for power in (1, 0.3))
    assert_is_tempered(plain, tempered)
    draws = [
        pm.draw(pm.do(x, a_draw(plain))["y"], random_seed=1, mode=INTERPRETED) for x in (plain, tempered)
    ]
    assert_allclose(*draws)


@pytest.mark.parametrize("name", ["white_noise", "symmetry", "period"])
def test_with_known_noise_tempering_is_a_larger_noise(name):
    module = contract.by_name(name)
    t = np.linspace(0, 1 if name != "period" else 12, 241)[:-1]
    y = np.cos(2 * np.pi * (t - 0.1)) + 0.3 * np.random.default_rng(0).standard_normal(240)
    axes = {"white_noise": {"y": y}, "symmetry": {"t": t, "y": y, "period": 1}}.get(
        name, {"t": t, "y": y, "search": (0.7, 1.3)}
    )
    prior = SeriesProcess(2, "cosine" if name == "symmetry" else "fourier", n_terms=7)
    tempered = module.exact_posterior(module.data(**axes, noise=0.3), prior, power=0.25)
    noisier = module.exact_posterior(module.data(**axes, noise=0.6), prior)
    for q in (0.025, 0.5, 0.975):
        assert float(tempered.quantile(q)) == pytest.approx(
            float(noisier.quantile(q)), abs=1e-3 * float(noisier.sd)
        )


@pytest.mark.parametrize("name", SOLVABLE)
def test_tempering_widens_the_calibrated_posterior(name):
    """Fewer effective rows also smooth f more and leave the noise less certain, which adds O(1/n) to the variance."""
    module, data = simulated(name, n=4000)
    plain, tempered = (module.exact_posterior(data, power=power) for power in (1, 0.25))
    assert tempered.calibrated
    assert np.ravel(tempered.sd / plain.sd)[0] == pytest.approx(2, rel=0.03)


@pytest.mark.long
@pytest.mark.parametrize("name", ["partially_linear", "alignment"])
def test_tempered_draws_match_the_exact_posterior(name):
    module, data = simulated(name)
    idata = fit(module.model(data, power=0.3))
    assert not idata["sample_stats"]["diverging"].any()
    assert_matches(idata, module.exact_posterior(data, power=0.3))
