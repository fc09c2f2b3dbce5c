"""The searches that precede sampling, each against a dense or a closed-form answer."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import integrate, special, stats
from scipy.linalg import block_diag

from bvmzoo.models import Block, Normal
from bvmzoo.models._approx import evidence, ladder, laplace, newton
from bvmzoo.models._approx.quadratic import Quadratic, conditionals_at, follow
from bvmzoo.models._terms.function import Ladder
from bvmzoo.priors import RLProcess

RNG = np.random.default_rng(0)
ROOT = np.triu(RNG.normal(size=(2, 2))) + 2 * np.eye(2)
# θ, a shared function, and then a function and a level in each of three groups.
BLOCKS = [
    Block(name="theta", coords={"covariate": 2}, precision_root=ROOT),
    Block(name="shared", coords={"term": 3}, sd=np.array([1, 0.1, 1e-4]), loc=0.5),
    Block(name="own", coords={"group": 3, "own_term": 2}, sd=np.array([2, 0.3]), grouped=True),
    Block(name="level", coords={"group": 3}, sd=4.0, loc=-1.0, grouped=True),
]
LOG_SCALES = [0, 0.7, -0.4, 0]
GROUP = np.arange(60) % 3
SHARED, OWN, Y = RNG.normal(size=(60, 5)), np.c_[RNG.normal(size=(60, 2)), np.ones(60)], RNG.normal(size=60)
IN_GROUP = np.eye(3)[GROUP]
DESIGN = np.c_[SHARED, (IN_GROUP[..., None] * OWN[:, None, :2]).reshape(60, -1), IN_GROUP]


def regression_at(coefs):
    residual = Y - DESIGN @ np.concatenate([np.ravel(coef) for coef in coefs])
    own = IN_GROUP.T[..., None] * OWN
    return Quadratic(
        value=-0.5 * residual @ residual,
        gradient=residual @ SHARED,
        information=SHARED.T @ SHARED,
        group_gradient=residual @ own,
        cross_information=own.mT @ SHARED,
        group_information=own.mT @ own,
    )


def dense_prior(log_scales):
    mean = np.concatenate([block.prior_mean.ravel() for block in BLOCKS])
    sds = [
        np.exp(x) * np.broadcast_to(block.sd, block.shape)
        for block, x in zip(BLOCKS, log_scales, strict=True)
    ]
    return mean, block_diag(np.linalg.inv(ROOT.T @ ROOT), *(np.diag(sd.ravel() ** 2) for sd in sds[1:]))


def test_integrating_block_by_block_gives_the_dense_mode_and_covariance():
    start = [block.prior_mean + np.multiply(block.sd, RNG.normal(size=block.shape)) for block in BLOCKS]
    conditionals = conditionals_at(regression_at(start), BLOCKS, start, LOG_SCALES)
    moves = follow(conditionals, [(each.pull / each.precision)[..., None] for each in conditionals])
    steps = [(each.rotation @ move).ravel() for each, move in zip(conditionals, moves, strict=True)]

    mean, prior = dense_prior(LOG_SCALES)
    gain = prior @ DESIGN.T @ np.linalg.inv(DESIGN @ prior @ DESIGN.T + np.eye(60))
    found = np.concatenate([coef.ravel() for coef in start]) + np.concatenate(steps)
    np.testing.assert_allclose(found, mean + gain @ (Y - DESIGN @ mean), rtol=1e-9)
    theta = conditionals[0]
    covariance = theta.rotation[0] / theta.precision[0] @ theta.rotation[0].T
    np.testing.assert_allclose(covariance, (prior - gain @ DESIGN @ prior)[:2, :2], rtol=1e-9)


def test_the_evidence_of_a_normal_model_is_its_marginal_density():
    likelihood = SimpleNamespace(expand=regression_at, value=lambda coefs: regression_at(coefs).value)
    mean, prior = dense_prior(np.zeros(4))
    marginal = stats.multivariate_normal(DESIGN @ mean, DESIGN @ prior @ DESIGN.T + np.eye(60))
    expected = marginal.logpdf(Y) + 30 * np.log(2 * np.pi)
    assert laplace.find_mode(likelihood, BLOCKS).evidence == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("start", [Normal(0.0, 2.0), Normal(-20.0, 0.01), Normal(1.1, 1e-4)])
def test_the_scale_search_finds_a_log_gamma_law_from_any_start(start):
    # The second scale is normal about a tenth of the first, and the third is known.
    def log_density(first, second, known):
        joint = stats.loggamma(40).logpdf(first)[:, None] + stats.norm.logpdf(
            second, 0.1 * first[:, None], 0.3
        )
        return joint[..., None] + known

    found = evidence.search(log_density, [start, Normal(0.0, 1.0), Normal(5.0, 0.0)])
    mean, variance = special.digamma(40), special.polygamma(1, 40)
    expected = [(mean, np.sqrt(variance)), (0.1 * mean, np.sqrt(0.09 + 0.01 * variance)), (5, 0)]
    assert found.settled
    np.testing.assert_allclose(found.laws, expected, rtol=0.01)
    assert found.log_integral == pytest.approx(5, abs=0.01)


def test_a_learned_scale_is_the_mean_of_its_posterior():
    means = np.random.default_rng(1).normal(0, 2, 30)
    block = Block(name="effect", coords={"group": 30}, scale=Normal(0.0, 1.0), grouped=True)

    def expand(coefs):
        residual = means - coefs[0]
        shared = Quadratic.ungrouped(-0.5 * residual @ residual, np.zeros(0), np.eye(0))
        return shared._replace(
            group_gradient=residual[:, None],
            cross_information=np.zeros((30, 1, 0)),
            group_information=np.ones((30, 1, 1)),
        )

    def density(x):
        return stats.norm.pdf(x) * np.prod(
            np.sqrt(2 * np.pi) * stats.norm.pdf(means, 0, np.hypot(1, np.exp(x)))
        )

    total, first = (integrate.quad(lambda x, k=k: x**k * density(x), -3, 3, epsabs=0)[0] for k in (0, 1))
    found = laplace.find_mode(
        SimpleNamespace(expand=expand, value=lambda coefs: expand(coefs).value), [block]
    )
    assert found.scales[0].loc == pytest.approx(first / total, abs=1e-3)
    assert found.evidence == pytest.approx(np.log(total), abs=1e-3)


def test_newton_halves_the_steps_of_each_problem_in_a_batch():
    # Newton's full step diverges on −√(1 + x²) from beyond |x| = 1.
    peaks = np.array([[0.0], [3.0], [-40.0]])

    def objective(x):
        return -np.hypot(1, x - peaks)[:, 0]

    def propose(x, state):
        gap = x - peaks
        gain = (gap**2 * np.hypot(1, gap))[:, 0]
        return newton.Step(
            -gap * (1 + gap**2), gain, objective(x), objective, bool(np.all(gain < 1e-16)), state
        )

    point, last = newton.maximise(propose, np.full((3, 1), 0.5), None)
    assert last.is_last
    np.testing.assert_allclose(point, peaks, atol=1e-8)


def test_the_ladder_returns_to_a_function_once_another_has_grown():
    def fit(sizes, smaller):
        # The first function's detail shows only when the second has 64 terms.
        first, second = sizes
        gain = min(second, 64) + (min(first, 32) if second >= 64 else 0)
        return SimpleNamespace(sizes=list(sizes), evidence=gain, freedom=1.0, theta=0.0, theta_sd=1.0)

    steps = Ladder([16, 32, 64, 128, 256]), RLProcess(1)
    assert ladder.climb([steps, steps], fit).sizes == [32, 64]
