"""The linear term θ′z, whose coefficients are the parameter of interest."""

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._inputs import frames
from bvmzoo.models._results.fit import Fit
from bvmzoo.models._terms import theta_priors
from bvmzoo.models._terms.designs import Columns
from bvmzoo.models._terms.index import quantiles
from bvmzoo.models._terms.term import Block, Normal
from bvmzoo.models.aliases import Tensor


@dataclass(frozen=True, eq=False)
class Linear:
    """θ′(z − centre), with the variable `theta` along `covariate`.

    Attributes:
        covariates: Columns to use as they are. Text and categorical ones are compared with their first level.
        formula: In place of `covariates`, a right-hand side such as "dose + C(site)".
        prior: A PyMC distribution made with `.dist`, for one coefficient or for all.
        spread: The default prior is N(0, (spread × the predictor's spread)² Cov(z)⁻¹), which no change of units
            or of coding alters.
        centre: By default, the covariates' mean.
        weights: The frequency of each row, for Cov(z).
    """

    covariates: Sequence[str] | str = ()
    _: KW_ONLY
    formula: str | None = None
    prior: Tensor | None = None
    spread: float = 10.0
    centre: np.ndarray | None = None
    weights: np.ndarray | None = None

    @property
    def _encoding(self) -> frames.Encoding:
        names = [self.covariates] if isinstance(self.covariates, str) else list(self.covariates)
        return frames.Encoding.of(names, self.formula)

    @property
    def columns(self) -> list[str]:
        return self._encoding.columns

    def encode(self, frame: pd.DataFrame, fit: Fit | None) -> xr.Dataset:
        if fit is not None:
            encoding = frames.Encoding(**fit.description.terms["theta"]["encoding"])
            matrix = encoding.transform(frame, list(fit.labels("covariate")))
            return xr.Dataset({"covariates": (("row", "covariate"), matrix)})
        every_row = np.ones(len(frame), dtype=bool)
        encoding, matrix, labels = self._encoding.fit(self._encoding.parse(frame), frame.index, every_row)
        frames.refuse_collinear(matrix, labels)
        covariates = (("row", "covariate"), matrix, {"encoding": json.dumps(asdict(encoding))})
        return xr.Dataset({"covariates": covariates}, {"covariate": np.array(labels, dtype=str)})

    def design(self, data: xr.Dataset) -> Columns:
        z = data["covariates"].values
        centre = z.mean(axis=0) if self.centre is None else self.centre
        return Columns(Stored("covariates", z, ("row", "covariate")), Stored("centre", centre))

    def block(self, data: xr.Dataset, predictor: Normal) -> Block:
        z = data["covariates"]
        root = np.linalg.cholesky(_tamed_covariance(z.values, self.weights), upper=True)
        return Block(
            name="theta",
            coords={"covariate": data["covariate"].values},
            design=self.design(data),
            details={"encoding": json.loads(z.attrs.get("encoding", "null"))},
            precision_root=root / (self.spread * predictor.sd),
            theta_prior=theta_priors.checked(self.prior, z.shape[1]),
        )

    def evaluate(self, fit: Fit, rows: xr.Dataset) -> np.ndarray:
        return (rows["covariates"].values - fit.constant("centre")) @ fit.draws("theta").T

    def simulate(
        self, n: int, beta: float, rng: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Columns that are uniform on [1, 4]. The model adds θ₀′z, since the truth holds θ₀."""
        return {name: rng.uniform(1, 4, n) for name in self.columns}, np.zeros(n)


def _tamed_covariance(z: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Cov(z) with wild outliers pulled in. They would narrow the prior to where it overrules all the other rows."""
    if not (size := z.shape[1]):
        return np.eye(0)
    low, high = quantiles(z, [0.05, 0.95], weights)
    reach = np.where(high > low, 10 * (high - low), np.inf)
    covariance = np.cov(np.clip(z, low - reach, high + reach).T, bias=True, aweights=weights)
    return covariance.reshape(size, size) * (1 + 1e-12 * np.eye(size))
