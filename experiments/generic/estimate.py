"""The efficient estimate that one Newton step gives, with each row's pull on it and its robust variance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import qr

from bvmzoo.experiments.comparison.joint import independent
from bvmzoo.experiments.generic.curvature import Curvature, NoGaussian
from bvmzoo.experiments.generic.differences import STEP, Along, slope
from bvmzoo.experiments.generic.likelihood import Differentiable
from bvmzoo.models import Influence

# The step, in standard errors, that shows whether the likelihood is smooth.
_WIDE_STEP = 0.25
_MOST_ROUGHNESS = 0.05
_PROBES = 16


@dataclass(frozen=True, eq=False)
class Estimate:
    """The step from the peak, or from the truth. It serves those components of θ that do not depend on each other."""

    rows: Differentiable
    found: Curvature

    @cached_property
    def independent(self) -> np.ndarray:
        """Their places among the identified components."""
        return independent(self.found.theta_slopes @ self.found.theta_slopes.T)

    @cached_property
    def _slopes(self) -> np.ndarray:
        return self.found.theta_slopes[self.independent]

    @property
    def expansion(self) -> np.ndarray:
        """Takes the independent components to all identified ones."""
        sd = self.found.theta_sd[self.independent]
        return np.linalg.lstsq(self._slopes.T / sd, self.found.theta_slopes.T)[0].T / sd

    @cached_property
    def _turned_axes(self) -> list[np.ndarray]:
        """The axes along which θ moves while the nuisance follows it, and those along which θ stays put."""
        return np.split(self.found.axes @ qr(self._slopes.T)[0], [len(self._slopes)], axis=1)

    @cached_property
    def _root(self) -> np.ndarray:
        """How θ moves along the first of those. It is a square root of the covariance."""
        return self.found.jacobian[self.found.identified][self.independent] @ self._turned_axes[0]

    def _along(self, direction: np.ndarray) -> Along:
        return Along.of(self.rows, self.found.point, self.found.centre, direction, step=STEP)

    def refuse_if_rough(self) -> None:
        """A kink makes the curvature depend on the distance over which it is measured."""
        for axis in self._turned_axes[0].T:
            information = -slope(self.rows, self.found.point, axis, step=_WIDE_STEP).gradient @ axis
            if not abs(information - 1) < _MOST_ROUGHNESS:
                raise NoGaussian(
                    "The log-likelihood is far from quadratic in θ, even within a quarter of a standard error. "
                    "The data may bound θ on one side only, or the likelihood may have kinks, as Laplace's has. "
                    "With kinks, use jackknife_gaussian."
                )

    def bias_move(self) -> np.ndarray:
        """The bias that fitting the nuisance gives the peak's coordinates, to first order (Cox and Snell, 1968).

        Each of its axes adds to the gradient half of that gradient's second derivative, and the sum of each row's
        score times its gradient's slope. The bias from fitting θ itself is left, as in any regression.
        """
        total = np.zeros(len(self.found.point))
        for axis in self._turned_axes[1].T:
            along = self._along(axis)
            by_scores = slope(self.rows, self.found.point, axis, step=along.step, weights=along.first.values)
            total += along.second.gradient / 2 + by_scores.gradient
        return self.found.axes @ (total @ self.found.axes)

    def influence(
        self, *, clusters: np.ndarray | None, frequencies: np.ndarray | None, is_fitted: bool
    ) -> Influence:
        """Each row's pull, and the sandwich. The record is centred on 0."""
        along_axes = [self._along(axis) for axis in self._turned_axes[0].T]
        scores = np.transpose([along.first.values for along in along_axes])
        leverage = -np.sum([along.second.values for along in along_axes], axis=0)
        # A row's information is taken to lie along its score, as it does in a regression.
        lengths = np.maximum(np.linalg.norm(scores, axis=1), 1e-300)
        whitened = scores * (np.sqrt(leverage.clip(0)) / lengths)[:, None]
        plain = Influence(
            form="plug-in",
            centre=np.zeros(len(self._root)),
            pulls=scores @ self._root.T,
            covariance=self._root @ self._root.T,
        )
        return plain.with_sandwich(
            roots=whitened @ np.linalg.inv(self._root),
            clusters=clusters,
            frequencies=frequencies,
            absorbed=self._absorbed(clusters, frequencies) if is_fitted else 0.0,
        )

    def _absorbed(self, clusters: np.ndarray | None, frequencies: np.ndarray | None) -> np.ndarray | float:
        """The share of each component's squared pulls that is lost because the nuisance follows the noise.

        It is the sum over clusters of their squared information between θ and the nuisance. Random signs estimate that.
        """
        efficient, nuisance = self._turned_axes
        if clusters is None:
            return nuisance.shape[1] / (self.rows.size if frequencies is None else frequencies.sum())
        rng = np.random.default_rng(0)
        signs = rng.choice([-1.0, 1.0], (_PROBES, clusters.max() + 1))
        shares = []
        for root in self._root:
            axis = efficient @ root / np.linalg.norm(root)
            sums = [
                slope(self.rows, self.found.point, axis, step=STEP, weights=own[clusters]) for own in signs
            ]
            shares.append(np.mean([np.sum((own.gradient @ nuisance) ** 2) for own in sums]))
        return np.array(shares)
