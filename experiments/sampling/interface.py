"""The choice between nutpie's private interface, which is fast, and its public one."""

import warnings
from functools import cache
from importlib.metadata import version

from bvmzoo import experiments, models
from bvmzoo.experiments.sampling.health import SlowSamplingWarning
from bvmzoo.experiments.sampling.nutpie_private import failed_assumption


@cache
def has_fast_interface() -> bool:
    """Whether the private interface is as bvmzoo expects. If it is not, the first call warns."""
    reason = failed_assumption()
    if reason is not None:
        warnings.warn(
            f"Sampling will be slower, because nutpie {version('nutpie')} does not have the low-level interface "
            f"that bvmzoo expects ({reason}). The posterior is the same. Upgrade bvmzoo, or reinstall it to "
            "get the nutpie that it was tested with.",
            SlowSamplingWarning,
            skip_file_prefixes=(*experiments.__path__, *models.__path__),
        )
    return reason is None
