"""The posterior mode by Newton's method, with each scale set by Laplace's approximation to its evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bvmzoo.models._approx import evidence, newton
from bvmzoo.models._approx.approximation import UNSCALED, Approximation
from bvmzoo.models._approx.quadratic import Conditional, Quadratic, follow
from bvmzoo.models._inputs import alerts
from bvmzoo.models._terms.term import Block, Normal


class Likelihood(Protocol):
    """A concave log-likelihood of some blocks' coefficients. With unknown noise, it is −RSS/2."""

    def value(self, coefs: Sequence[np.ndarray]) -> float: ...

    def expand(self, coefs: Sequence[np.ndarray]) -> Quadratic: ...


class Noise(NamedTuple):
    """An unknown σ, under which the log-likelihood is −RSS/2σ² − n log σ.

    Attributes:
        prior: The prior of log σ.
        n_rows: n.
        least: The σ below which rounding error would take over.
    """

    prior: Normal
    n_rows: float
    least: float

    @classmethod
    def below(cls, spread: float, *, n_rows: float) -> Noise:
        """A wide prior for the noise of responses that have this standard deviation."""
        return cls(Normal(np.log(spread / 3), 2.5), n_rows, least=spread * 10**-5.5)


def exact_fit_error() -> ValueError:
    return ValueError(
        "The data fit exactly, or their noise is too small beside the signal to compute with. "
        "Give a larger noise=, or add a little noise to them."
    )


class _Scale(NamedTuple):
    """A log scale during the search.

    Attributes:
        law: Its posterior so far.
        change: Its last move.
        reach: The longest move that it may make.
        averaging: What averaging over its prior adds to the log evidence at its present value.
    """

    law: Normal
    change: float = 0.0
    reach: float = 1.5
    averaging: float = 0.0

    def moved(self, log_evidence: Callable[[np.ndarray], np.ndarray], prior: Normal) -> _Scale:
        """A step towards the centre of its posterior."""
        found = evidence.search(
            lambda logs: log_evidence(logs) + evidence.log_normal(prior, logs), [self.law]
        )
        (target,) = found.laws
        gap = target.loc - self.law.loc
        # A scale that overshot could swing to and fro for ever.
        reach = self.reach / 2 if gap * self.change < 0 else self.reach
        change = min(max(gap, -reach), reach)
        law = Normal(self.law.loc + change, target.sd)
        return _Scale(law, change, reach, averaging=found.log_integral - log_evidence(np.array([law.loc]))[0])

    @property
    def rests(self) -> bool:
        return abs(self.change) <= min(0.05, self.law.sd / 4)


class _State(NamedTuple):
    """What one step of the search hands to the next. `evidence` is at the present scales and noise."""

    scales: Sequence[_Scale]
    noise: _Scale
    conditionals: Sequence[Conditional] = ()
    evidence: float = 0.0

    @property
    def freedom(self) -> float:
        return sum(conditional.freedom for conditional in self.conditionals)


