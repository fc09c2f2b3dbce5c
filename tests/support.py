"""What the tests of the models share."""

import json
import os
import subprocess
import sys
import textwrap
from functools import cache
from pathlib import Path

import arviz as az
import numpy as np
import pytensor
from pymc.pytensorf import rewrite_pregrad

from bvmzoo.experiments import sample
from bvmzoo.experiments.sampling import sample_plan
from bvmzoo.models import contract

REFERENCE = Path(__file__).parent / "reference"
STORED = Path(__file__).parent / "stored"
SOLVABLE = ["white_noise", "partially_linear", "symmetry", "alignment", "period"]
INTERPRETED = pytensor.Mode("py", "fast_compile")


def reference(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def fit(model, seed=1, **options):
    return sample(model, seed=seed, progressbar=False, cores=1, **options)


def fit_plan(plan, seed=1, **options):
    """The draws that `fit` gives, with no new graph. It serves tests that fit one kind of model many times."""
    idata = sample_plan(plan, seed=seed, cores=1, **options)
    assert not idata["sample_stats"]["diverging"].any()
    return idata


def simulated(name, n=300):
    """A model's module, and data from its ready truth."""
    module = contract.by_name(name)
    return module, module.simulate(module.truth(), n=n, seed=1)


@cache
def case(name, robust=None):
    """A model's module, a truth, 1,000 points from that truth, and their fit under the default prior."""
    module = contract.by_name(name)
    truth = module.truth(beta=2.5)
    data = module.simulate(truth, n=1000, seed=3)
    return module, truth, data, fit(module.model(data, robust=robust), log_likelihood=True)


def density(model, *, fused=True):
    """A function from a point to the log density and its gradient, through the kernel or row by row."""
    logp = rewrite_pregrad(model.logp()) if fused else sum((2 * x).sum() for x in model.logp(sum=False)) / 2
    free = sorted(model.value_vars, key=str)
    function = pytensor.function(free, [logp, *pytensor.grad(logp, free)], mode=INTERPRETED)

    def evaluate(point):
        with np.errstate(all="ignore"):
            value, *gradients = function(*(point[variable.name] for variable in free))
        return np.concatenate([np.ravel(x) for x in (value, *gradients)])

    return evaluate


def jittered(model, seed=0):
    rng = np.random.default_rng(seed)
    return {name: x + rng.uniform(-1, 1, x.shape) for name, x in model.initial_point().items()}


def assert_probability(indicator, expected):
    """The share of draws (chain, draw) that meet a condition is within 4 Monte Carlo errors."""
    ess = (
        min(az.ess(indicator.astype(float), method="mean"), indicator.size) if np.ptp(indicator * 1) else 100
    )
    assert abs(indicator.mean() - expected) < 4 * np.sqrt(expected * (1 - expected) / ess)


def assert_matches(idata, exact):
    """The draws of θ fall below the exact quantiles as often as they should."""
    for q in (0.05, 0.3, 0.5, 0.7, 0.95):
        below = (idata["posterior"]["theta"] < exact.quantile(q)).values
        for component in np.moveaxis(np.atleast_3d(below), 2, 0):
            assert_probability(component, q)


def assert_mean(values, expected, error=0.0):
    """The mean of draws (chain, draw) is within 4 Monte Carlo errors. `error` is that of the expected value."""
    values = np.asarray(values)
    own_error = values.std() / np.sqrt(min(az.ess(values, method="mean"), values.size))
    total_error = np.hypot(own_error, error)
    assert abs(values.mean() - expected) < 4 * total_error, f"{values.mean()} ± {total_error}, not {expected}"


def assert_moments(values, mean, sd):
    """Draws (chain, draw) have this mean and standard deviation, within 4 Monte Carlo errors."""
    scores = (np.asarray(values) - float(mean)) / float(sd)
    assert_mean(scores, 0)
    assert_mean(scores**2, 1)


def assert_weighted_moments(values, others, weights):
    """Draws (chain, draw) have the mean and variance of a weighted independent sample, given both errors."""
    centre = weights @ others
    for ours, theirs in [(values, others), ((values - centre) ** 2, (others - centre) ** 2)]:
        expected = weights @ theirs
        assert_mean(ours, expected, error=np.linalg.norm(weights * (theirs - expected)))


def assert_standard_normal(scores):
    """The mean and the variance are within 4 standard errors of 0 and 1.

    It takes 800 scores for that to exclude a variance that is 20% off. With fewer, add an exact check.
    """
    assert np.all(np.abs(np.mean(scores, axis=0)) < 4 / np.sqrt(len(scores)))
    assert np.all(np.abs(np.var(scores, axis=0) - 1) < 4 * np.sqrt(2 / len(scores)))


def assert_covers(hits, level):
    """The share of hits is within 4 binomial errors of the level."""
    tolerance = 4 * np.sqrt(level * (1 - level) / len(hits))
    assert tolerance < min(level, 1 - level), "Too few trials: all hits, or none, would pass."
    assert abs(np.mean(hits) - level) < tolerance, f"{np.mean(hits)} ± {tolerance / 4}, not {level}"


def assert_interval(lower, upper, values, level):
    """Each limit cuts off its share of the values, whose first axis is the draw. Rounding may move two draws."""
    tail, slack, blur = (1 - level) / 2, 2 / len(values), 1e-9 * np.abs(values[np.isfinite(values)]).max()
    for limit, share in [(np.asarray(lower), tail), (np.asarray(upper), 1 - tail)]:
        assert np.all((values < limit - blur).mean(axis=0) <= share + slack)
        assert np.all((values <= limit + blur).mean(axis=0) >= share - slack)


def assert_summarises(summary, curves, level):
    """A prediction has the mean and the limits of the curves (draw, point), and its band holds `level` of them."""
    blur = 1e-9 * np.abs(curves).max()
    np.testing.assert_allclose(summary["mean"], curves.mean(axis=0), rtol=1e-7, atol=blur)
    assert_interval(summary["lower"], summary["upper"], curves, level)
    inside = (summary["band_lower"].values - blur <= curves) & (curves <= summary["band_upper"].values + blur)
    assert_covers(inside.all(axis=1), level)


def run_python(script, *, cwd, memory=None, **environment):
    """Run a script in a new process and return what it prints. `memory` caps its address space, in bytes."""
    cap = f"import resource; resource.setrlimit(resource.RLIMIT_AS, ({memory},) * 2)\n" if memory else ""
    command = [sys.executable, "-c", cap + textwrap.dedent(script)]
    run = subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=600
    )
    assert run.returncode == 0, run.stderr[-3000:]
    return run.stdout


def within(value, expected, *, errors, error):
    """Whether a value lies within so many standard errors of what is expected, on either side."""
    return bool(np.all(np.abs(np.asarray(value) - expected) < errors * np.asarray(error)))
