"""One component of a prior, with where its posterior lies, and the arrays that whiten it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bvmzoo.models._core import theta as theta_priors
from bvmzoo.models._core.laplace import Mode, Spectrum
from bvmzoo.models._core.nuisance import Hyperprior, Normal
from bvmzoo.models._core.whitened import quantile_table
from bvmzoo.priors import Process


@dataclass(frozen=True)
class Part:
    """A process and a Gaussian picture of its posterior, in the coordinates of `laplace`.

    Attributes:
        process: The prior on f.
        hyper: The priors of its scale and level.
        scale: The posterior of log scale.
        evidence: The log marginal likelihood, up to a constant that all components share.
        hessian: Minus the log-likelihood's Hessian in x, as (function, 1 + term, 1 + term).
        natural: The log-likelihood's linear coefficient in x, as (function, 1 + term, column). For a
            scanned θ there is a column per knot. Otherwise the columns multiply (1, θ).
        theta: The arrays that place θ, from `scanned` or `effects`.
        noise: The posterior of the logarithm of each unknown noise level.
        basis: The basis on the likelihood's grid, if it has one, as (point, term).
    """

    process: Process
    hyper: Hyperprior
    scale: Normal
    evidence: float
    hessian: np.ndarray
    natural: np.ndarray
    theta: dict[str, np.ndarray] = field(default_factory=dict)
    noise: tuple[Normal, ...] = ()
    basis: np.ndarray | None = None

    @property
    def size(self) -> int:
        return self.hessian.shape[1] - 1

    def arrays(self, size: int, *, batched: bool) -> dict[str, np.ndarray]:
        """What the graph needs. Terms past the part's own size are placeholders that no likelihood reads."""
        extra = (0, size - self.size)
        sd = np.pad(self.process.sd(self.size), extra, constant_values=1)
        spectrum = Spectrum.of(np.pad(self.hessian, [(0, 0), extra, extra]), self.hyper)
        shift = spectrum.rotate(np.pad(self.natural, [(0, 0), extra, (0, 0)]))
        each = {"whiten_rotation": sd[:, None] * spectrum.vectors, "whiten_precision": spectrum.values}
        if self.hyper.level is not None:
            shift[:, 0, slice(None) if "whiten_theta_table" in self.theta else 0] += self.hyper.level.loc
            each["whiten_level"] = np.column_stack([spectrum.level_precision, spectrum.level_slope / sd])
        arrays = {name: value if batched else value[0] for name, value in each.items()}
        arrays |= self.theta | {"coef_sd": sd, "whiten_shift": shift.reshape(-1, shift.shape[-1]).T}
        arrays["whiten_log_det"] = len(shift) * np.log(sd).sum()
        if self.scale.sd:
            arrays["whiten_scale"] = np.array(self.scale)
        else:
            arrays["fixed_scale"] = np.exp(self.scale.loc)
        if self.noise:
            arrays["whiten_noise"] = np.array(self.noise).T
        if self.basis is not None:
            arrays["basis"] = np.pad(self.basis, [(0, 0), extra])
        return arrays


def scanned(knots: np.ndarray, log_density: np.ndarray) -> dict[str, np.ndarray]:
    """The arrays that place a scalar θ, from its tabulated marginal posterior."""
    return {
        "whiten_theta_table": quantile_table(knots, log_density),
        "whiten_theta_mode": knots[log_density.argmax()],
    }


def effects(mode: Mode, default: np.ndarray, theta_prior: Any) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """θ at its posterior mode, and the arrays that place a vector θ. `default` is the default prior's precision."""
    if not len(mode.theta):
        return mode.theta, {}
    if theta_prior is None:
        theta = loc = mode.theta
        root = np.linalg.inv(np.linalg.cholesky(mode.theta_precision + default)).T
    else:
        theta, loc, root = theta_priors.locate(
            theta_prior, mode.theta, mode.theta_gradient, mode.theta_precision, mode.theta_sd
        )
    frame = {"loc": np.linalg.solve(root, loc), "root": root, "log_det": np.linalg.slogdet(root)[1]}
    return theta, {f"whiten_theta_{name}": value for name, value in frame.items()}


def linear_natural(mode: Mode) -> np.ndarray:
    """`Part.natural` for a mode: its columns multiply (1, θ)."""
    q = mode.quadratic
    return np.concatenate([(q.natural(mode.x) + q.cross @ mode.theta)[..., None], -q.cross], axis=2)
