"""The truth of an additive model, and responses drawn from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from bvmzoo.models._families.rows import RowFamily
from bvmzoo.models._terms.smooth import Smooth
from bvmzoo.models._terms.term import Term
from bvmzoo.models._truths.violations import NO_VIOLATIONS, Violations


@dataclass(frozen=True, eq=False)
class AdditiveTruth:
    """θ₀, and the Hölder regularity of every true smooth. `violations` are those of normal noise."""

    theta: np.ndarray
    beta: float
    violations: Violations = field(default=NO_VIOLATIONS, kw_only=True)


def with_responses(
    data: xr.Dataset,
    truth: AdditiveTruth,
    *,
    terms: Sequence[tuple[Term, np.ndarray]],
    family: type[RowFamily],
    rng: np.random.Generator,
) -> xr.Dataset:
    """Encoded rows, with their responses and the sum of their true smooths. `terms` pairs each with its true values."""
    z = data["covariates"].values
    if z.shape[1] != len(truth.theta):
        raise ValueError(f"The truth has {len(truth.theta)} coefficients, and the model {z.shape[1]}.")
    eta = (z - z.mean(axis=0)) @ truth.theta + sum(values for _, values in terms)
    smooths = sum((values for term, values in terms if isinstance(term, Smooth)), np.zeros(len(z)))
    if truth.violations == NO_VIOLATIONS:
        y = family.simulate(eta, rng).astype(float)
    else:
        y = eta + truth.violations.noise(z[:, 0], rng)
    return data.assign(y=("row", y), true_smooths=("row", smooths))
