"""Small models that meet the contract, with answers in closed form."""

import os
import time
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import signal, stats

from bvmzoo.models.contract import PriorDraw
from bvmzoo.models.records import ExactPosterior, Gaussian


def tree(theta, labels=None, dim="covariate", diverging=None):
    """A fit from draws, as chains × draws, or chains × draws × components."""
    dims = ("chain", "draw", dim)[: np.ndim(theta)]
    groups = {"posterior": xr.Dataset({"theta": (dims, theta)}, {dim: labels} if labels else None)}
    if diverging is not None:
        groups["sample_stats"] = xr.Dataset({"diverging": (dims[:2], diverging)})
    return xr.DataTree.from_dict(groups)


def normal_chains(rng, shape=(4, 1000), rho=0.0):
    """Stationary AR(1) chains whose marginal law is N(0, 1)."""
    noise = rng.normal(size=(shape[0], shape[1] + 200, *shape[2:]))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1)[:, 200:]


def exact_normal(mean, sd, **keywords):
    score = np.linspace(-8, 8, 801)
    grid = np.reshape(mean, (-1, 1)) + np.reshape(sd, (-1, 1)) * score
    return ExactPosterior.of(grid, np.broadcast_to(-(score**2) / 2, grid.shape), **keywords)


@dataclass(frozen=True)
class Truth:
    theta: object
    beta: float = 2.0


@dataclass(frozen=True)
class Sampled:
    """The mean of n draws from N(θ, 1). A prior is the precision of a centred Gaussian, by default 1."""

    labels: tuple | None = None
    period: float | None = None

    def data(self, mean, n):
        return xr.Dataset({"x": ("component", np.atleast_1d(mean))}, attrs={"n": n})

    def truth(self, beta=2.0, theta=0.3):
        return Truth(theta, beta)

    def simulate(self, truth, n, seed=None):
        return self.data(np.random.default_rng(seed).normal(truth.theta, n**-0.5), n)

    def model(self, data, prior=None, theta_prior=None):
        import pymc as pm

        with pm.Model() as model:
            theta = pm.Normal("theta", 0, tau=prior or 1.0)
            pm.Normal("x", theta, tau=pm.Data("n", float(data.n)), observed=pm.Data("seen", data.x.values))
        return model

    def predict(self, idata):
        theta = idata.posterior["theta"]
        lower, upper = (theta.quantile(q).item() for q in (0.025, 0.975))
        ends = {"lower": lower, "upper": upper, "band_lower": lower, "band_upper": upper}
        return xr.Dataset({"mean": theta.mean(), **ends})

    def efficient_gaussian(self, data, truth=None):
        covariance = np.eye(data.x.size) / data.n
        return Gaussian.of(data.x.values, covariance, labels=self.labels, period=self.period)

    def moments(self, data, prior):
        precision = data.n + (1.0 if prior is None else prior)
        return data.n * data.x.values / precision, precision**-0.5

    def prior_draw(self, n, seed=None, prior=None):
        return PriorDraw(Truth(np.random.default_rng(seed).normal(0, (prior or 1.0) ** -0.5)), prior, None)


class Location(Sampled):
    def exact_posterior(self, data, prior=None):
        return exact_normal(*self.moments(data, prior), labels=self.labels, period=self.period)

    def paper_prior(self, alpha, tied=True):
        return alpha if tied else 100 * alpha

    def in_proved_region(self, alpha, beta):
        return 1.5 < alpha < 2 * beta - 1.5


class Fragile(Location):
    """Refuses data whose mean is below θ₀, which is half of them."""

    def efficient_gaussian(self, data, truth=None):
        if data.x.item() < truth.theta:
            raise ValueError("There are no events.")
        return super().efficient_gaussian(data)


class Slow(Location):
    """Lasts long enough to be interrupted. It notes who ran each replication in the folder TOY_LOG."""

    def simulate(self, truth, n, seed=None):
        if "TOY_LOG" in os.environ:
            with open(os.path.join(os.environ["TOY_LOG"], str(os.getpid())), "a") as log:
                log.write(".")
            time.sleep(0.02)
        return super().simulate(truth, n, seed)


class Shrinking(Location):
    """Its distances are n^(−α/(2α+1)) times a lognormal posterior draw and a lognormal factor of the data."""

    def distances(self, data, truth, prior=None, fit=None, draws=500, seed=None):
        noise = 0.1 * (data.x.item() - truth.theta) * np.sqrt(data.n)
        spread = 0.2 * stats.norm.ppf((np.arange(draws) + 0.5) / draws)
        l2 = data.n ** (-prior / (2 * prior + 1)) * np.exp(noise + spread)
        return xr.Dataset({"l2": ("draw", l2), "sup": ("draw", 3 * l2)})

    def rate_bounds(self, truth, prior, n):
        exponent = prior / (2 * prior + 1)
        rate = np.asarray(n, dtype=float) ** -exponent
        return xr.Dataset(
            {"upper": ("n", 2 * rate), "lower": ("n", 0.8 * rate), "exponent": exponent}, {"n": n}
        )


location, fragile, slow, shrinking = Location(), Fragile(), Slow(), Shrinking()
