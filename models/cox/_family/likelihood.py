"""The observed variable: Σ w [δ (r(T) + η) − e^η (Λ(T) − Λ(entry))], with η = θ′z + offset."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._core.latent import on_grid
from bvmzoo.models._graph.kernel import Fused
from bvmzoo.models._graph.observed import Observed
from bvmzoo.models._graph.reduction import derive, reduced
from bvmzoo.models._graph.whitened import Linear
from bvmzoo.models.cox import jumps
from bvmzoo.models.cox._family.kernel import cox_log_likelihood
from bvmzoo.models.cox._family.layout import Layout, arrange, cell_of
from bvmzoo.models.cox._family.moments import expand
from bvmzoo.models.cox.inputs import ROW_VARIABLES
from bvmzoo.models.cox.ties import Rounding

GRID_VARIABLES = ("centre", "edges", "intervals", "zero", "n_strata")
_CONTAINERS = (*ROW_VARIABLES[1:], *GRID_VARIABLES, "anchor")


class _Hazard:
    """Each row's hazard, as plain PyTensor expressions."""

    def __init__(self, theta: Any, log_rate: Any, *containers: Any) -> None:
        self.given = given = dict(zip(_CONTAINERS, containers, strict=True))
        self.edges, self.log_rate = given["edges"], log_rate
        self.eta = pt.dot(given["covariates"] - given["centre"], theta) + given["offset"]
        self.stratum = given["stratum_index"].astype("int64")
        self.first = self.stratum * (self.edges.shape[0] - 1)
        steps = pt.exp(log_rate).reshape((-1, self.edges.shape[0] - 1)) * pt.diff(self.edges)
        self.after = steps.cumsum(axis=1)
        self.before = pt.concatenate([pt.zeros_like(steps[:, :1]), self.after[:, :-1]], axis=1).ravel()

    def cumulative(self, time: Any) -> Any:
        cell = cell_of(self.edges, time, pt)
        return self.before[self.first + cell] + pt.exp(self.log_rate)[self.first + cell] * (
            time - self.edges[cell]
        )


class Survival(Observed):
    """Exit times, given which rows are events. Draws are event times with no censoring and no rounding.

    Past the last follow-up, draws keep the last cell's hazard. An event in an interval contributes the
    interval's probability divided by its width, so that all rows are on the scale of a density.
    """

    @classmethod
    def draw(cls, rng: Any, *parameters: Any) -> tuple[Any, Any]:
        theta, log_rate, *containers = parameters
        # The prior can reach past a float's range.
        h = _Hazard(theta, pt.clip(log_rate, -300, 300), *containers)
        next_rng, wait = pt.random.exponential(size=h.eta.shape, rng=rng, return_next_rng=True)
        target = h.cumulative(h.given["entry"]) + wait * pt.exp(-h.eta)
        # Each stratum's cumulative hazard is mapped into its own unit interval, so one search serves all.
        total = h.after[:, -1]
        keys = (pt.arange(total.shape[0])[:, None] + h.after / total[:, None]).ravel()
        found = pt.searchsorted(keys, h.stratum + pt.minimum(target / total[h.stratum], 1))
        cell = pt.clip(found - h.first, 0, h.edges.shape[0] - 2)
        return next_rng, h.edges[cell] + (target - h.before[h.first + cell]) * pt.exp(
            -h.log_rate[h.first + cell]
        )

    @classmethod
    def rows(cls, value: Any, *parameters: Any) -> Any:
        h = _Hazard(*parameters)
        event, rounding = h.given["event"], Rounding(h.given["intervals"], h.given["zero"])
        entry, exit_, width = rounding.read(value, event, h.given["entry"], pt)
        log_hazard = h.eta + h.log_rate[h.first + cell_of(h.edges, exit_ + width / 2, pt)]
        span = pt.where(width > 0, width, pt.diff(h.edges)[0])
        struck = pt.where(width > 0, pt.log(-pt.expm1(-pt.exp(log_hazard) * span) / span), log_hazard)
        rows = pt.where(event > 0, struck, 0) - pt.exp(h.eta) * (h.cumulative(exit_) - h.cumulative(entry))
        return pt.where(value >= h.given["entry"], h.given["weight"] * rows, -np.inf)

    @staticmethod
    def total(value: Any, *parameters: Any) -> Any:
        data = derive(_reduce, value, *parameters[2:])
        return data and Fused(cox_log_likelihood, 2)(*parameters[:2], *data)


def _reduce(*arrays: np.ndarray) -> list[np.ndarray]:
    layout = Layout(*reduced(arrange, *arrays[:-1]))
    return [*layout, *expand(layout, *np.split(arrays[-1], [len(layout.frame) - 1]))]


def _jump_rate(v: dict[str, Any]) -> Any:
    """Add the log hazard across each jump to the current model."""
    lengths = pm.modelcontext(None).dim_lengths
    dims = [dim for dim in ("stratum", "jump") if dim in lengths]
    shape = [lengths[dim] for dim in dims]
    loc, sd = (v["jump_whitening"][row].reshape(shape) for row in (0, 1))
    prior = pm.Normal.dist(v["jump_prior"], jumps.PRIOR.sd, size=shape)
    return Linear.add("jump_rate", prior, loc, sd, dims=dims)


def likelihood(v: dict[str, Any]) -> None:
    """Add the observed times to the current model."""
    log_rate = on_grid(v) - v["log_span"]
    if "jump_cells" in v:
        log_rate = log_rate[..., v["jump_cells"].astype("int64")].set(_jump_rate(v))
    theta = v.get("theta", v["centre"])  # With no covariates, both are empty.
    Survival.observe(
        "time", v["time_data"], theta, log_rate.ravel(), *(v[name] for name in _CONTAINERS), dims="row"
    )
