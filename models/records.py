"""What a model says about θ without sampling: its efficient Gaussian and its exact posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.integrate import cumulative_trapezoid
from scipy.special import ndtri

type Form = Literal["oracle", "plug-in", "jackknife"]


def _labelled(values: ArrayLike, labels: Sequence[str] | None, *extra: str) -> xr.DataArray:
    """One row per component of θ. Without labels θ is a scalar if it has one row, and that axis is dropped."""
    array = np.array(values, dtype=float, ndmin=1 + len(extra))
    if labels is None and len(array) == 1:
        return xr.DataArray(array[0], dims=extra, name="theta")
    labels = [str(row) for row in range(len(array))] if labels is None else labels
    coords = {"covariate": np.asarray(labels, dtype=str)}
    return xr.DataArray(array, dims=("covariate", *extra), coords=coords, name="theta")


class _Table:
    """Prints a law of θ as one row per component."""

    mean: xr.DataArray
    sd: xr.DataArray

    def quantile(self, q: float) -> xr.DataArray:
        raise NotImplementedError

    def to_dataframe(self) -> pd.DataFrame:
        """The mean, standard deviation and 95% interval of each component."""
        columns = {
            "mean": self.mean,
            "sd": self.sd,
            "2.5%": self.quantile(0.025),
            "97.5%": self.quantile(0.975),
        }
        index = self.mean.indexes["covariate"] if self.mean.ndim else ["theta"]
        return pd.DataFrame({name: np.ravel(column) for name, column in columns.items()}, index=index)

    def __repr__(self) -> str:
        return f"{type(self).__name__}\n{self.to_dataframe()}"

    def _repr_html_(self) -> str:
        return self.to_dataframe().to_html()


@dataclass(frozen=True, repr=False, eq=False)
class Gaussian(_Table):
    """N(θ₀ + Δ/√n, Ĩ⁻¹/n), the limit that the Bernstein–von Mises theorem gives θ's posterior.

    Attributes:
        mean: The centre, labelled as θ is. It is NaN for a component that has no Gaussian.
        sd: The standard deviation of each component, NaN likewise.
        covariance: Ĩ⁻¹/n as a square matrix, 1 × 1 for a scalar θ.
        form: "oracle" if it was computed from the truth, "plug-in" if from the data alone, and "jackknife" if
            from posterior draws.
        period: θ's period if it lives on a circle.
        robust_covariance: The centre's covariance if the model is wrong, with a small-sample correction.
        robust_freedom: The degrees of freedom of each component's robust variance.
        robust_offset: The robust Gaussian's centre less `mean`. It is 0 unless the calibrated model has further
            parameters, as that of two curves has.
    """

    mean: xr.DataArray
    sd: xr.DataArray
    covariance: np.ndarray
    form: Form
    period: float | None = None
    robust_covariance: np.ndarray = field(default=None, kw_only=True)  # type: ignore[arg-type]
    robust_freedom: np.ndarray | float = field(default=np.inf, kw_only=True)
    robust_offset: float = field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        if self.robust_covariance is None:
            object.__setattr__(self, "robust_covariance", self.covariance)

    @property
    def robust_sd(self) -> xr.DataArray:
        """The robust standard deviation of each component."""
        return self.sd.copy(data=np.sqrt(np.diag(self.robust_covariance)).reshape(self.sd.shape))

    @property
    def robust(self) -> Self:
        """The robust Gaussian: this one, with the robust covariance in place of the model's."""
        return replace(
            self,
            mean=self.mean + self.robust_offset,
            sd=self.robust_sd,
            covariance=self.robust_covariance,
            robust_offset=0.0,
        )

    @classmethod
    def of(
        cls,
        mean: ArrayLike,
        covariance: ArrayLike,
        *,
        form: Form = "plug-in",
        labels: Sequence[str] | None = None,
        period: float | None = None,
        robust_covariance: ArrayLike | None = None,
        robust_freedom: ArrayLike = np.inf,
    ) -> Self:
        """Build the record from plain numbers.

        `labels` name the components of a vector θ, by default 0, 1, ... The robust covariance is by default the
        same as `covariance`.
        """
        size = np.size(mean)
        matrix = np.atleast_2d(np.asarray(covariance, dtype=float))
        robust = (
            matrix if robust_covariance is None else np.atleast_2d(np.asarray(robust_covariance, dtype=float))
        )
        if {matrix.shape, robust.shape} != {(size, size)} or (labels is not None and len(labels) != size):
            raise ValueError(
                f"A mean of {size} components needs a {size} × {size} covariance, and {size} labels if any."
            )
        return cls(
            mean=_labelled(mean, labels),
            sd=_labelled(np.sqrt(np.diag(matrix)), labels),
            covariance=matrix,
            form=form,
            period=period,
            robust_covariance=robust,
            robust_freedom=np.full(size, robust_freedom, dtype=float),
        )

    def to_dataframe(self) -> pd.DataFrame:
        """The mean, standard deviation, 95% interval and robust standard deviation of each component."""
        return super().to_dataframe().assign(robust_sd=np.ravel(self.robust_sd))

    def quantile(self, q: float) -> xr.DataArray:
        """The q-quantile of each component."""
        return self.mean + ndtri(q) * self.sd


@dataclass(frozen=True, repr=False, eq=False)
class ExactPosterior(_Table):
    """θ's marginal posterior, tabulated without MCMC.

    Attributes:
        grid: Increasing values of each component of θ, along the dim `point`. The spacing may be uneven.
            On a circle they span at most one period, cut where the density is negligible or least.
        density: The normalised density on `grid`, linear between its points.
        mean: The posterior mean of each component.
        sd: Its posterior standard deviation.
        covariance: The joint covariance as a square matrix.
        period: θ's period if it lives on a circle.
        weights: The posterior weight of each component of a mixture prior.
        calibrated: Whether the model was calibrated to θ's robust variance.
    """

    grid: xr.DataArray
    density: xr.DataArray
    mean: xr.DataArray
    sd: xr.DataArray
    covariance: np.ndarray
    period: float | None = None
    weights: xr.DataArray | None = None
    calibrated: bool = False

    @classmethod
    def of(
        cls,
        grid: ArrayLike,
        log_density: ArrayLike,
        *,
        labels: Sequence[str] | None = None,
        covariance: ArrayLike | None = None,
        period: float | None = None,
        weights: xr.DataArray | None = None,
        calibrated: bool = False,
    ) -> Self:
        """Build the record from a log density known up to a constant, one row per component of θ."""
        points, logs = np.atleast_2d(np.asarray(grid, dtype=float), np.asarray(log_density, dtype=float))
        density = np.exp(logs - logs.max(axis=1, keepdims=True))
        density /= np.trapezoid(density, points)[:, None]
        mean = np.trapezoid(density * points, points)
        variance = np.trapezoid(density * (points - mean[:, None]) ** 2, points)
        return cls(
            _labelled(points, labels, "point"),
            _labelled(density, labels, "point"),
            _labelled(mean, labels),
            _labelled(np.sqrt(variance), labels),
            np.diag(variance) if covariance is None else np.atleast_2d(np.asarray(covariance)),
            period,
            weights,
            calibrated,
        )

    def quantile(self, q: float) -> xr.DataArray:
        """The q-quantile of each component."""
        points, density = np.atleast_2d(self.grid.values, self.density.values)
        cdf = cumulative_trapezoid(density, points, initial=0)
        values = [np.interp(q, *pair) for pair in zip(cdf, points, strict=True)]
        return self.mean.copy(data=np.reshape(values, self.mean.shape))
