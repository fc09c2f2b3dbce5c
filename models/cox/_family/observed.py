"""The observed variable: Σ w [δ (r(T) + η) − e^η (Λ(T) − Λ(entry))], with η = θ′z + offset."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._graph.kernel import fused
from bvmzoo.models._graph.observed import observe
from bvmzoo.models._graph.reduction import derive, reduced
from bvmzoo.models._graph.variables import Variables, on_points
from bvmzoo.models.aliases import Array, Tensor
from bvmzoo.models.cox._family.kernel import cox_log_likelihood
from bvmzoo.models.cox._family.layout import Cells, Layout, arrange
from bvmzoo.models.cox._family.moments import Moments, expand
from bvmzoo.models.cox.hazard import Hazards, cell_of
from bvmzoo.models.cox.inputs import SurvivalRows

# The variable that holds the coefficients of γ̂.
DIRECTION = "gamma_coef"


class SurvivalData(NamedTuple):
    """What the observed times need beside the free variables.

    Attributes:
        rows: The user's data.
        cells: How the follow-up is divided.
        basis: The baseline's basis on the cells.
        gamma: The design of the term for γ̂ on the cells of all strata, if there is that term.
        log_span: The log of the follow-up's length, which is the prior's unit of time.
        jump_cells: The cells that have a hazard of their own, if any do.
        mode: θ and each cell's log hazard at the posterior mode, about which the sums are expanded.
    """

    rows: SurvivalRows
    cells: Cells
    basis: Array
    gamma: Array | None
    log_span: Array
    jump_cells: Array | None
    mode: tuple[Array, Array]

    def add(self, variables: Variables) -> None:
        coefs = variables.coefs
        log_rate = on_points(coefs["coef"], self.basis, variables.component) - self.log_span
        if "level" in coefs:
            log_rate += coefs["level"][..., None]
        if self.gamma is not None:
            log_rate += pt.dot(self.gamma, coefs[DIRECTION]).reshape(log_rate.shape)
        if self.jump_cells is not None:
            log_rate = log_rate[..., self.jump_cells].set(coefs["jump_rate"])
        law = SurvivalLaw(
            # With no covariates, θ and the centre are both empty.
            theta=coefs.get("theta", self.cells.centre),
            log_rate=log_rate.ravel(),
            given=self.rows._replace(time=None),
            cells=self.cells,
            mode=self.mode,
        )
        observe("time", self.rows.time, law, dim="row", power=variables.power)
        # ArviZ looks for the event flags in constant_data under the observed variable's own name. No two named
        # variables may share one, so this view of their container is listed as data only.
        flags = pt.as_tensor(self.rows.event).clone()
        flags.name = "time"
        pm.modelcontext(None).data_vars.append(flags)


class SurvivalLaw(NamedTuple):
    """Exit times, given the rest of each row. Draws are event times with no censoring and no rounding.

    Past the last follow-up, draws keep the last cell's hazard. An event in an interval contributes the
    interval's probability divided by its width, so that all rows are on the scale of a density.
    """

    theta: Tensor
    log_rate: Tensor
    given: SurvivalRows
    cells: Cells
    mode: tuple[Tensor, Tensor]

    @property
    def _eta(self) -> Tensor:
        return pt.dot(self.given.covariates - self.cells.centre, self.theta) + self.given.offset

    @property
    def _by_stratum(self) -> Tensor:
        """The log hazards, as (cell, stratum)."""
        return self.log_rate.reshape((-1, self.cells.edges.shape[0] - 1)).T

    def draw(self, rng: Tensor) -> tuple[Tensor, Tensor]:
        # The prior can reach past a float's range.
        hazards = Hazards(self.cells.edges, pt.exp(pt.clip(self._by_stratum, -300, 300)), pt)
        stratum = self.given.stratum_index.astype("int64")
        next_rng, wait = pt.random.exponential(size=stratum.shape, rng=rng, return_next_rng=True)
        level = hazards.cumulative(self.given.entry, stratum) + wait * pt.exp(-self._eta)
        return next_rng, hazards.time_to(level, stratum)

    def rows(self, value: Tensor) -> Tensor:
        edges, event = self.cells.edges, self.given.event
        hazards = Hazards(edges, pt.exp(self._by_stratum), pt)
        stratum = self.given.stratum_index.astype("int64")
        entry, exit_, width = self.cells.rounding.read(value, event, self.given.entry, pt)
        log_hazard = self._eta + self._by_stratum[cell_of(edges, exit_ + width / 2, pt), stratum]
        span = pt.where(width > 0, width, pt.diff(edges)[0])
        struck = pt.where(width > 0, pt.log(-pt.expm1(-pt.exp(log_hazard) * span) / span), log_hazard)
        exposure = hazards.cumulative(exit_, stratum) - hazards.cumulative(entry, stratum)
        rows = pt.where(event > 0, struck, 0) - pt.exp(self._eta) * exposure
        return pt.where(value >= self.given.entry, self.given.weight * rows, -np.inf)

    def total(self, value: Tensor) -> Tensor | None:
        data = derive(_reduce, self.given._replace(time=value), self.cells, *self.mode)
        return fused(cox_log_likelihood, [self.theta, self.log_rate], data)


def _reduce(
    rows: SurvivalRows, cells: Cells, theta: np.ndarray, log_rate: np.ndarray
) -> tuple[Layout, Moments]:
    layout = reduced(arrange, rows, cells)
    return layout, expand(layout, theta, log_rate)
