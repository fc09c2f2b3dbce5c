"""Warnings for chains that should not be trusted."""

import warnings

import numpy as np
import xarray as xr

MIN_ESS_PER_CHAIN = 100
_SCREENED = 4


class SamplingWarning(UserWarning):
    """The draws may not represent the posterior."""


class SlowSamplingWarning(UserWarning):
    """The installed nutpie can be used only through its slower, public interface."""


def _roughness(chains: np.ndarray) -> np.ndarray:
    """The variance of batch means over the variance of draws: large where chains mix slowly or disagree."""
    length = max(chains.shape[1] // 20, 1)
    batches = (
        chains[:, : chains.shape[1] // length * length].reshape(-1, length, chains.shape[2]).mean(axis=1)
    )
    return batches.var(axis=0) / chains.var(axis=(0, 1))


def warn_if_unhealthy(idata: xr.DataTree, names: list[str], *, numerical_error: Exception | None) -> None:
    """Warn on divergences, and on a high R-hat or a low ESS among the named variables.

    ArviZ's diagnostics can take longer than the sampling, so only the components that mix worst get them.
    `numerical_error` is one that the density raised and the sampler took as a divergence.
    """
    from arviz_stats.base import array_stats

    problems = []
    if diverged := int(idata["sample_stats"]["diverging"].sum()):
        problems.append(f"{diverged} transitions diverged")
        if numerical_error is not None:
            problems.append(f"the density raised {numerical_error!r}")
    blocks = [np.atleast_3d(idata["posterior"].dataset[name].values) for name in names]
    chains = np.concatenate([block.reshape(*block.shape[:2], -1) for block in blocks], axis=2)
    owners = np.repeat(np.array(names), [block[0, 0].size for block in blocks])
    if chains.shape[1] < 8 or not np.ptp(chains, axis=1).all():
        problems.append("a chain is stuck or too short to check")
    else:
        spread = np.abs(chains - chains.mean(axis=(0, 1)))
        worst = np.argsort(-np.maximum(_roughness(chains), _roughness(spread)))[:_SCREENED]
        screened = np.moveaxis(chains[..., worst], 2, 0)
        ess = array_stats.ess(screened, method="bulk")
        r_hat = array_stats.rhat(screened) if len(chains) > 1 else np.ones(1)
        # Sound chains reach about 1 + 12/draws in their worst component.
        if r_hat.max() > min(1.005 + 20 / chains.shape[1], 1.05):
            problems.append(f"R-hat is {r_hat.max():.3f} for {owners[worst[r_hat.argmax()]]}")
        if ess.min() < MIN_ESS_PER_CHAIN * len(chains):
            problems.append(f"the effective sample size is {ess.min():.0f} for {owners[worst[ess.argmin()]]}")
    if problems:
        advice = "Raise draws, tune or target_accept before you rely on this fit."
        warnings.warn(f"NUTS had trouble: {'; '.join(problems)}. {advice}", SamplingWarning, stacklevel=4)
