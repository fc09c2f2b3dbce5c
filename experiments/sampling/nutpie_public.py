"""Sampling through nutpie's public interface, which calls a Python function for every gradient."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import nutpie

from bvmzoo.experiments.sampling.settings import Settings, Statistics, Trace

if TYPE_CHECKING:
    from bvmzoo.experiments.sampling.target import Target

_SECONDS_BETWEEN_CHECKS = 0.1


def run(target: Target, settings: Settings) -> Trace:
    """Run the chains on the target's Python methods. Those hold Python's lock, so more cores would not help."""
    from nutpie.compiled_pyfunc import from_pyfunc  # Only this way of sampling needs it.

    def stored(position: np.ndarray) -> dict[str, np.ndarray]:
        return {"flat": target.stored_values(position)}

    compiled = from_pyfunc(
        ndim=target.n_free,
        make_logp_fn=lambda: target.logp_and_gradient,
        make_expand_fn=lambda *seeds: stored,
        expanded_dtypes=[np.dtype("float64")],
        expanded_shapes=[(target.n_stored,)],
        expanded_names=["flat"],
        make_initial_point_fn=target.start.jittered,
    )
    fit = sample(compiled, replace(settings, cores=1), target.raise_any_error, save_warmup=False)
    statistics = Statistics._make(fit["sample_stats"][name].values for name in Statistics._fields)
    return Trace(values=fit["posterior"]["flat"].values, statistics=statistics)


def sample(compiled: object, settings: Settings, raise_any_error: Callable[[], None], **options: bool) -> Any:
    """What `nutpie.sample` returns. An error in the model, or an interrupt, stops the chains and is raised."""
    running = nutpie.sample(
        compiled,
        draws=settings.draws,
        tune=settings.tune,
        chains=settings.chains,
        seed=settings.seed,
        target_accept=settings.target_accept,
        cores=settings.cores,
        progress_bar=settings.progressbar,
        blocking=False,
        **options,
    )
    try:
        while True:
            with suppress(TimeoutError):  # The chains are still running.
                return running.wait(timeout=_SECONDS_BETWEEN_CHECKS)
            raise_any_error()
    except BaseException:
        running.cancel()
        raise
