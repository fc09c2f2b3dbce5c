"""Fits read by hand, and posteriors computed the slow and obvious way. No code is shared with the models."""

import json

import numpy as np
import xarray as xr
from scipy import stats
from scipy.interpolate import PchipInterpolator
from scipy.linalg import block_diag, cho_solve
from scipy.special import exprel, softmax
from support import assert_mean, assert_weighted_moments

from bvmzoo.priors import from_dict


def description(source):
    """The JSON that a fit, or a model, keeps about itself."""
    is_fit = isinstance(source, xr.DataTree)
    return json.loads(source["constant_data"]["recipe"].item() if is_fit else source.coords["recipe"][0])


def constant(idata, name):
    return idata["constant_data"][name].values


def draws(idata):
    """Each variable's draws, with the chains joined along the first axis."""
    return {name: np.concatenate(x.values) for name, x in idata["posterior"].data_vars.items()}


def by_chain(idata, values):
    """One value for each draw, as (chain, draw)."""
    return values.reshape(idata["posterior"].sizes["chain"], -1)


def process_of(idata):
    """The prior on f, which must be no mixture."""
    (component,) = description(idata)["terms"]["coef"]["components"]
    return from_dict(component["process"])


def basis(idata, u):
    """The functions that `coef` multiplies, as (term, point)."""
    return process_of(idata).design(u, idata["posterior"].sizes["term"]).T


def prior_index(idata, x, name="coef"):
    """Where the points x lie on the prior's axis [0, 1]: a monotone cubic through knots, maybe in log time."""
    unit, knots, values = description(idata)["terms"][name]["index"]

    def axis(points):
        elapsed = np.asarray(points) - knots[0]
        return np.log1p(elapsed / unit) if unit else elapsed

    return PchipInterpolator(axis(knots), values)(axis(x)).clip(0, 1)


def middles(edges):
    return (edges[1:] + edges[:-1]) / 2


def overlap(edges, start, stop):
    """The length that each interval (start, stop] shares with each cell, as (interval, cell)."""
    start, stop = np.reshape(start, (-1, 1)), np.reshape(stop, (-1, 1))
    return (np.minimum(stop, edges[1:]) - np.maximum(start, edges[:-1])).clip(0)


class DenseCox:
    """Cox's model written out cell by cell. `values` holds draws of the parameters, as `draws` gives them."""

    def __init__(self, idata):
        self.idata, self.edges = idata, constant(idata, "edges")
        self.waves = basis(idata, prior_index(idata, middles(self.edges)))
        self.waves -= basis(idata, middles(np.linspace(0, 1, 65))).mean(axis=1, keepdims=True)
        self.time, self.event = idata["observed_data"]["time"].values, constant(idata, "event")
        self.z = constant(idata, "covariates") - constant(idata, "centre")
        self.weight, self.offset = constant(idata, "weight"), constant(idata, "offset")
        self.stratum = constant(idata, "stratum_index").astype(int)

    def rates(self, values):
        """The hazard at the central covariates, as (draw, stratum, cell)."""
        logs = values["level"][..., None] + values["coef"] @ self.waves - np.log(np.ptp(self.edges))
        if "gamma_coef" in values:
            logs += (values["gamma_coef"] @ constant(self.idata, "gamma").T).reshape(logs.shape)
        if "jump_rate" in values:
            logs[..., constant(self.idata, "jump_cells").astype(int)] = values["jump_rate"]
        return np.exp(logs).reshape(len(logs), -1, logs.shape[-1])

    def row_rates(self, values, row):
        """One fitted row's hazard, as (draw, cell)."""
        relative = np.exp(values["theta"] @ self.z[row] + self.offset[row])
        return relative[:, None] * self.rates(values)[:, self.stratum[row]]

    def log_likelihoods(self, values):
        """Each row's term, as (draw, row). A tied event gives the probability of its interval, over its width."""
        entry, exit_ = constant(self.idata, "entry").copy(), self.time.copy()
        width = np.zeros(len(exit_))
        for start, end in constant(self.idata, "intervals").T:
            tied = (self.event > 0) & (start < self.time) & (self.time <= end)
            width[tied] = end - start
            # An entry or a censoring inside an interval moves to its start.
            entry[(start < entry) & (entry < end)] = start
            exit_[tied | ((start < self.time) & (self.time < end))] = start
        rates, exposure = self.rates(values), overlap(self.edges, entry, exit_)
        relative = np.exp(values["theta"] @ self.z.T + self.offset)

        terms = np.empty_like(relative)
        for stratum in np.unique(self.stratum):
            own = self.stratum == stratum
            terms[:, own] = -relative[:, own] * (rates[:, stratum] @ exposure[own].T)
        events = np.flatnonzero(self.event)
        cell = np.searchsorted(self.edges, exit_[events] + width[events] / 2) - 1
        hazard = relative[:, events] * rates[:, self.stratum[events], cell]
        terms[:, events] += np.log(hazard * exprel(-hazard * width[events]))
        return self.weight * terms

    def log_likelihood(self, values):
        return self.log_likelihoods(values).sum(axis=1)

    def prior(self):
        """The mean and precision of θ, the level and any coefficients of γ̂, under the default prior."""
        n_strata = self.stratum.max() + 1
        exposure = self.weight * np.exp(self.offset) @ (self.time - constant(self.idata, "entry"))
        level = np.log(self.weight @ self.event / exposure * np.ptp(self.edges))
        covariance = np.atleast_2d(np.cov(self.z.T, bias=True, aweights=self.weight))
        priors = {
            "theta": (np.zeros(len(covariance)), covariance / 16),
            "level": (np.full(n_strata, level), np.eye(n_strata) / (2 if n_strata == 1 else 3) ** 2),
            "gamma_coef": (np.zeros(len(covariance)), np.eye(len(covariance))),
        }
        return {name: prior for name, prior in priors.items() if name in self.idata["posterior"]}

    def assert_balanced(self):
        """The log posterior's slope in θ and in the level has mean 0, and covariance −1 with that parameter.

        Both follow from integration by parts, so they hold however far the posterior is from a normal one.
        """
        values = draws(self.idata)
        for name, (mean, precision) in self.prior().items():
            own = values[name].reshape(len(values[name]), -1)
            for j, step in enumerate(1e-4 * np.diag(own.std(axis=0))):
                above, below = (
                    self.log_likelihood(values | {name: (own + move).reshape(values[name].shape)})
                    for move in (step, -step)
                )
                slope = (above - below) / (2 * step[j]) - (own - mean) @ precision[j]
                assert_mean(by_chain(self.idata, slope), 0)
                assert_mean(by_chain(self.idata, slope * (own[:, j] - own[:, j].mean())), -1)

    def importance_sample(self):
        return importance_sample(self.idata, self.log_likelihood, stats.norm(np.log(3), 1), self.prior())


