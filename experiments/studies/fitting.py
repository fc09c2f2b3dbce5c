"""The NUTS fit of one replication."""

from collections.abc import Iterable

import xarray as xr

from bvmzoo.experiments import sampling
from bvmzoo.experiments.comparison.marginals import Marginal
from bvmzoo.experiments.studies.design import Setting
from bvmzoo.models.contract import Planned
from bvmzoo.priors import Prior


class SamplerFailed(RuntimeError):
    """The chains of a replication cannot be trusted."""


def nuts(
    setting: Setting, data: xr.Dataset, prior: Prior | None, seed: int, theta_prior: object = None
) -> xr.DataTree:
    """Sample on one core, building no graph if the model allows that."""
    model, draws, chains = setting.model, setting.draws, setting.chains
    if isinstance(model, Planned):
        plan = model.plan(data, prior, theta_prior, **setting.model_options)
        return sampling.sample_plan(plan, draws=draws, chains=chains, cores=1, seed=seed)
    built = model.model(data, prior, theta_prior, **setting.model_options)
    return sampling.sample(built, draws=draws, chains=chains, cores=1, seed=seed, progressbar=False)


def warn_if_sampling_is_slow() -> None:
    """Give the sampler's warning about nutpie in the study's own process, where the user sees it."""
    from bvmzoo.experiments.sampling.interface import has_fast_interface  # Exact studies never import nutpie.

    has_fast_interface()


def check(parts: Iterable[Marginal]) -> None:
    """Fail the replication if the chains of any component of θ did."""
    for part in parts:
        if part.failure:
            raise SamplerFailed(part.failure)
