"""Verdicts and studies for models from outside the zoo. benchmarks/any_model.py measures their coverage."""

import numpy as np
import pymc as pm
import pytest
from outside_models import MODELS, VERDICTS
from scipy import stats
from support import assert_covers

from bvmzoo.experiments import Simulation, compare, coverage, load_study
from bvmzoo.experiments.sampling import program


# These models are not whitened, so their nuisances mix slowly. `compare` checks θ's own chains.
@pytest.mark.filterwarnings("ignore::bvmzoo.experiments.SamplingWarning")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.long
def test_each_fault_gets_its_verdict(name):
    found = {}
    for case in VERDICTS:
        simulation = MODELS[name].simulation(case)
        fit, gaussian = simulation.replicate(1000, data_seed=0, fit_seed=1, draws=2000, chains=2)
        found[case] = compare(fit, gaussian, simulation.var_name)["verdict"].item()
    assert found == VERDICTS


def twice_as_noisy(n, rng):
    return rng.normal(1, 2, n)


def unit_noise(y):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mean", y.mean(), 100 * y.std()), 1, observed=y)
    return model


@pytest.mark.long
def test_two_functions_make_a_study_with_one_program(tmp_path, monkeypatch):
    compiled, original = [], program.Program
    monkeypatch.setattr(program, "Program", lambda graph: compiled.append(graph) or original(graph))
    simulation = Simulation(twice_as_noisy, unit_noise, theta=1, var_name="mean")
    options = {"ci_prob": 0.8, "workers": 1, "progressbar": False, "out": tmp_path}
    result = coverage(simulation, 100, reps=100, **options)
    assert (len(compiled), result["failed"].item()) == (1, 0)
    too_narrow = 2 * stats.norm.cdf(stats.norm.ppf(0.9) / 2) - 1
    for name, level in [
        ("coverage", too_narrow),
        ("gaussian_coverage", too_narrow),
        ("robust_coverage", 0.8),
    ]:
        assert_covers(np.arange(100) < round(100 * result[name].item()), level)
    assert load_study(tmp_path)["coverage"] == result["coverage"]
    with pytest.raises(ValueError, match="takes no alpha="):
        coverage(simulation, 100, alpha=2)
