"""What a run of NUTS is asked for, and the record that it returns."""

import json
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bvmzoo.models import checks

type Seed = int | np.integer | np.random.Generator | None

MAX_VALUES = 1_000_000_000
MAX_STEPS = 20_000_000
MAX_TUNE = 100_000
MAX_CHAINS = 1_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The arguments of `sample`, checked. The draws depend on neither `cores` nor `progressbar`."""

    draws: int
    tune: int
    chains: int
    seed: int
    target_accept: float | None = None
    cores: int | None = None
    progressbar: bool = False

    @property
    def steps(self) -> int:
        """The transitions of all chains, tuning included."""
        return (self.tune + self.draws) * self.chains

    def to_json(self) -> str:
        """Those that determine the draws, as a fit records them."""
        names = ("draws", "tune", "chains", "seed", "target_accept")
        return json.dumps({name: getattr(self, name) for name in names})


def checked_settings(
    *,
    draws: int,
    tune: int | None,
    chains: int,
    cores: int | None,
    seed: Seed,
    whitened: bool,
    target_accept: float | None = None,
    progressbar: bool = False,
) -> Settings:
    """Check the user's arguments and fill in the defaults. A whitened model needs little tuning."""
    if tune is None:
        tune = 100 if whitened else 1000
    draws = checks.count(draws, "draws", MAX_STEPS)
    tune = checks.count(tune, "tune", MAX_TUNE)
    chains = checks.count(chains, "chains", MAX_CHAINS)
    if target_accept is not None and not 0 < target_accept < 1:
        raise ValueError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
        seed = int(np.random.default_rng(seed).integers(2**63))
    settings = Settings(
        draws=draws,
        tune=tune,
        chains=chains,
        seed=int(seed),
        target_accept=target_accept,
        cores=None if cores is None else min(checks.count(cores, "cores"), chains),
        progressbar=progressbar,
    )
    checks.at_most(settings.steps, MAX_STEPS, "steps in all chains")
    return settings


class Statistics(NamedTuple):
    """The sampler's statistics under nutpie's names, each of shape (chain, draw)."""

    diverging: np.ndarray
    energy: np.ndarray
    logp: np.ndarray
    depth: np.ndarray
    maxdepth_reached: np.ndarray
    n_steps: np.ndarray
    step_size: np.ndarray
    mean_tree_accept: np.ndarray


class Trace(NamedTuple):
    """The transitions after tuning. `values` is (chain, draw, value), with the stored variables end to end."""

    values: np.ndarray
    statistics: Statistics
