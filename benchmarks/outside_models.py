"""Five models from outside the zoo, written as a PyMC or Bambi user would. θ is 0.5 in all of them.

In each, θ's covariate depends on the nuisance, so a prior that smooths the nuisance too much biases θ.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

from bvmzoo.experiments import Simulation

THETA = 0.5
GROUPS = 20
# Each case, and the verdict that it should get.
VERDICTS = {"sound": "close", "oversmoothing": "far", "repeated rows": "misspecified"}


def confounded(n, rng):
    """Rows in which both the covariate z and the nuisance are functions of x."""
    x = rng.permutation(np.linspace(0, 1, n))
    wave = np.sin(3 * np.pi * x)
    return pd.DataFrame({"x": x, "z": 0.35 * wave + rng.normal(size=n), "nuisance": wave})


def binary_rows(n, rng):
    rows = confounded(n, rng)
    return rows.assign(y=rng.binomial(1, expit(THETA * rows["z"] + rows["nuisance"])))


def count_rows(n, rng):
    rows = confounded(n, rng)
    return rows.assign(y=rng.poisson(np.exp(THETA * rows["z"] + 0.5 * rows["nuisance"])))


def grouped_rows(n, rng):
    effects, g = np.linspace(-1.5, 1.5, GROUPS), np.arange(n) % GROUPS
    z = 0.5 * effects[g] + rng.normal(size=n)
    return pd.DataFrame({"g": g, "z": z, "y": THETA * z + effects[g] + rng.normal(size=n)})


def spectrum_rows(n, rng):
    """An emission line of height θ, on a continuum that is curved beneath it."""
    x = np.linspace(-1, 1, n)
    line = THETA * np.exp(-0.5 * ((x - 0.1) / 0.05) ** 2)
    return pd.DataFrame({"x": x, "y": line + 1 + 0.1 * np.cos(np.pi * x) + rng.normal(0, 0.1, n)})


def normal_rows(n, rng):
    rows = confounded(n, rng)
    return rows.assign(y=THETA * rows["z"] + rows["nuisance"] + rng.normal(size=n))


def hsgp_predictor(rows, oversmooth):
    typical_length = pm.Data("typical_length", 3.0 if oversmooth else 0.2)
    typical_height = pm.Data("typical_height", 0.3 if oversmooth else 1.0)
    length = pm.LogNormal("length", np.log(typical_length), 0.1)
    height = pm.LogNormal("height", np.log(typical_height), 0.1)
    process = pm.gp.HSGP(m=[12], c=1.5, cov_func=height**2 * pm.gp.cov.Matern52(1, ls=length))
    basis, spread = process.prior_linearized(rows[["x"]].to_numpy())
    function = basis @ (spread * pm.Normal("weights", size=12))
    return pm.Normal("intercept", 0, 2) + pm.Normal("theta", 0, 2) * rows["z"].to_numpy() + function


def logistic(rows, oversmooth=False):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=hsgp_predictor(rows, oversmooth), observed=rows["y"])
    return model


def poisson(rows, oversmooth=False):
    with pm.Model() as model:
        pm.Poisson("y", np.exp(hsgp_predictor(rows, oversmooth)), observed=rows["y"])
    return model


def varying_intercepts(rows, oversmooth=False):
    """Non-centred. The sound model has each group's mean of z as a predictor of its intercept."""
    g, z = rows["g"].to_numpy(), rows["z"].to_numpy()
    group_means = rows.groupby("g")["z"].mean().to_numpy()
    with pm.Model() as model:
        typical = pm.Data("typical", 0.01 if oversmooth else 1.0)
        spread = pm.LogNormal("spread", np.log(typical), 0.2)
        predicted = pm.Normal("mean", 0, 2) + 2 * typical * pm.Normal("between") * group_means
        intercepts = predicted + spread * pm.Normal("offsets", size=GROUPS)
        mean = intercepts[g] + pm.Normal("theta", 0, 2) * z
        pm.Normal("y", mean, pm.HalfNormal("noise", 2), observed=rows["y"])
    return model


def emission_line(rows, oversmooth=False):
    x = rows["x"].to_numpy()
    with pm.Model() as model:
        curvature = pm.Data("typical", 0.001 if oversmooth else 0.2) * pm.Normal("curvature", size=4)
        continuum = pm.Normal("level", 1, 1) + np.polynomial.legendre.legvander(x, 4)[:, 1:] @ curvature
        centre, width = pm.Uniform("centre", 0, 0.2), pm.LogNormal("width", np.log(0.05), 0.5)
        line = pm.HalfNormal("theta", 2) * np.exp(-0.5 * ((x - centre) / width) ** 2)
        pm.Normal("y", continuum + line, pm.HalfNormal("noise", 1), observed=rows["y"])
    return model


def from_bambi(rows, oversmooth=False):
    import bambi

    spline = "bs(x, df=8)"
    priors = {spline: bambi.Prior("Normal", mu=0, sigma=0.01 if oversmooth else 3)}
    model = bambi.Model(f"y ~ z + {spline}", rows, priors=priors)
    model.build()
    return model.backend.model


def repeated(simulate, n, rng):
    """A quarter as many rows, each of them four times."""
    rows = simulate(n // 4, rng)
    return rows.loc[rows.index.repeat(4)]


def row_labels(rows):
    return rows.index


class Outside(NamedTuple):
    simulate: Callable
    build: Callable
    var_name: str = "theta"

    def simulation(self, case):
        is_repeated = case == "repeated rows"
        return Simulation(
            partial(repeated, self.simulate) if is_repeated else self.simulate,
            partial(self.build, oversmooth=case == "oversmoothing"),
            theta=THETA,
            var_name=self.var_name,
            cluster=row_labels if is_repeated else None,
        )


MODELS = {
    "logistic": Outside(binary_rows, logistic),
    "poisson": Outside(count_rows, poisson),
    "varying intercepts": Outside(grouped_rows, varying_intercepts),
    "emission line": Outside(spectrum_rows, emission_line),
    "bambi": Outside(normal_rows, from_bambi, var_name="z"),
}