@dataclass(frozen=True)
class _Search:
    likelihood: Likelihood
    blocks: Sequence[Block]
    noise: Noise | None
    holds_theta: bool

    def coefs(self, point: np.ndarray) -> list[np.ndarray]:
        """A flat point, as each block's coefficients."""
        pieces = np.split(point, np.cumsum([block.size for block in self.blocks[:-1]], dtype=int))
        return [piece.reshape(block.shape) for piece, block in zip(pieces, self.blocks, strict=True)]

    def step(self, point: np.ndarray, state: _State) -> newton.Step[_State]:
        """Update the noise and the scales, and propose Newton's step under them."""
        coefs = self.coefs(point)
        quadratic = self.likelihood.expand(coefs)
        noise = self._noise(state, squares=-2 * quadratic.value)
        gain = np.exp(-2 * noise.law.loc)
        state = self._integrate(quadratic.times(gain), coefs, state._replace(noise=noise))
        conditionals = state.conditionals
        pushes = [(each.pull / each.precision)[..., None] for each in conditionals]
        if self.holds_theta:
            pushes[0] = 0 * pushes[0]
        moves = follow(conditionals, pushes)
        steps = [each.rotation @ move for each, move in zip(conditionals, moves, strict=True)]
        rise = sum(np.sum(each.pull * push[..., 0]) for each, push in zip(conditionals, pushes, strict=True))

        def objective(trial: np.ndarray) -> float:
            tried = self.coefs(trial)
            return gain * self.likelihood.value(tried) + self._log_prior(conditionals, tried)

        return newton.Step(
            direction=np.concatenate([step.ravel() for step in steps]),
            gain=rise,
            height=gain * quadratic.value + self._log_prior(conditionals, coefs),
            objective=objective,
            is_last=rise < 2e-3 and all(scale.rests for scale in (noise, *state.scales)),
            state=state,
        )

    def _log_prior(self, conditionals: Sequence[Conditional], coefs: Sequence[np.ndarray]) -> float:
        total = 0.0
        for block, conditional, coef in zip(self.blocks, conditionals, coefs, strict=True):
            position = conditional.inverse @ (coef - block.prior_mean).reshape(*conditional.score.shape, 1)
            total -= 0.5 * conditional.prior_precision * np.sum(position**2)
        return total

    def _noise(self, state: _State, *, squares: float) -> _Scale:
        """The noise, given the residuals and the degrees of freedom that the last step left them."""
        if self.noise is None or not state.conditionals:
            return state.noise
        spare = self.noise.n_rows - state.freedom
        squares = max(squares, spare * (self.noise.least / 2) ** 2)
        return state.noise.moved(
            lambda logs: -spare * logs - 0.5 * squares * np.exp(-2 * logs), self.noise.prior
        )

    def _integrate(self, quadratic: Quadratic, coefs: Sequence[np.ndarray], state: _State) -> _State:
        """Integrate out the blocks from the last, and move each one's scale on the way."""
        scales, conditionals = list(state.scales), []
        for at, block in reversed(list(enumerate(self.blocks))):
            rest, conditional = quadratic.split(block, coefs[at])
            if block.scale is not None:
                scales[at] = scales[at].moved(conditional.log_evidence, block.scale)
            conditionals.append(conditional._replace(log_scale=scales[at].law.loc))
            quadratic = rest.integrated(conditionals[-1])
        return _State(scales, state.noise, conditionals[::-1], quadratic.value)


def find_mode(
    likelihood: Likelihood,
    blocks: Sequence[Block],
    *,
    noise: Noise | None = None,
    start: Approximation | None = None,
    held_theta: np.ndarray | None = None,
) -> Approximation:
    """Climb to the posterior's mode, and to the centre of each scale's posterior.

    Args:
        likelihood: The log-likelihood.
        blocks: The blocks, of which θ is the first if it is one.
        noise: The noise, if it is unknown.
        start: An approximation with as many terms or fewer. By default the search starts at the priors' means.
        held_theta: A value to keep θ at.
    """
    coefs = [block.prior_mean for block in blocks]
    scales = [block.scale or UNSCALED for block in blocks]
    noises = [UNSCALED if noise is None else noise.prior]
    if start is not None:
        coefs = [_padded(coef, block.shape) for coef, block in zip(start.coefs, blocks, strict=True)]
        scales, noises = list(start.scales), list(start.noise) or noises
    if held_theta is not None:
        coefs[0] = held_theta
    search = _Search(likelihood, blocks, noise, holds_theta=held_theta is not None)
    # The noise is first moved at the second step, so it does not yet rest.
    state = _State(
        [_Scale(law) for law in scales], _Scale(noises[0], change=0.0 if noise is None else np.nan)
    )
    point, last = newton.maximise(search.step, np.concatenate([np.ravel(coef) for coef in coefs]), state)
    state = last.state
    if noise is not None and np.exp(state.noise.law.loc) < noise.least:
        raise exact_fit_error()
    if not (last.gain < 1 and all(abs(scale.change) < 0.5 for scale in state.scales)):
        alerts.warn_unconverged("the posterior mode")
    coefs = search.coefs(point + last.direction * last.is_last)
    averaging = sum(scale.averaging for scale in (state.noise, *state.scales))
    n_rows = 0 if noise is None else noise.n_rows
    return Approximation(
        blocks=blocks,
        coefs=coefs,
        conditionals=state.conditionals,
        scales=[scale.law for scale in state.scales],
        noise=[] if noise is None else [state.noise.law],
        evidence=float(state.evidence + averaging - n_rows * state.noise.law.loc),
        theta=coefs[0] if blocks[0].is_theta else np.zeros(0),
        theta_sd=np.sqrt(state.conditionals[0].variances[0]) if blocks[0].is_theta else np.zeros(0),
    )


def _padded(coef: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return coef if coef.shape == shape else np.pad(coef, [(0, n) for n in np.subtract(shape, coef.shape)])
