"""One component of a prior, with where its posterior lies, and the arrays that whiten it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.signal import find_peaks

from bvmzoo.models._core import theta as theta_priors
from bvmzoo.models._core.laplace import Mode, Spectrum
from bvmzoo.models._core.nuisance import Hyperprior, Normal
from bvmzoo.models._graph.whitened import quantile_table
from bvmzoo.priors import Process

_MOST_FRAMES = 8


@dataclass(frozen=True)
class Part:
    """A process and a Gaussian picture of its posterior, in the coordinates of `laplace`.

    Attributes:
        process: The prior on f.
        hyper: The priors of its scale and level.
        scale: The posterior of log scale.
        evidence: The log marginal likelihood, up to a constant that all components share.
        hessian: Minus the log-likelihood's Hessian in x, as (function, 1 + term, 1 + term). For a scanned θ
            the first axis runs over its main modes.
        natural: The log-likelihood's linear coefficient in x, as (function, 1 + term, column). For a
            scanned θ there is a column per knot. Otherwise the columns multiply (1, θ).
        theta: The arrays that place θ, from `scanned` or `effects`.
        noise: The posterior of the logarithm of each unknown noise level.
        basis: The basis on the likelihood's grid, if it has one, as (point, term).
        diagonal: Whether the coefficients are independent given the rest, whatever the data.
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
    diagonal: bool = False

    @property
    def size(self) -> int:
        return self.hessian.shape[1] - 1

    def arrays(self, size: int, *, batched: bool) -> dict[str, np.ndarray]:
        """What the graph needs. Terms past the part's own size are placeholders that no likelihood reads."""
        extra = (0, size - self.size)
        sd = np.pad(self.process.sd(self.size), extra, constant_values=1)
        spectrum = Spectrum.of(np.pad(self.hessian, [(0, 0), extra, extra]), self.hyper)
        shift = spectrum.rotate(np.pad(self.natural, [(0, 0), extra, (0, 0)]))
        rotation = sd[None] if self.diagonal else sd[:, None] * spectrum.vectors
        each = {"whiten_rotation": rotation, "whiten_precision": spectrum.values}
        frames = self.theta.get("whiten_frame")
        if frames is not None:
            shift = shift[frames, :, np.arange(len(frames))].T[None]
        if self.hyper.level is not None:
            shift[:, 0, 0 if frames is None else slice(None)] += self.hyper.level.loc
            each["whiten_level"] = np.column_stack([spectrum.level_precision, spectrum.level_slope / sd])
        arrays = {name: value if batched or frames is not None else value[0] for name, value in each.items()}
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


def scanned(
    knots: np.ndarray,
    log_density: np.ndarray,
    conditional: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    ridge: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """`Part.hessian`, `natural` and `theta` for a scalar θ whose marginal posterior is tabulated.

    Each main mode gets its own Hessian, and x is centred on its conditional mode at every knot.

    Args:
        knots: Values of θ.
        log_density: The log marginal there.
        conditional: Takes values of θ. Returns the likelihood's Hessian in x, and x's mode, for each.
        ridge: The prior precision of x.
    """
    peaks = (
        find_peaks(np.pad(log_density, 1, constant_values=-np.inf), log_density.max() - 20, prominence=0.5)[0]
        - 1
    )
    valleys = np.array(
        [left + log_density[left:right].argmin() for left, right in pairwise(peaks)], dtype=int
    )
    main = np.argsort(-log_density[peaks])[:_MOST_FRAMES]
    frame_of_basin = np.zeros(len(peaks), dtype=int)
    frame_of_basin[main] = np.arange(len(main))
    index = np.sort(np.append(np.arange(len(knots)), valleys))
    frames = frame_of_basin[np.append(0, np.cumsum(np.diff(index) == 0))]
    hessian = conditional(knots[peaks[main]])[0]
    pieces = np.array_split(knots, min(1 + len(knots) * len(ridge) ** 2 // 4_000_000, len(knots)))
    modes = np.concatenate([conditional(some)[1] for some in pieces])[index]
    top = np.clip(log_density.argmax(), 1, len(knots) - 2)
    table = quantile_table(knots[index], log_density[index])
    arrays = {"whiten_theta_table": table, "whiten_theta_mode": knots[top], "whiten_frame": frames}
    return hessian, (hessian + np.diag(ridge)) @ modes.T, arrays


def effects(
    centre: np.ndarray, gradient: np.ndarray, precision: np.ndarray, default: np.ndarray, theta_prior: Any
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """θ at its posterior mode, and the arrays that place a vector θ.

    Args:
        centre: The mode under the default prior.
        gradient: The gradient there of the log-likelihood with f integrated out.
        precision: Minus its Hessian.
        default: The default prior's precision.
        theta_prior: The user's prior, if any.
    """
    if not len(centre):
        return centre, {}
    theta, loc, root = centre, centre, np.linalg.inv(np.linalg.cholesky(precision + default)).T
    if theta_prior is not None:
        theta, loc, root = theta_priors.locate(
            theta_prior, centre, gradient, precision, np.linalg.norm(root, axis=1)
        )
    frame = {"loc": np.linalg.solve(root, loc), "root": root, "log_det": np.linalg.slogdet(root)[1]}
    return theta, {f"whiten_theta_{name}": value for name, value in frame.items()}


def linear_natural(mode: Mode) -> np.ndarray:
    """`Part.natural` for a mode: its columns multiply (1, θ)."""
    q = mode.quadratic
    return np.concatenate([(q.natural(mode.x) + q.cross @ mode.theta)[..., None], -q.cross], axis=2)
