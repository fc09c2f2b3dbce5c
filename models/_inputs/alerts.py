"""Warnings that point at the user's own line, and those that several models give."""

import warnings
from pathlib import Path


def warn(message: str) -> None:
    """Warn at the user's own line, however deep the call."""
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parents[1]),))


def warn_unconverged(sought: str) -> None:
    """A search ran out of steps, or could make no progress."""
    warn(
        f"The search for {sought} did not converge, so what rests on it may be off. Look for extreme values in "
        "the data, and for a prior whose scale is far from theirs."
    )


def warn_of_ladder(top: int) -> None:
    """The basis was still too small at its limit."""
    warn(
        f"The basis ladder ended at its top, {top:,} terms, while more terms still changed the fit. Finer detail "
        "is left out, so bands and intervals may be too narrow. A smoother prior needs fewer terms."
    )


def warn_of_excluded_mode(where: str) -> None:
    """The data favour a θ that the user's prior rules out."""
    warn(
        f"The support of theta_prior leaves out the best mode, which lies at {where}. The posterior is the best "
        "that this prior allows, and its interval does not show the misfit. Widen theta_prior, unless that is meant."
    )
