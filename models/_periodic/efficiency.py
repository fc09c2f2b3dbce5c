"""Efficient Gaussians for a periodic curve on any design, with the variance that holds if the model is wrong."""

from dataclasses import replace
from functools import partial

import numpy as np

from bvmzoo.models._approx.influence import Influence
from bvmzoo.models._inputs import alerts
from bvmzoo.models._periodic.calibration.pilot import Pilot, Shapes, as_quoted
from bvmzoo.models._periodic.fourier import Truth
from bvmzoo.models._periodic.least_squares import estimation
from bvmzoo.models._periodic.least_squares.linearised import Basis, Estimate
from bvmzoo.models._periodic.signal import Signal
from bvmzoo.models._truths import functions
from bvmzoo.models.records import Form


def influence(signal: Signal, truth: Truth | None) -> Influence:
    """At the truth, or else at the least-squares estimate. It is NaN if the curve has no slope.

    The covariance is the plain model's. So are the centre and the pulls, unless the flexible model departs from it.
    The robust Gaussian always has the flexible model's centre.
    """
    form: Form = "plug-in" if truth is None else "oracle"
    plain, pilot = _plug_in(signal) if truth is None else _oracle(signal, truth)
    found = pilot.estimate if _departs(pilot, plain) else plain
    if not found.converged:
        alerts.warn_unconverged("the least-squares estimate")
    centre, flexible_centre = (own.theta + own.pulls.sum() for own in (found, pilot.estimate))
    return Influence(
        form=form,
        centre=signal.wrap(centre) if truth is None else centre,
        pulls=found.pulls[:, None],
        covariance=np.array([[plain.variance]]),
        robust=pilot.robust_variance,
        robust_offset=signal.difference(flexible_centre, centre),
    )


def _departs(pilot: Pilot, plain: Estimate) -> bool:
    """Whether BIC prefers the flexible model."""
    return pilot.shapes != as_quoted(plain.basis.signal) or pilot.estimate.bic < plain.bic - 1


def _plug_in(signal: Signal) -> tuple[Estimate, Pilot]:
    plain = estimation.estimate(signal)

    def flexible(shapes: Shapes) -> Estimate:
        # A factor on the noise of a single curve cannot move θ to another mode.
        stays = len(signal.curves) == 1 and shapes == as_quoted(signal)
        return estimation.estimate(signal.with_noise(shapes), near=plain.theta if stays else None)

    return plain, Pilot.of(signal, flexible)


def _oracle(signal: Signal, truth: Truth) -> tuple[Estimate, Pilot]:
    # The basis is rich enough to hold all but 0.1% of ‖f₀′‖².
    function = partial(functions.values, truth.function)
    energy = np.cumsum(np.abs(np.fft.rfft(function(np.arange(2048) / 2048)) * np.arange(1025)) ** 2)
    highest = max(
        int(np.searchsorted(energy, 0.999 * energy[-1])), round(len(signal.curves[-1].t) ** (1 / 3))
    )
    basis = Basis(
        signal=signal,
        theta=truth.theta,
        highest=min(highest, estimation.frequency_limit(signal)),
        gains=[1.0] * len(signal.curves),
    )

    def flexible(shapes: Shapes) -> Estimate:
        shaped = replace(basis, signal=signal.with_noise(shapes))
        return Estimate(basis=shaped, function=function).with_own_noise(n_fitted=0)

    return Estimate(basis=basis, function=function), Pilot.of(signal, flexible)
