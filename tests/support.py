"""What the tests of the models share."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import arviz as az
import numpy as np
import pytensor
from pymc.pytensorf import rewrite_pregrad

from bvmzoo.experiments import sample

REFERENCE = Path(__file__).parent / "reference"
STORED = Path(__file__).parent / "stored"
INTERPRETED = pytensor.Mode("py", "fast_compile")


def reference(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def fit(model, seed=1, **options):
    return sample(model, seed=seed, progressbar=False, cores=1, **options)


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


def assert_standard_normal(scores):
    """The mean and the variance are within 4 standard errors of 0 and 1."""
    assert np.all(np.abs(np.mean(scores, axis=0)) < 4 / np.sqrt(len(scores)))
    assert np.all(np.abs(np.var(scores, axis=0) - 1) < 4 * np.sqrt(2 / len(scores)))


def assert_covers(hits, level=0.95):
    """The share of hits is within 3 binomial errors of the level."""
    assert abs(np.mean(hits) - level) <= 3 * np.sqrt(level * (1 - level) / len(hits))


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
