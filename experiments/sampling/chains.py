"""Running a model's chains, through whichever of nutpie's interfaces can be used."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pymc as pm

from bvmzoo.experiments.sampling import callbacks, nutpie_private, nutpie_public
from bvmzoo.experiments.sampling.interface import has_fast_interface
from bvmzoo.experiments.sampling.program import Graph, Program, collecting_seldom
from bvmzoo.experiments.sampling.settings import MAX_VALUES, Settings, Statistics, Trace
from bvmzoo.experiments.sampling.target import Start, Target
from bvmzoo.models import checks

# A whitened model that diverges is run again with smaller steps, unless its trajectories are long already.
_ACCEPTANCE_RATES = (0.8, 0.95, 0.99)
_LONG_TRAJECTORY = 50


class Chains(NamedTuple):
    """A finished run. `settings` has the acceptance rate that was used in the end."""

    posterior: Mapping[str, np.ndarray]
    statistics: Statistics
    settings: Settings
    seconds: float
    numerical_error: Exception | None


def run_chains(
    model: pm.Model, graph: Graph, program: Program, settings: Settings, *, whitened: bool
) -> Chains:
    """Sample the model on the present values of its data."""
    data = [variable.get_value(borrow=True) for variable in graph.shared]
    with collecting_seldom():
        target = Target(program, data, Start.of(model, whitened=whitened))
        # nutpie holds the tuning steps too.
        checks.at_most(target.n_stored * settings.steps, MAX_VALUES, "values to store")
        native = callbacks.native(target) if has_fast_interface() else None

    def run(settings: Settings) -> Trace:
        with target.raising_errors():
            return nutpie_private.run(native, settings) if native else nutpie_public.run(target, settings)

    began = time.perf_counter()
    for rate in _acceptance_rates(settings, whitened=whitened):
        settings = replace(settings, target_accept=rate)
        values, statistics = run(settings)
        if not statistics.diverging.any() or statistics.n_steps.mean() > _LONG_TRAJECTORY:
            break
    seconds = time.perf_counter() - began
    variables = zip(model.free_RVs + model.deterministics, target.unpack(values), strict=True)
    return Chains(
        posterior={variable.name: draws.astype(variable.dtype) for variable, draws in variables},
        statistics=statistics,
        settings=settings,
        seconds=seconds,
        numerical_error=target.numerical_error,
    )


def _acceptance_rates(settings: Settings, *, whitened: bool) -> tuple[float, ...]:
    if settings.target_accept is not None:
        return (settings.target_accept,)
    return _ACCEPTANCE_RATES if whitened else _ACCEPTANCE_RATES[:1]
