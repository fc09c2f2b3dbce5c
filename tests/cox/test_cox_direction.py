"""Cox's θ where no smooth baseline can follow the least favourable direction, and the baseline's prior."""

import numpy as np
import pymc as pm
import pytest
from oracles import DenseCox, assert_same_posterior, draws, middles, overlap
from robust_cases import reference_data
from support import assert_standard_normal, assert_summarises, fit

from bvmzoo.models import cox, dataset
from bvmzoo.models.cox import direction
from bvmzoo.models.cox._family.family import CoxFamily
from bvmzoo.models.cox.grid import for_data
from bvmzoo.models.cox.inputs import SurvivalRows
from bvmzoo.priors import RLProcess


def gaps(data):
    """The posterior's mode less the partial likelihood's, in standard errors."""
    gaussian = cox.efficient_gaussian(data)
    return (cox.plan(data).approximation.theta - gaussian.mean.values) / gaussian.sd.values


def ranked(rng):
    z = rng.normal(size=1000)
    times = rng.exponential(size=1000) * np.exp(-5 * z)
    return cox.data({"t": times.argsort().argsort() + 1, "d": np.ones(1000), "z": z}, "t", "d", ["z"])


def in_waves(rng):
    """Three cohorts enter at three times, each with another mean of the covariate."""
    entry = rng.integers(3, size=1000) / 2
    z = rng.normal(4 * entry, 1)
    time = entry + rng.exponential(size=1000) * np.exp(-0.7 * z)
    return cox.data({"t": time, "d": np.ones(1000), "z": z, "e": entry}, "t", "d", ["z"], entry="e")


def split(rng):
    return cox.simulate(cox.truth(theta=[1, 0], split_at=0.3), 5000, seed=rng)


@pytest.mark.parametrize("design", [ranked, in_waves, split])
def test_theta_stays_with_the_partial_likelihood(design):
    rng = np.random.default_rng(0)
    assert np.abs([gaps(design(rng)) for _ in range(5)]).max() < 0.25


def test_rows_split_at_every_event_give_the_partial_likelihoods_estimate():
    trial = dataset("veteran")
    cuts = np.unique([0, *trial["time"]])
    rows = trial.loc[trial.index.repeat(np.searchsorted(cuts, trial["time"]))]
    step = rows.groupby(level=0).cumcount().to_numpy()
    rows = rows.assign(start=cuts[step], stop=cuts[step + 1])
    rows = rows.assign(d=rows["status"] * (rows["stop"] == rows["time"]))
    data = cox.data(rows, "stop", "d", formula="trt + karno + I(karno * log(start + 20))", entry="start")
    assert np.abs(gaps(data)).max() < 0.25


def test_small_strata_do_not_bias_theta():
    scores = []
    for seed in range(30):
        rng, g = np.random.default_rng(seed), np.repeat(np.arange(50), 20)
        z = rng.normal(size=1000) + rng.normal(size=50)[g]
        t = rng.exponential(size=1000) * np.exp(-0.7 * z + rng.normal(size=50)[g])
        data = cox.data({"t": np.minimum(t, 2), "d": t < 2, "z": z, "g": g}, "t", "d", ["z"], strata="g")
        found = cox.plan(data).approximation
        scores.append((found.theta - 0.7) / found.theta_sd)
    assert_standard_normal(scores)


def test_the_term_is_the_covariates_mean_over_those_at_risk_as_a_cell_begins():
    data = cox.data(dataset("heart"), "stop", "event", ["age", "transplant"], entry="start", strata="surgery")
    rows, grid = SurvivalRows.of(data), for_data(data, cells=None, follows_data=True)
    theta = np.array([0.03, -0.5])
    found = direction.risk_set_means(CoxFamily(rows=rows, centre=np.zeros(2), grid=grid, n_strata=2), theta)
    entry = grid.rounding.read(rows.time, rows.event, rows.entry)[0]
    for stratum in range(2):
        at_risk = (entry <= grid.edges[:-1, None]) & (grid.edges[:-1, None] < rows.time)
        risk = at_risk * (rows.stratum_index == stratum) * np.exp(rows.covariates @ theta)
        expected = risk @ rows.covariates / np.maximum(risk.sum(axis=1, keepdims=True), 1e-300)
        np.testing.assert_allclose(found[stratum], expected, atol=1e-9)


def test_a_fit_with_the_term_is_the_dense_models_posterior():
    idata = fit(cox.model(reference_data("split_rows")))
    dense = DenseCox(idata)
    assert "gamma_coef" in idata["posterior"]
    assert_same_posterior(idata, *dense.importance_sample())
    row, times = dataset("veteran_split")[:1], middles(dense.edges)
    cumulative = dense.row_rates(draws(idata), 0) @ overlap(dense.edges, 0, times).T
    assert_summarises(cox.predict(idata, row, times).squeeze(), np.exp(-cumulative), 0.95)


def test_plain_data_and_the_papers_prior_get_no_such_term():
    trial = cox.data(dataset("gbsg"), "rfstime", "status", ["hormon", "nodes"])
    assert "gamma_coef" not in cox.model(trial).named_vars
    assert "gamma_coef" not in cox.model(reference_data("split_rows"), RLProcess(2)).named_vars


def test_the_prior_expects_survival_curves_like_those_of_real_studies():
    model = cox.model(cox.data(dataset("gbsg"), "rfstime", "status"))
    prior = pm.sample_prior_predictive(2000, model=model, var_names=["level", "coef"], random_seed=0)
    prior["posterior"] = prior["prior"].to_dataset()
    hazard = cox.predict(prior, times=[200, 1000, 2000], kind="hazard", ci_prob=0.5)
    crude = 299 / dataset("gbsg")["rfstime"].sum()
    # Half of the prior's hazards lie within a factor of 30 of the crude rate, and under half within one of 2.
    factors = np.log(np.array([crude / hazard["lower"], hazard["upper"] / crude]))
    assert np.all((np.log(2) < factors) & (factors < np.log(30)))