def expansion(function, centre, steps):
    """The gradient and minus the Hessian, by central differences. The function takes points as rows."""
    size, moves = len(centre), np.diag(steps)
    i, j = np.triu_indices(size)
    pairs = moves[i] + moves[j]
    bends = np.empty((size, size))
    bends[i, j] = bends[j, i] = (
        function(centre + pairs) + function(centre - pairs) - 2 * function(centre[None])
    )
    alone = np.diag(bends) / 4
    hessian = (bends - alone - alone[:, None]) / (2 * np.outer(steps, steps))
    return (function(centre + moves) - function(centre - moves)) / (2 * steps), -hessian


def importance_sample(idata, log_likelihood, log_scale, others, count=5000):
    """Independent draws of a posterior with a learned scale, and their weights.

    The proposal is the posterior that a quadratic log-likelihood would give, with Student's tails.
    The fit only says where to expand, so the weights would undo a mistake in it.

    Args:
        idata: A fit.
        log_likelihood: Takes draws of the parameters by name, and gives one value for each.
        log_scale: The prior of the log scale. Given the scale, `coef` is N(0, (scale × the process's sd)²).
        others: The mean and the precision of every other parameter's normal prior, by name.
        count: The number of draws.
    """
    rng, fitted = np.random.default_rng(0), draws(idata)
    shapes = {name: fitted[name].shape[1:] for name in (*others, "coef")}
    flat = np.column_stack([fitted[name].reshape(len(fitted[name]), -1) for name in shapes])
    ends = np.cumsum([int(np.prod(shape)) for shape in shapes.values()])

    def named(points):
        parts = np.split(points, ends[:-1], axis=1)
        return {name: part.reshape(-1, *shapes[name]) for name, part in zip(shapes, parts, strict=True)}

    # The work is in units of each parameter's spread, about its mean.
    centre, unit = flat.mean(axis=0), flat.std(axis=0)
    zero = np.zeros(len(centre))
    slope, curvature = expansion(lambda x: log_likelihood(named(centre + unit * x)), zero, zero + 1e-3)
    eigenvalues, vectors = np.linalg.eigh(curvature)
    curvature = vectors * eigenvalues.clip(0) @ vectors.T
    coef_sd = np.broadcast_to(process_of(idata).sd(shapes["coef"][-1]), shapes["coef"]).ravel()
    prior_mean = (np.concatenate([*(mean for mean, _ in others.values()), 0 * coef_sd]) - centre) / unit

    # The log scale is summed over an even grid, which is all but exact for so smooth a function.
    nodes = log_scale.mean() + log_scale.std() * np.linspace(-5, 5, 101)
    laws, log_evidence = [], []
    for node in nodes:
        blocks = [*(precision for _, precision in others.values()), np.diag((np.exp(node) * coef_sd) ** -2)]
        precision = block_diag(*blocks) * np.outer(unit, unit)
        root = np.linalg.cholesky(curvature + precision)
        mode = cho_solve((root, True), slope + precision @ prior_mean)
        normaliser = log_scale.logpdf(node) - len(coef_sd) * node - np.log(np.diag(root)).sum()
        laws.append((precision, root, mode, normaliser))
        gap = mode - prior_mean
        log_evidence.append(normaliser + slope @ mode - (mode @ curvature @ mode + gap @ precision @ gap) / 2)

    shares, student = softmax(0.7 * np.array(log_evidence)), stats.multivariate_t(zero, df=4 * len(zero))
    chosen = np.sort(rng.choice(len(nodes), count, p=shares))
    points = student.rvs(count, random_state=rng)
    log_weights = -student.logpdf(points) - np.log(shares[chosen])
    for index in np.unique(chosen):
        (precision, root, mode, normaliser), own = laws[index], chosen == index
        points[own] = mode + np.linalg.solve(root.T, points[own].T).T
        gaps = points[own] - prior_mean
        log_weights[own] += normaliser - np.vecdot(gaps @ precision, gaps) / 2
    values = named(centre + unit * points)
    weights = softmax(log_weights + log_likelihood(values))
    assert 1 / (weights @ weights) > count / 10, "The weights are too uneven to test anything."
    return values | {"scale": np.exp(nodes[chosen])}, weights


def assert_same_posterior(idata, values, weights):
    """Each component of θ, and the log scale, have the mean and variance of the weighted sample."""
    fitted = draws(idata)
    ours, theirs = (np.column_stack([x["theta"], np.log(x["scale"])]) for x in (fitted, values))
    for own, other in zip(ours.T, theirs.T, strict=True):
        assert_weighted_moments(by_chain(idata, own), other, weights)
