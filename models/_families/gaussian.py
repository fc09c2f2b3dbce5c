"""Normal responses with an unknown noise. The data reduce to inner products, so no gradient visits the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeGuard

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.laplace import Likelihood, Noise
from bvmzoo.models._approx.quadratic import Quadratic
from bvmzoo.models._families.predictor import Offset, Predictor, RowMatrices, RowSums
from bvmzoo.models._families.rows import RowDerivatives, RowFamily
from bvmzoo.models._graph import trees
from bvmzoo.models._graph.kernel import fused
from bvmzoo.models._graph.machine_code import jit
from bvmzoo.models._graph.observed import NormalLaw, observe
from bvmzoo.models._graph.plan import Observation
from bvmzoo.models._graph.reduction import derive, reduced, same_length
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._graph.variables import Variables
from bvmzoo.models._graph.vector import add_multiple, dot
from bvmzoo.models._terms.designs import Design
from bvmzoo.models._terms.term import Block, Normal
from bvmzoo.models.aliases import Array, Tensor

type Origins = tuple[Array | None, ...]
"""Each block's prior mean, unless that is 0. Residuals are taken about these, which keeps their sums small."""


@dataclass(frozen=True, eq=False)
class GaussianFamily(RowFamily):
    """y ~ N(η, noise²), with the variable `noise`. Each row's log density counts `weights` times, if given."""

    weights: np.ndarray | None = field(default=None, kw_only=True)
    # The designs are kept with their sums, so that no other designs can take over their ids.
    _known: dict[tuple[int, ...], tuple[Predictor, RowSums]] = field(
        default_factory=dict, init=False, repr=False
    )

    @staticmethod
    def distribution(eta: Tensor) -> Tensor:
        """The law at a noise of 1, as studies simulate it."""
        return pm.Normal.dist(eta)

    @staticmethod
    def mean(eta: np.ndarray) -> np.ndarray:
        return eta

    @cached_property
    def predictor(self) -> Normal:
        return Normal(float(self.y.mean()), float(self.y.std()))

    @property
    def noise(self) -> Noise:
        return Noise.below(self.predictor.sd, n_rows=_row_count(self.y, self.weights))

    def derivatives(self, eta: np.ndarray) -> RowDerivatives:
        weights = np.ones_like(eta) if self.weights is None else self.weights
        scores = weights * (self.y - eta)
        return RowDerivatives(-0.5 * scores * (self.y - eta), scores, weights)

    def likelihood(self, blocks: Sequence[Block]) -> Likelihood:
        predictor = Predictor.of(blocks, self.offset)
        key = tuple(map(id, predictor.designs))
        if key not in self._known:
            arguments = trees.plain((predictor.designs, predictor.offset, _origins(blocks)))
            self._known[key] = predictor, reduced(_row_sums, self.y, self.weights, *arguments)
        quadratic = self._known[key][1].quadratic(predictor.bases, ends_in_groups=predictor.ends_in_groups)
        return _Exact(quadratic, blocks)

    def observation(self, blocks: Sequence[Block], best: Approximation) -> Observation:
        return _Responses(
            y=Stored("y_data", self.y, ("row",)),
            weights=None if self.weights is None else Stored("weight", self.weights, ("row",)),
            predictor=Predictor.of(blocks, self.offset),
            origins=_origins(blocks),
        )


def _row_count(y: np.ndarray, weights: np.ndarray | None) -> float:
    return float(len(y) if weights is None else weights.sum())


def _origins(blocks: Sequence[Block]) -> Origins:
    return tuple(None if block.loc is None else block.prior_mean for block in blocks)


def _row_sums(
    y: np.ndarray,
    weights: np.ndarray | None,
    designs: Sequence[Design],
    offset: Offset | None,
    origins: Origins,
) -> RowSums:
    rows = RowMatrices.of(designs, offset, len(y))
    residuals = y - rows.offset
    for matrix, origin in zip(rows.matrices, origins, strict=True):
        residuals -= 0 if origin is None else matrix @ np.ravel(origin)
    if weights is not None:
        same_length(y, weights)
    scores = residuals if weights is None else weights * residuals
    # The last factor keeps a perfect fit's residual above the rounding error.
    return rows.sums(-0.5 * scores @ residuals * (1 + 1e-13), scores, weights)


class _Exact(NamedTuple):
    """The log-likelihood at a noise of 1, which is quadratic."""

    at_origins: Quadratic
    blocks: Sequence[Block]

    def expand(self, coefs: Sequence[np.ndarray]) -> Quadratic:
        return self.at_origins.moved(self.blocks, coefs)

    def value(self, coefs: Sequence[np.ndarray]) -> float:
        return self.expand(coefs).value


