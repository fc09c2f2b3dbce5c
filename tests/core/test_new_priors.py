"""Tempered likelihoods, heavy tails, a learned regularity, and Matérn and wavelet priors in the models."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from support import INTERPRETED, assert_matches, assert_moments, assert_probability, density, fit, jittered

from bvmzoo import experiments
from bvmzoo.models import (
    AdditiveModel,
    Linear,
    PoissonFamily,
    Smooth,
    contract,
    partially_linear,
    symmetry,
    white_noise,
)
from bvmzoo.priors import (
    LaplaceSeries,
    MaternProcess,
    Mixture,
    RLProcess,
    SeriesProcess,
    StudentSeries,
    WaveletProcess,
)

SOLVABLE = ["white_noise", "partially_linear", "symmetry", "alignment", "period"]


def simulated(name, n=300):
    module = contract.by_name(name)
    return module, module.simulate(module.truth(), n=n, seed=1)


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


@pytest.mark.parametrize(
    ("kind", "law"),
    [(LaplaceSeries, stats.laplace(scale=0.5**0.5)), (StudentSeries, stats.t(3, scale=3**-0.5))],
)
@pytest.mark.parametrize("name", contract.names())
def test_every_factory_has_the_heavy_tailed_prior_itself(name, kind, law):
    module, data = simulated(name)
    prior = kind(1.5, "cosine" if name.startswith("symm") else "fourier", n_terms=7, scale=2)
    value, sd = np.linspace(-1, 2, 7), 2 * prior.sd(7)
    found = pm.logp(module.model(data, prior)["coef"], value).eval(mode=INTERPRETED)
    assert found.sum() == pytest.approx(np.sum(law.logpdf(value / sd) - np.log(sd)))
    if name in SOLVABLE:
        with pytest.raises(ValueError, match=f"No exact posterior is known under a {kind.__name__}"):
            module.exact_posterior(data, prior)


@pytest.mark.long
def test_student_tails_keep_a_lone_coefficient_that_normal_ones_shrink():
    """In white noise each coefficient's posterior is one integral."""
    truth = white_noise.Truth(np.eye(21)[20] * 0.15)
    data, prior = white_noise.simulate(truth, n=10_000, seed=0), StudentSeries(2, n_terms=25)
    idata = fit(white_noise.model(data, prior))
    assert not idata["sample_stats"]["diverging"].any()
    grid = np.linspace(-0.3, 0.3, 60_001)
    for j in (2, 12, 20):
        logs = stats.t.logpdf(grid, 3, scale=prior.sd(25)[j] / np.sqrt(3))
        mass = softmax(logs + stats.norm.logpdf(data["x"].values[j], grid, 0.01))
        mean = mass @ grid
        assert_moments(idata["posterior"]["coef"][..., j], mean, np.sqrt(mass @ (grid - mean) ** 2))


@pytest.mark.parametrize("name", ["white_noise", "symmetry", "symmetric_density", "cox"])
def test_the_search_finds_the_mode_under_heavy_tails(name):
    """At the centre of the sampler's coordinates the log density is nearly flat, though the prior is far too tight."""
    module, data = simulated(name, n=5000)
    prior = StudentSeries(1, "cosine" if name.startswith("symm") else "fourier", n_terms=3, scale=0.002)
    model = module.model(data, prior)
    slopes = density(model)(model.initial_point())[1:]
    assert np.abs(slopes).max() < 1


@pytest.mark.parametrize("kind", [RLProcess, MaternProcess, WaveletProcess, SeriesProcess])
def test_a_learned_regularity_has_the_weights_of_a_dense_marginal_likelihood(kind):
    """With a fixed scale, y is normal given α and the noise. θ's prior is N(0, 100 Var y/Var z)."""
    rng = np.random.default_rng(0)
    x, z = np.linspace(0, 1, 65), rng.normal(size=65)
    y = z + np.sin(2 * np.pi * x) + 0.3 * rng.normal(size=65)
    data = partially_linear.data(pd.DataFrame({"x": x, "y": y, "z": z}), "y", ["z"], smooth="x")
    prior = kind("learn", n_terms=9)
    found = partially_linear.exact_posterior(data, prior).weights
    assert_allclose(found["alpha"], np.arange(0.5, 4.1, 0.25))

    noises, evidences = np.exp(np.linspace(-2.2, 0.5, 150)), []
    for alpha in found["alpha"].values:
        signal = kind(alpha, n_terms=9).covariance(x[:, None], x) + 100 * y.var() / z.var() * np.outer(z, z)
        values, vectors = np.linalg.eigh(signal)
        logs = stats.norm.logpdf(y @ vectors, 0, np.sqrt(values + noises[:, None] ** 2)).sum(axis=1)
        evidences.append(
            np.logaddexp.reduce(logs + stats.norm.logpdf(np.log(noises), np.log(y.std() / 3), 2.5))
        )
    assert_allclose(found, softmax(evidences + np.log(np.r_[0.5, np.ones(13), 0.5])), atol=2e-3)


def test_a_finer_grid_of_regularities_changes_little():
    data = white_noise.simulate(white_noise.truth(1.5, functional=white_noise.SquaredNorm()), 10**5, seed=0)
    process = SeriesProcess("learn", "trigonometric", scale="learn")
    usual = white_noise.exact_posterior(data, process)
    fine = white_noise.exact_posterior(data, Mixture.over_regularity(process, np.linspace(0.5, 4, 71)))
    assert float(usual.mean) == pytest.approx(float(fine.mean), abs=0.01 * float(fine.sd))
    assert float(usual.sd) == pytest.approx(float(fine.sd), rel=0.01)
    means = [float(each.weights @ each.weights["alpha"]) for each in (usual, fine)]
    assert means[0] == pytest.approx(means[1], abs=0.02)


def test_a_rough_truth_in_very_precise_data_learns_its_regularity():
    """The smoothest nodes could fit these data only with a scale that rounding error forbids."""
    data = white_noise.simulate(white_noise.truth(1), 10**7, seed=0)
    weights = white_noise.exact_posterior(
        data, SeriesProcess("learn", "trigonometric", scale="learn")
    ).weights
    assert weights["alpha"][weights.argmax("component")] == 1


@pytest.mark.long
def test_draws_of_a_learned_regularity_match_its_exact_weights_and_are_saved(tmp_path):
    _, data = simulated("partially_linear")
    prior = RLProcess("learn", scale="learn")
    idata, exact = fit(partially_linear.model(data, prior)), partially_linear.exact_posterior(data, prior)
    assert not idata["sample_stats"]["diverging"].any()
    assert_matches(idata, exact)
    for edge in (0.75, 1.5):
        below = exact.weights[exact.weights["alpha"] <= edge].sum().item()
        assert_probability(idata["posterior"]["alpha"].values <= edge, below)
    experiments.save(idata, tmp_path / "fit.nc")
    assert partially_linear.predict(experiments.load(tmp_path / "fit.nc")).equals(
        partially_linear.predict(idata)
    )


def test_a_periodic_model_refuses_a_prior_that_is_not_periodic():
    with pytest.raises(ValueError, match="must be a SeriesProcess"):
        symmetry.model(simulated("symmetry")[1], MaternProcess("learn"))
