"""The observed coefficients as a `Family`. Those past the prior's last term enter through their sum of squares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.laplace import Noise
from bvmzoo.models._approx.quadratic import Quadratic
from bvmzoo.models._graph.observed import NormalLaw, normal_constant, observe
from bvmzoo.models._graph.reduction import derive, same_length
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._graph.variables import Variables, as_uncalibrated
from bvmzoo.models._terms.term import Block, Normal
from bvmzoo.models.aliases import Array, Tensor
from bvmzoo.models.white_noise.inputs import Spectrum


def signal(coefs: Sequence[np.ndarray]) -> np.ndarray:
    """f's coefficients. The blocks are the level, if there is one, and the series. The level adds to its first."""
    *level, coef = coefs
    return np.append(coef[0] + sum(level), coef[1:])


class Stretch(NamedTuple):
    """θ is `factor` times as far from `centre` as the functional of f is. It has no prior of its own to weigh."""

    centre: Array
    factor: Array

    def __call__(self, functional: Array) -> Array:
        return self.centre + self.factor * (functional - self.centre)


@dataclass(frozen=True, eq=False)
class SequenceFamily:
    """Xⱼ ~ N(fⱼ, (noise × sd)²), where fⱼ = 0 past the last term. It is its own `Likelihood`.

    A calibrated model has a `stretch`.
    """

    spectrum: Spectrum
    known_noise: bool
    is_squared_norm: bool
    stretch: Stretch | None = None

    @cached_property
    def predictor(self) -> Normal:
        return Normal(self.spectrum.x[0], float(np.linalg.norm(self.spectrum.x[1:])))

    @property
    def noise(self) -> Noise | None:
        return None if self.known_noise else Noise.below(self.predictor.sd, n_rows=len(self.spectrum.x))

    def likelihood(self, blocks: Sequence[Block]) -> SequenceFamily:
        return self

    def value(self, coefs: Sequence[np.ndarray]) -> float:
        return self.expand(coefs).value

    def expand(self, coefs: Sequence[np.ndarray]) -> Quadratic:
        f, x, n = signal(coefs), self.spectrum.x, self.spectrum.n
        residuals = x[: len(f)] - f
        n_levels = len(coefs) - 1
        return Quadratic(
            value=-0.5 * n * (residuals @ residuals * (1 + 1e-13) + x[len(f) :] @ x[len(f) :]),
            gradient=n * residuals[:n_levels],
            information=n * np.eye(n_levels),
            group_gradient=n * residuals[:, None],
            cross_information=n * np.eye(len(f), n_levels)[:, None],
            group_information=np.full((len(f), 1, 1), n),
        )

    def with_theta(self, found: Approximation) -> Approximation:
        """The approximation, with the functional's value and about its posterior sd."""
        f, variances = signal(found.coefs), found.conditionals[-1].variances.ravel()
        if self.is_squared_norm:
            variance = np.sum(4 * f**2 * variances + 2 * variances**2)
            return replace(found, theta=np.sum(f**2 + variances), theta_sd=np.sqrt(variance))
        weights = self.spectrum.functional[: len(f)]
        return replace(found, theta=weights @ f, theta_sd=np.sqrt(weights**2 @ variances))

    def observation(self, blocks: Sequence[Block], best: Approximation) -> _SequenceData:
        return _SequenceData(
            x=Stored("x_data", self.spectrum.x, ("coefficient",)),
            sd=Stored("sd", self.spectrum.sd, ("coefficient",)),
            functional=Stored("functional", self.spectrum.functional[: blocks[-1].size]),
            is_squared_norm=self.is_squared_norm,
            stretch=self.stretch
            and Stretch(self.stretch.centre, Stored("stretch", np.array(self.stretch.factor))),
        )


class _SequenceData(NamedTuple):
    x: Array
    sd: Array
    functional: Array
    is_squared_norm: bool
    stretch: Stretch | None

    def add(self, variables: Variables) -> None:
        coefs = variables.coefs
        f = pt.inc_subtensor(coefs["coef"][0], coefs["level"]) if "level" in coefs else coefs["coef"]
        theta = (f**2 if self.is_squared_norm else self.functional * f).sum()
        pm.Deterministic("theta", theta if self.stretch is None else self.stretch(as_uncalibrated(theta)))
        mean = _Padded(f, like_x=self.sd, like_f=self.functional)
        observe(
            "x", self.x, NormalLaw(mean, variables.noise, self.sd), dim="coefficient", power=variables.power
        )


class _Head(NamedTuple):
    """The coefficients that f reaches, their weights, the others' sum of squares, their number, and the constant."""

    x: Array
    weight: Array
    rest: Array
    n_rows: Array
    constant: Array


def _head(x: np.ndarray, sd: np.ndarray, like_f: np.ndarray) -> _Head:
    same_length(x, sd)
    size = len(like_f)
    rest = np.sum((x / sd)[size:] ** 2)
    return _Head(x[:size], sd[:size] ** -2, rest=rest, n_rows=float(len(x)), constant=normal_constant(sd))


class _Padded(NamedTuple):
    """f, followed by zeros. The other two are containers that are as long as the data and as f."""

    f: Tensor
    like_x: Tensor
    like_f: Tensor

    def at_rows(self) -> Tensor:
        return pt.concatenate([self.f, pt.zeros_like(self.like_x[self.f.shape[0] :])])

    def log_likelihood(self, value: Tensor, noise: Tensor, sd: Tensor) -> Tensor | None:
        if (head := derive(_head, value, sd, self.like_f)) is None:
            return None
        squares = (head.weight * (head.x - self.f) ** 2).sum() + head.rest
        return head.constant - head.n_rows * pt.log(noise) - 0.5 * squares / noise**2
