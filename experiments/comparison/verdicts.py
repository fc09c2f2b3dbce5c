"""How far θ's posterior is from the efficient Gaussian."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from bvmzoo.experiments.comparison.components import (
    Fit,
    claims_robustness,
    marginals,
    normals,
    positions,
    reference_for,
)
from bvmzoo.experiments.comparison.distance import Normal, tv_floor
from bvmzoo.experiments.comparison.joint import independent, whitener, worst_of_draws, worst_of_moments
from bvmzoo.experiments.comparison.marginals import Marginal, Sampled, is_multimodal
from bvmzoo.experiments.comparison.misspecification import RobustSpread, robust_spreads
from bvmzoo.experiments.comparison.quantity import VarName
from bvmzoo.models import Fit as ZooFit
from bvmzoo.models.records import ExactPosterior, Gaussian
from bvmzoo.models.table import Table

_TOO_NARROW = (
    "misspecified: the data break the model's assumptions, "
    "so the interval is too narrow by the factor robust_ratio."
)
_ZOO_REMEDY = "Fit again with model(data, robust=True), or report the Gaussian's robust_sd."
_OWN_REMEDY = "Model the dependence or the extra variance, or report the interval of gaussian.robust."


def measure(marginal: Marginal, normal: Normal, ci_prob: float) -> dict[str, float]:
    """The numbers of one component's comparison."""
    tails = np.array([1 - ci_prob, 1 + ci_prob]) / 2
    lower, upper = marginal.quantile(tails)
    gaussian_lower, gaussian_upper = normal.mean + normal.sd * ndtri(tails)
    return {
        "tv": np.nan if np.isnan(normal.sd) else marginal.tv(normal),
        "tv_floor": tv_floor(marginal.shape_ess),
        "bias": (marginal.mean - normal.mean) / normal.sd,
        "sd_ratio": marginal.sd / normal.sd,
        "lower": lower,
        "upper": upper,
        "gaussian_lower": gaussian_lower,
        "gaussian_upper": gaussian_upper,
        "ess": marginal.ess,
        "r_hat": marginal.r_hat,
    }


def _verdict(parts: Sequence[Marginal], tv: float, floor: float, tolerance: float) -> str:
    if any(part.failure for part in parts):
        return "sampler failed"
    if np.isnan(tv):
        return "no Gaussian"
    if any(map(is_multimodal, parts)):
        return "multimodal"
    if abs(tv - tolerance) < 2 * floor:
        return "unresolved"
    return "close" if tv <= tolerance else "far"


def _allowing_for(robust: RobustSpread, verdict: str, *, posterior_sd: float, tolerance: float) -> str:
    """The verdict on a fit that is not calibrated. Agreeing with the efficient Gaussian is no use if both are wrong."""
    agrees = verdict in ("close", "unresolved") and robust.exceeds(posterior_sd, tolerance)
    is_far = verdict == "far" and robust.blames_model(posterior_sd, tolerance)
    return "misspecified" if agrees or is_far else verdict


def _joint(
    fit: Fit, gaussian: Gaussian, parts: Sequence[Marginal], tvs: list[float], tolerance: float
) -> dict[str, str | float]:
    """The joint check over the components that have a Gaussian."""
    known = np.flatnonzero([np.isfinite(normal.sd) for normal in normals(gaussian)])
    kept = known[independent(gaussian.covariance[np.ix_(known, known)])]
    parts = [parts[at] for at in kept.tolist()]
    tv = floor = least = most = np.nan
    if len(parts) > 1 and not any(part.failure for part in parts):
        whiten = whitener(gaussian.covariance[np.ix_(kept, kept)])
        centre = gaussian.mean.values[kept]
        ess = min(part.shape_ess for part in parts)
        if isinstance(fit, ExactPosterior):
            order = np.array(positions(fit.mean, gaussian))[kept]
            covariance = whiten @ fit.covariance[np.ix_(order, order)] @ whiten.T
            tv = worst_of_moments(whiten @ ([part.mean for part in parts] - centre), covariance)
        else:
            chains = np.stack([part.chains for part in parts if isinstance(part, Sampled)])
            white = np.tensordot(whiten, chains - centre[:, None, None], axes=1)
            covariance = np.cov(white.reshape(len(parts), -1))
            tv = worst_of_draws(white, min(part.local_ess for part in parts))
        tv, floor = max(tv, *np.take(tvs, known)), tv_floor(ess / 2)
        least, most = np.sqrt(np.linalg.eigvalsh(covariance)[[0, -1]].clip(0))
    return {
        "joint_verdict": _verdict(parts, tv, floor, tolerance),
        "joint_tv": tv,
        "joint_tv_floor": floor,
        "joint_sd_ratio_min": least,
        "joint_sd_ratio_max": most,
    }


