"""From a data frame to checked regression data."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._additive.identification import refuse_functions_of_smooth
from bvmzoo.models._inputs import frames, wild
from bvmzoo.models._inputs.sampling import SamplingColumns
from bvmzoo.models._robust.units import Units
from bvmzoo.models.aliases import Frame


class RegressionRows(NamedTuple):
    """The variables of checked regression data."""

    y: np.ndarray
    covariates: np.ndarray
    x: np.ndarray

    @classmethod
    def of(cls, data: xr.Dataset) -> Self:
        return cls(**checks.variables(data, cls._fields, "partially_linear"))


def effective_weights(data: xr.Dataset) -> np.ndarray | None:
    """The sampling weights, if there are any, scaled to add up to the effective sample size."""
    return Units.of(data).effective_weights if "weight" in data else None


@dataclass(frozen=True)
class Details:
    """What a fit records for its outputs: the names of x and y."""

    names: list[str]


@checks.checks_keywords
def data(
    df: Frame,
    y: Hashable,
    covariates: Sequence[Hashable] | None = None,
    *,
    smooth: Hashable,
    formula: str | None = None,
    cluster: Hashable | None = None,
    sampling_weights: Hashable | None = None,
    missing: checks.Missing = "raise",
) -> xr.Dataset:
    """Check regression data once, and encode the covariates.

    Args:
        df: A pandas or Polars frame. It is not changed.
        y: The column of responses.
        covariates: The columns that enter linearly. Text and categorical ones are compared with their first level.
        smooth: The numeric column that enters through f.
        formula: In place of `covariates`, a right-hand side such as "dose + C(site)".
        cluster: The column that names each row's cluster, such as a person or a school. Rows of one cluster may
            be correlated in any way.
        sampling_weights: The column of survey or inverse probability weights. Only their ratios matter. Rows of
            weight 0 are left out.
        missing: "raise" refuses a missing or infinite cell in a used column. "drop" leaves its row out.

    Returns:
        The data along `row`, whose labels are positions in `df`.
    """
    frame = frames.table(df)
    encoding = frames.Encoding.of(frames.names(covariates, frame), formula)
    if not encoding.columns:
        raise ValueError("Pass covariates= or formula=: their coefficients are θ.")
    if y in (smooth, *encoding.columns):
        raise ValueError(f"Column {y!r} is the outcome, so it cannot be a covariate too.")
    plain = {str(name): checks.numbers(frames.column(frame, name), str(name)) for name in (y, smooth)}
    parsed = encoding.parse(frame)
    sampling = SamplingColumns.read(frame, cluster=cluster, sampling_weights=sampling_weights)
    used = plain | parsed | sampling.used
    keep = checks.complete_rows({name: frames.gaps(x) for name, x in used.items()}, frame.index, missing)
    keep &= sampling.has_weight
    _, matrix, labels = encoding.fit(parsed, frame.index, keep)
    response, x = (values[keep] for values in plain.values())
    if len(response) < len(labels) + 5:
        raise ValueError(f"{len(response)} rows are too few for {len(labels)} covariates and a smooth term.")
    if checks.is_constant(response):
        raise ValueError(f"The response {y!r} is constant, so there is nothing to explain.")
    frames.refuse_collinear(np.column_stack([matrix, x]), [*labels, f"{smooth} (smooth)"])
    refuse_functions_of_smooth(matrix, labels, x, str(smooth))
    wild.warn_of_codes(response, str(y))
    wild.warn_of_codes(x, str(smooth))
    result = assemble(response, matrix, x, labels, np.flatnonzero(keep), (str(smooth), str(y)))
    return sampling.added_to(result, keep)


def assemble(
    y: np.ndarray, z: np.ndarray, x: np.ndarray, labels: list[str], rows: np.ndarray, names: tuple[str, str]
) -> xr.Dataset:
    """The Dataset that every function of the model reads. `names` are those of x and y."""
    variables = {
        "y": ("row", y, {"long_name": names[1]}),
        "covariates": (("row", "covariate"), z),
        "x": ("row", x, {"long_name": names[0]}),
    }
    return xr.Dataset(variables, {"row": rows, "covariate": np.array(labels, dtype=str)})
