"""The observed coefficients. Those past the prior's last term enter through their sum of squares."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bvmzoo.models._graph.observed import NormalRows, normal_facts
from bvmzoo.models._graph.reduction import derive


class SequenceNormal(NormalRows):
    """Xⱼ ~ N(fⱼ, (noise × sdⱼ)²), where fⱼ = 0 past the last term."""

    @staticmethod
    def mean(f: Any, like_x: Any, like_f: Any) -> Any:
        return pt.concatenate([f, pt.zeros_like(like_x[f.shape[0] :])])

    @staticmethod
    def total(value: Any, *parameters: Any) -> Any:
        noise, sd, f, _, like_f = parameters
        if (data := derive(_head, value, sd, like_f)) is None:
            return None
        head, weight, facts = data
        return (
            facts[1]
            - facts[0] * pt.log(noise)
            - 0.5 * ((weight * (head - f) ** 2).sum() + facts[2]) / noise**2
        )


def _head(x: np.ndarray, sd: np.ndarray, like_f: np.ndarray) -> list[np.ndarray]:
    size = len(like_f)
    return [x[:size], sd[:size] ** -2, np.array([*normal_facts(x, sd), np.sum((x / sd)[size:] ** 2)])]


def likelihood(v: dict[str, Any]) -> None:
    """Add θ and the observed coefficients to the current model."""
    f = pt.inc_subtensor(v["coef"][0], v["level"]) if "level" in v else v["coef"]
    pm.Deterministic("theta", (v["functional"] * f).sum())
    parameters = v.get("noise", np.float64(1)), v["sd"], f, v["sd"], v["functional"]
    SequenceNormal.observe("x", v["x_data"], *parameters, dims="coefficient")
