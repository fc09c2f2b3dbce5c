"""A model with two smooths and a group effect, built from the public parts, against its dense posterior."""

import numpy as np
from oracles import draws, prior_index
from scipy import special, stats
from support import assert_moments, fit

from bvmzoo.models import AdditiveModel, GroupEffect, Linear, Smooth
from bvmzoo.priors import RLProcess

PROCESS = RLProcess(1.5, scale="learn", n_terms=10)
MODEL = AdditiveModel("y", [Linear("z"), Smooth("a", PROCESS), Smooth("b", PROCESS), GroupEffect("site")])
SCALES = ["s_a_scale", "s_b_scale", "group_sd", "noise"]


def test_two_smooths_and_a_group_effect_match_the_dense_posterior():
    rng = np.random.default_rng(0)
    a, b, site = rng.random(300), rng.exponential(size=300), rng.integers(12, size=300)
    z = np.sin(4 * a) + rng.normal(size=12)[site] + rng.normal(size=300)
    y = 0.5 * z + np.cos(6 * a) + np.sqrt(b) + rng.normal(0, 0.7, 12)[site] + rng.normal(0, 0.5, 300)
    data = MODEL.data({"y": y, "z": z, "a": a, "b": b, "site": site})
    idata = fit(MODEL.model(data, robust=False), draws=2500)
    assert not idata["sample_stats"]["diverging"].any()

    # The columns are θ, the level, ten terms of each smooth and twelve groups, each times its prior sd at scale 1.
    unit = 10 * y.std() / z.std()
    waves = [
        PROCESS.design(prior_index(idata, x, name), 10) for x, name in [(a, "s_a_coef"), (b, "s_b_coef")]
    ]
    design = np.c_[
        unit * (z - z.mean()), np.full(300, 10 * y.std()), *waves * PROCESS.sd(10), np.eye(12)[site]
    ]
    hyperprior = stats.norm(np.log(y.std()) + np.array([0, 0, -1, -np.log(3)]), [2, 2, 1, 2.5])

    # Given the four scales the posterior is normal. The fit only says where to put a grid over them.
    logs = np.log([draws(idata)[name] for name in SCALES])
    axes = logs.mean(axis=1)[:, None] + logs.std(axis=1)[:, None] * np.linspace(-5, 5, 9)
    nodes = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 4)
    prior_sd = np.repeat(np.exp(np.c_[np.zeros(len(nodes)), nodes[:, :3]]), [2, 10, 10, 12], axis=1)
    gain, residual = np.exp(-2 * nodes[:, 3:]), y - y.mean()
    covariance = np.linalg.inv(gain[..., None] * (design.T @ design) + np.eye(34) / prior_sd[..., None] ** 2)
    mean = gain * (covariance @ (residual @ design))
    log_weights = 0.5 * np.linalg.slogdet(covariance)[1] - np.log(prior_sd).sum(axis=1) - 300 * nodes[:, 3]
    log_weights += hyperprior.logpdf(nodes).sum(axis=1) - 0.5 * gain[:, 0] * (
        (residual - mean @ design.T) @ residual
    )
    weights = special.softmax(log_weights)

    def assert_same(values, means, variances):
        spread = np.sqrt(weights @ (variances + (means - weights @ means) ** 2))
        assert_moments(values, weights @ means, spread)

    posterior = idata["posterior"]
    assert_same(posterior["theta"][..., 0] / unit, mean[:, 0], covariance[:, 0, 0])
    assert_same((posterior["level"] - y.mean()) / (10 * y.std()), mean[:, 1], covariance[:, 1, 1])
    assert_same(posterior["s_a_coef"][..., 2] / PROCESS.sd(10)[2], mean[:, 4], covariance[:, 4, 4])
    assert_same(posterior["s_b_coef"][..., 1] / PROCESS.sd(10)[1], mean[:, 13], covariance[:, 13, 13])
    assert_same(posterior["group_effect"][..., 5], mean[:, 27], covariance[:, 27, 27])
    for name, values in zip(SCALES, nodes.T, strict=True):
        assert_same(np.log(posterior[name]), values, 0)