def compare(fit: Fit, gaussian: Gaussian, var_name: VarName = "theta", *, tolerance: float = 0.1) -> Table:
    """Measure sup_A |Π(θ ∈ A | data) − N(A)| for each component of θ, and give a verdict.

    Args:
        fit: Any DataTree of draws, or an `ExactPosterior`.
        gaussian: A model's `efficient_gaussian`. Components are matched by label. A calibrated fit is judged
            against its robust form.
        var_name: θ's variable in the posterior, or a list of them.
        tolerance: The largest total variation distance that counts as close. A shift of a quarter of a
            standard deviation gives 0.1.

    Returns:
        A Dataset with, for each component: `tv`; `tv_floor`, the mean `tv` of exact Gaussian draws with this
        ESS; `bias`, in Gaussian standard deviations; `sd_ratio`; `robust_ratio`, the robust sd over the
        posterior's; the 95% intervals `lower` to `upper` and
        `gaussian_lower` to `gaussian_upper`; `ess`; `r_hat`; and `verdict`. That is "close" or "far";
        "unresolved" if `tv` is within twice `tv_floor` of the tolerance; "multimodal"; "no Gaussian";
        "misspecified" or "sampler failed", on which `attrs["note"]` says more. A vector θ also gets the `joint_`
        variables, which describe its linear combinations.
    """
    if not 0 < tolerance < 1:
        raise ValueError(f"tolerance must lie between 0 and 1, not {tolerance}.")
    parts = marginals(fit, gaussian, var_name)
    spreads = robust_spreads(gaussian)
    is_calibrated = claims_robustness(fit)
    reference = reference_for(fit, gaussian)
    rows, verdicts = [], []
    for part, normal, robust in zip(parts, normals(reference), spreads, strict=True):
        row = measure(part, normal, 0.95)
        rows.append(row | {"robust_ratio": robust.sd / part.sd if part.sd > 0 else np.nan})
        verdict = _verdict([part], row["tv"], row["tv_floor"], tolerance)
        if not is_calibrated:
            verdict = _allowing_for(robust, verdict, posterior_sd=part.sd, tolerance=tolerance)
        verdicts.append(verdict)

    like = gaussian.mean
    variables: dict[str, object] = {"verdict": (like.dims, np.reshape(verdicts, like.shape))}
    for name in dict.fromkeys(["tv", "tv_floor", "bias", "sd_ratio", "robust_ratio", *rows[0]]):
        variables[name] = like.dims, np.reshape([row[name] for row in rows], like.shape)
    if len(parts) > 1:
        variables |= _joint(fit, reference, parts, [row["tv"] for row in rows], tolerance)
        if "misspecified" in verdicts and variables["joint_verdict"] in ("close", "unresolved", "far"):
            variables["joint_verdict"] = "misspecified"
    attrs: dict[str, str | float] = {
        "tolerance": tolerance,
        "form": gaussian.form,
        "reference": "robust" if is_calibrated else "efficient",
        "ci_prob": 0.95,
    }
    remedy = _ZOO_REMEDY if isinstance(fit, ExactPosterior) or ZooFit.reads(fit) else _OWN_REMEDY
    notes = [f"{_TOO_NARROW} {remedy}"] if "misspecified" in verdicts else []
    if failures := sorted({part.failure for part in parts} - {""}):
        notes.append(f"No verdict on the theorem where the sampler failed: {'; '.join(failures)}.")
    if notes:
        attrs["note"] = "\n".join(notes)
    return Table(variables, coords=like.coords, attrs=attrs)
