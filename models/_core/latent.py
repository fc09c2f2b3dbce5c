"""The free variables that all models share, each whitened given those before it.

The order is: the mixture's component, the scale, the noise, θ, the coefficients, the level. Which of them
exist follows from the arrays of the plan. These state priors:

- `scale_prior`, `noise_prior`: the mean and sd of the logarithm. `level_prior`: the mean and sd.
- `theta_range`: the ends of a uniform prior. `theta_root`: the root of a normal prior's precision.
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._core.theta import EffectsPrior
from bvmzoo.models._graph.whitened import Linear, Quantile, segment
from bvmzoo.priors import Coefficients

EACH = "each_"
PRIORS = ("scale_prior", "noise_prior", "level_prior", "theta_range", "theta_root")


def add(containers: dict[str, Any], theta_prior: Any) -> dict[str, Any]:
    """Add the free variables to the current model. Returns them, and the containers, by name."""
    v = _component(containers) if "component_edges" in containers else dict(containers)
    if "scale_prior" in v:
        prior = pm.LogNormal.dist(v["scale_prior"][0], v["scale_prior"][1])
        v["scale"] = Linear.add("scale", prior, v["whiten_scale"][0], v["whiten_scale"][1])
    else:
        v["scale"] = v["fixed_scale"]
    gain = _noise(v) if "noise_prior" in v else 1.0
    _function(v, _theta(v, theta_prior), gain)
    return v


def _component(v: dict[str, Any]) -> dict[str, Any]:
    """A uniform variable picks the component. Whitened, every component looks alike, so NUTS moves among them."""
    pick = Quantile.add("pick", pm.Uniform.dist(0, 1), v["whiten_pick"], v["whiten_pick_mode"])
    component = pm.Deterministic("component", segment(v["component_edges"], pick))
    return {name.removeprefix(EACH): x[component] if name.startswith(EACH) else x for name, x in v.items()}


def _noise(v: dict[str, Any]) -> Any:
    """Add the noise. Returns the factor by which it changes the likelihood's Hessian."""
    lengths = pm.modelcontext(None).dim_lengths
    dims = ("curve",) if "curve" in lengths else ()
    loc, sd = (v["whiten_noise"][row] if dims else v["whiten_noise"][row, 0] for row in (0, 1))
    prior = pm.LogNormal.dist(v["noise_prior"][0], v["noise_prior"][1], size=[lengths[dim] for dim in dims])
    v["noise"] = Linear.add("noise", prior, loc, sd, dims=dims)
    gain = pt.exp(2 * loc) / v["noise"] ** 2
    return (gain[0] + gain[1]) / 2 if dims else gain


def _theta(v: dict[str, Any], prior: Any) -> Any:
    """Add θ. Returns the likelihood's linear coefficient in the function, given θ."""
    shift = v["whiten_shift"]
    if "whiten_theta_table" in v:
        prior = pm.Uniform.dist(v["theta_range"][0], v["theta_range"][1]) if prior is None else prior
        theta = v["theta"] = Quantile.add("theta", prior, v["whiten_theta_table"], v["whiten_theta_mode"])
        knots = v["whiten_theta_table"][0]
        j = segment(knots, theta)
        for name in v.keys() & {"whiten_rotation", "whiten_precision", "whiten_level"}:
            v[name] = v[name][v["whiten_frame"][j].astype("int64")]
        return shift[j] + (theta - knots[j]) / pt.maximum(knots[j + 1] - knots[j], 1e-300) * (
            shift[j + 1] - shift[j]
        )
    if "whiten_theta_root" in v:
        prior = EffectsPrior.dist(v["theta_root"]) if prior is None else prior
        frame = v["whiten_theta_loc"], 1.0, v["whiten_theta_root"], v["whiten_theta_log_det"]
        v["theta"] = Linear.add("theta", prior, *frame, dims=["covariate"])
        return shift[0] + pt.dot(v["theta"], shift[1:])
    return shift[0]


def _function(v: dict[str, Any], shift: Any, gain: Any) -> None:
    """Add the coefficients and the level."""
    lengths = pm.modelcontext(None).dim_lengths
    batch = ["stratum"] if "stratum" in lengths else []
    size = [lengths[dim] for dim in batch]
    if batch:
        shift = shift.reshape((*size, -1))
    precision = gain * v["whiten_precision"] + 1 / v["scale"] ** 2
    frame = (
        gain * shift[..., 1:] / precision,
        1 / pt.sqrt(precision),
        v["whiten_rotation"],
        v["whiten_log_det"],
    )
    prior = Coefficients.dist(v["coef_sd"], v["scale"], size=size or None)
    coef = Linear.add("coef", prior, *frame, dims=[*batch, "term"])
    v["coef"] = coef * v["used"] if "used" in v else coef
    if "level_prior" in v:
        loc = shift[..., 0] + (v["whiten_level"][..., 1:] * coef).sum(axis=-1)
        prior = pm.Normal.dist(v["level_prior"][0], v["level_prior"][1], size=size)
        v["level"] = Linear.add(
            "level", prior, loc, 1 / pt.sqrt(gain * v["whiten_level"][..., 0]), dims=batch
        )


def on_grid(v: dict[str, Any]) -> Any:
    """The function at the points of the plan's basis, as a vector or with one row per stratum."""
    values = pt.dot(v["coef"], v["basis"].T)
    return values + v["level"][..., None] if "level" in v else values
