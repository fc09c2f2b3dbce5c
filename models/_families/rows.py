"""Families whose rows are independent given the terms' sum η."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from scipy import sparse
from scipy.special import expit

from bvmzoo.models import checks
from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.laplace import Likelihood, Noise
from bvmzoo.models._approx.quadratic import Quadratic
from bvmzoo.models._families.family import RowScores
from bvmzoo.models._families.predictor import Offset, Predictor, RowMatrices
from bvmzoo.models._graph import precision, trees
from bvmzoo.models._graph.observed import observe_dist
from bvmzoo.models._graph.plan import Observation
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._graph.variables import Variables
from bvmzoo.models._terms.term import STANDARD, Block, Normal
from bvmzoo.models.aliases import Array, Tensor


class RowDerivatives(NamedTuple):
    """Each row's log density, its derivative in η, and minus its second derivative."""

    values: np.ndarray
    scores: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class RowFamily:
    """A `Family` that is stated by the law of one row. A subclass gives `distribution` and `mean`.

    The derivatives come from the distribution's own log density, which should be concave in η.

    Attributes:
        y: The responses.
        offset: A known part of η.
    """

    y: np.ndarray
    offset: Offset | None = None

    @staticmethod
    def distribution(eta: Tensor) -> Tensor:
        """The law of the responses given η, as a PyMC distribution made with `.dist`."""
        raise NotImplementedError("A subclass of RowFamily states its distribution.")

    @staticmethod
    def mean(eta: np.ndarray) -> np.ndarray:
        """The expected response, which must be monotone in η. This is the inverse of the link function."""
        raise NotImplementedError("A subclass of RowFamily states its mean.")

    @property
    def predictor(self) -> Normal:
        return STANDARD

    @property
    def noise(self) -> Noise | None:
        return None

    @classmethod
    def simulate(cls, eta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One response for each η."""
        with precision.double():
            return pm.draw(
                cls.distribution(pt.as_tensor(eta)), random_seed=rng, mode=pytensor.Mode("py", None)
            )

    @property
    def _is_discrete(self) -> bool:
        return not self.distribution(pt.dvector()).dtype.startswith("float")

    def check(self, name: str, rows: np.ndarray) -> None:
        """Refuse responses that the distribution cannot give, or that leave nothing to explain."""
        # PyMC holds discrete observations in 32 bits.
        impossible = self._is_discrete & ((self.y % 1 != 0) | (np.abs(self.y) >= 2**31))
        impossible |= ~np.isfinite(self.derivatives(np.zeros(len(self.y))).values)
        problem = f"The response {name!r} is impossible under {type(self).__name__}"
        checks.refuse_rows(impossible, rows, problem, "Recode it, or choose another family.")
        if checks.is_constant(self.y):
            raise ValueError(f"The response {name!r} is constant, so there is nothing to explain.")

    def derivatives(self, eta: np.ndarray) -> RowDerivatives:
        """The rows' log densities and their derivatives. An unknown noise is taken as 1."""
        values, scores, weights = _derivatives(self.distribution)(self.y, eta)
        return RowDerivatives(values, scores, np.maximum(weights, 0))

    def likelihood(self, blocks: Sequence[Block]) -> Likelihood:
        predictor = trees.plain(Predictor.of(blocks, self.offset))
        return _RowLikelihood(
            self, predictor, RowMatrices.of(predictor.designs, predictor.offset, len(self.y))
        )

    @property
    def has_strata(self) -> bool:
        return False

    def row_scores(self, found: Approximation, directions: Sequence[np.ndarray]) -> RowScores:
        """Each row's score at the mode, along directions that are given for each block as (group, coef, axis)."""
        predictor = trees.plain(Predictor.of(found.blocks, self.offset))
        rows = RowMatrices.of(predictor.designs, predictor.offset, len(self.y))
        scores = self.derivatives(rows.eta(predictor.bases, found.coefs)).scores
        if found.noise:
            scores = scores * np.exp(-2 * found.noise[0].loc)
        matrices, tables = [], []
        for block, matrix, direction in zip(found.blocks, rows.matrices, directions, strict=True):
            if block.is_theta:
                continue
            n_axes = direction.shape[2]
            if block.basis is not None:
                direction = block.basis @ direction.reshape(-1, block.shape[-1], n_axes)
            matrices.append(sparse.csr_array(matrix))
            tables.append(direction.reshape(matrix.shape[1], n_axes))
        matrix = sparse.diags_array(scores) @ sparse.hstack(matrices, format="csr")
        return RowScores(matrix, np.vstack(tables), strata=np.zeros(len(scores), dtype=np.int64))

    def observation(self, blocks: Sequence[Block], best: Approximation) -> Observation:
        y = Stored("y_data", self.y.astype(np.int64 if self._is_discrete else float), ("row",))
        return _Responses(self.distribution, y, Predictor.of(blocks, self.offset))


@functools.lru_cache(maxsize=16)
@precision.double()
def _derivatives(distribution: Callable[[Tensor], Tensor]) -> Callable[[np.ndarray, np.ndarray], list]:
    y, eta = pt.dvectors("y", "eta")
    values = rewrite_pregrad(pm.logp(distribution(eta), y))
    scores = rewrite_pregrad(pt.grad(values.sum(), eta))
    return pm.compile([y, eta], [values, scores, -pt.grad(scores.sum(), eta)])


class _RowLikelihood(NamedTuple):
    family: RowFamily
    predictor: Predictor
    rows: RowMatrices

    def _derivatives(self, coefs: Sequence[np.ndarray]) -> RowDerivatives:
        return self.family.derivatives(self.rows.eta(self.predictor.bases, coefs))

    def value(self, coefs: Sequence[np.ndarray]) -> float:
        return self._derivatives(coefs).values.sum()

    def expand(self, coefs: Sequence[np.ndarray]) -> Quadratic:
        values, scores, weights = self._derivatives(coefs)
        sums = self.rows.sums(values.sum(), scores, weights)
        return sums.quadratic(self.predictor.bases, ends_in_groups=self.predictor.ends_in_groups)


class _Responses(NamedTuple):
    distribution: Callable[[Tensor], Tensor]
    y: Array
    predictor: Predictor

    def add(self, variables: Variables) -> None:
        eta = self.predictor.at_rows(
            [variables.coefs[name] for name in self.predictor.names], variables.component
        )
        observe_dist("y", self.y, self.distribution(eta), dim="row", power=variables.power)


class BinomialFamily(RowFamily):
    """Responses of 0 and 1, whose log odds are η."""

    @staticmethod
    def distribution(eta: Tensor) -> Tensor:
        return pm.Bernoulli.dist(logit_p=eta)

    @staticmethod
    def mean(eta: np.ndarray) -> np.ndarray:
        return expit(eta)


class PoissonFamily(RowFamily):
    """Counts, whose log mean is η."""

    @staticmethod
    def distribution(eta: Tensor) -> Tensor:
        return pm.Poisson.dist(pt.exp(eta))

    @staticmethod
    def mean(eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    @property
    def predictor(self) -> Normal:
        return Normal(np.log(self.y.mean()), 1.0)