def _reduce(
    y: np.ndarray, weights: np.ndarray | None, predictor: Predictor, origins: Origins
) -> tuple[float, Quadratic]:
    """The number of rows, and the quadratic under each component of the prior, along a first axis."""
    sums = reduced(_row_sums, y, weights, predictor.designs, predictor.offset, origins)
    n_components = max((len(basis) for basis in predictor.bases if _is_mixed(basis)), default=1)
    each = [
        sums.quadratic(
            [basis[component] if _is_mixed(basis) else basis for basis in predictor.bases],
            ends_in_groups=predictor.ends_in_groups,
        )
        for component in range(n_components)
    ]
    return _row_count(y, weights), trees.mapped(lambda *fields: np.array(fields), *each)


def _is_mixed(basis: np.ndarray | None) -> TypeGuard[np.ndarray]:
    return basis is not None and basis.ndim == 3


@jit
def gaussian_log_likelihood(
    shared: np.ndarray,
    effects: np.ndarray,
    noise: np.ndarray,
    component: np.ndarray,
    n_rows: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    informations: np.ndarray,
    group_gradients: np.ndarray,
    cross_informations: np.ndarray,
    group_informations: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The log-likelihood, and its gradients in the shared coefficients, the group effects and the noise."""
    at = component.item()
    gradient, information = gradients[at], informations[at]
    group_gradient, group_information = group_gradients[at], group_informations[at]
    cross_information = cross_informations[at]
    slope = gradient.copy()
    group_slope = np.empty(len(effects))
    squares = -2 * values[at]
    for j in range(len(shared)):
        slope[j] -= dot(shared, information[j])
    for g in range(len(effects)):
        add_multiple(slope, -effects[g], cross_information[g, 0])
        explained = dot(shared, cross_information[g, 0]) + group_information[g, 0, 0] * effects[g]
        group_slope[g] = group_gradient[g, 0] - explained
        squares -= effects[g] * (group_gradient[g, 0] + group_slope[g])
    squares -= dot(shared, gradient) + dot(shared, slope)
    sd = noise.item()
    total = -n_rows.item() * np.log(sd * np.sqrt(2 * np.pi)) - 0.5 * squares / sd**2
    noise_slope = (squares / sd**2 - n_rows.item()) / sd
    return np.asarray(total), slope / sd**2, group_slope / sd**2, np.asarray(noise_slope)


class _Mean(NamedTuple):
    predictor: Predictor
    origins: Origins
    coefs: tuple[Tensor, ...]
    component: Tensor | None
    weights: Tensor | None

    def at_rows(self) -> Tensor:
        return self.predictor.at_rows(self.coefs, self.component)

    def log_likelihood(self, value: Tensor, noise: Tensor, sd: Tensor) -> Tensor | None:
        pairs = zip(self.coefs, self.origins, strict=True)
        steps = [(coef if origin is None else coef - origin).ravel() for coef, origin in pairs]
        effects = steps.pop() if self.predictor.ends_in_groups else np.zeros(0)
        data = derive(_reduce, value, self.weights, self.predictor, self.origins)
        component = np.array(0) if self.component is None else self.component
        parameters = [pt.concatenate(steps), effects, noise]
        return fused(gaussian_log_likelihood, parameters, data and (component, data))


class WeightedNormalLaw(NamedTuple):
    """A normal law under which each row's log density counts as many times as its weight."""

    plain: NormalLaw
    weights: Tensor

    def draw(self, rng: Tensor) -> tuple[Tensor, Tensor]:
        return self.plain.draw(rng)

    def rows(self, value: Tensor) -> Tensor:
        return self.weights * self.plain.rows(value)

    def total(self, value: Tensor) -> Tensor | None:
        # The mean's reduced data hold the weights.
        return self.plain.total(value)


class _Responses(NamedTuple):
    y: Array
    weights: Array | None
    predictor: Predictor
    origins: Origins

    def add(self, variables: Variables) -> None:
        coefs = tuple(variables.coefs[name] for name in self.predictor.names)
        mean = _Mean(self.predictor, self.origins, coefs, variables.component, self.weights)
        law = NormalLaw(mean, variables.noise)
        observe(
            "y",
            self.y,
            law if self.weights is None else WeightedNormalLaw(law, self.weights),
            dim="row",
            power=variables.power,
        )
