"""The NUTS fit of one replication."""

from collections.abc import Iterable
from typing import Any

import xarray as xr

from bvmzoo.experiments.comparison.marginals import Marginal
from bvmzoo.experiments.studies.design import Setting
from bvmzoo.models.contract import Planned


class SamplerFailed(RuntimeError):
    """The chains of a replication cannot be trusted."""


def nuts(setting: Setting, data: xr.Dataset, prior: Any, seed: int, theta_prior: Any = None) -> xr.DataTree:
    """Sample on one core, building no graph if the model allows that."""
    from bvmzoo.experiments import sampling  # Exact studies never pay for importing nutpie.

    model = setting.model
    options: dict[str, Any] = {
        "draws": setting.draws,
        "tune": None,
        "chains": setting.chains,
        "cores": 1,
        "seed": seed,
    }
    if isinstance(model, Planned):
        return sampling.sample_plan(model.plan(data, prior, theta_prior), **options)
    return sampling.sample(model.model(data, prior, theta_prior), progressbar=False, **options)


def check(parts: Iterable[Marginal]) -> None:
    """Fail the replication if the chains of any component of θ did."""
    for part in parts:
        if part.failure:
            raise SamplerFailed(part.failure)
