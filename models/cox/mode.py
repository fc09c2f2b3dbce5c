"""Where the posterior of a Cox model lies, under one process."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bvmzoo.models import checks
from bvmzoo.models._core import convergence, laplace, nuisance, theta
from bvmzoo.models._core.part import Part, effects, linear_natural
from bvmzoo.models.cox import jumps
from bvmzoo.models.cox._family.curvature import Curvature
from bvmzoo.models.cox._family.layout import Layout, cell_of
from bvmzoo.models.cox.grid import TimeGrid, cell_index
from bvmzoo.priors import Process

_SIZES = (16, 32, 64, 128, 256)


class Found(NamedTuple):
    """The result of a search.

    Attributes:
        part: The process with its whitening.
        anchor: θ and each cell's log hazard at the mode.
        jump_arrays: The cells of the jumps, and the prior and whitening of their log hazards. Empty if none.
    """

    part: Part
    anchor: np.ndarray
    jump_arrays: dict[str, np.ndarray]


@dataclass(frozen=True)
class ModeSearch:
    """The data and the priors that all processes share.

    Attributes:
        layout: The sorted rows.
        grid: The cells.
        labels: The names of the covariates.
        n_strata: The number of baselines.
        log_span: The log of the follow-up's length, which is the prior's unit of time.
        mean_offset: The rows' average offset.
        default_precision: That of θ's default prior.
        theta_prior: The user's prior on θ, if any.
    """

    layout: Layout
    grid: TimeGrid
    labels: list[str]
    n_strata: int
    log_span: float
    mean_offset: float
    default_precision: np.ndarray
    theta_prior: Any

    def run(self, process: Process, hyper: nuisance.Hyperprior) -> Found:
        """Find the mode at the basis size that suffices."""
        default, index = self.default_precision, cell_index(self.grid.clock, self.grid.edges)
        jump_cells = cell_of(self.grid.edges, self.grid.jumps.ends)
        jump_prior = jumps.PRIOR.loc - self.mean_offset - np.log(np.diff(self.grid.edges)[jump_cells])
        base = np.full((self.n_strata, len(index)), (hyper.level.loc if hyper.level else 0.0) - self.log_span)
        base[:, jump_cells] = jump_prior
        curvature = Curvature(self.layout, base)

        def use(size: int) -> np.ndarray:
            basis = nuisance.interval_design(process, index, size)
            curvature.design = laplace.design(basis, process, hyper)
            curvature.design[jump_cells] = 0
            return basis

        def fit_jumps(theta: np.ndarray, x: np.ndarray) -> np.ndarray:
            return curvature.fit_cells(theta, x, jump_cells, jump_prior, jumps.PRIOR.sd)

        def rung(size: int, below: laplace.Mode | None) -> laplace.Mode:
            use(size)
            begin = laplace.start(below, len(self.labels), self.n_strata, size)
            # The jumps and θ are fitted in turns, until θ rests.
            for _ in range(20 if len(jump_cells) and below is None else 0):
                fit_jumps(*begin[:2])
                before, mode = begin[0], laplace.find_mode(curvature, hyper, begin, default)
                begin = mode.theta, mode.x, mode.scale.loc
                if np.all(np.abs(mode.theta - before) < 0.01 * mode.theta_sd):
                    break
            return laplace.find_mode(curvature, hyper, begin, default)

        mode = nuisance.climb(process, _SIZES, rung, resolution=4 * len(index))
        basis = use(mode.x.shape[1] - 1)
        self._warn_if_prior_drives(mode)
        theta.warn_if_excluded(self.theta_prior, mode.theta, mode.theta_sd, self.labels)
        centre, frame = effects(
            mode.theta, mode.theta_gradient, mode.theta_precision, default, self.theta_prior
        )
        for _ in range(0 if self.theta_prior is None else 2):
            mode = laplace.find_mode(
                curvature, hyper, (centre, mode.x, mode.scale.loc), default, move_theta=False
            )
            centre, frame = effects(
                mode.theta, mode.theta_gradient, mode.theta_precision, default, self.theta_prior
            )

        jump_arrays = {}
        if len(jump_cells):
            sd = fit_jumps(mode.theta, mode.x)
            whitening = np.array([curvature.base[:, jump_cells], sd])
            jump_arrays = {"jump_cells": jump_cells, "jump_prior": jump_prior, "jump_whitening": whitening}
        part = Part(
            process=process,
            hyper=hyper,
            scale=mode.scale,
            evidence=mode.evidence,
            hessian=mode.quadratic.hessian,
            natural=linear_natural(mode),
            theta=frame,
            basis=basis,
        )
        return Found(part, np.append(mode.theta, curvature.log_rate(mode.x)), jump_arrays)

    def _warn_if_prior_drives(self, mode: laplace.Mode) -> None:
        """If a group has no events, the prior supplies about 1/(1 + |θ|) of the posterior's precision."""
        covariance = np.linalg.inv(mode.theta_precision + self.default_precision)
        driven = np.diag(covariance @ self.default_precision @ covariance) > 0.07 * np.diag(covariance)
        if driven.any():
            names = checks.listed(repr(str(label)) for label in np.array(self.labels)[driven])
            convergence.warn(
                f"The prior drives the coefficient of {names}: the data hardly bound it, as when a group has no "
                "events. Its interval depends on theta_prior."
            )
