"""The fused kernel against a dense likelihood that shares no code with it."""

import numba
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import ancestors
from support import density, jittered, reference

from bvmzoo.models import cox
from bvmzoo.models._graph import trees, vector
from bvmzoo.models.cox._family.kernel import cox_log_likelihood
from bvmzoo.models.cox._family.layout import arrange
from bvmzoo.models.cox._family.moments import TOLERANCE, expand, no_moments
from bvmzoo.models.cox.efficiency import population
from bvmzoo.models.cox.inputs import SurvivalRows


def arrays(n, rounded):
    """A plan's arrays for data with every feature."""
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"a": rng.normal(3, 1, n), "b": rng.random(n) < 0.3, "s": rng.integers(2, size=n)})
    df = df.assign(
        w=rng.uniform(0.5, 2, n),
        o=rng.normal(0, 0.2, n),
        d=rng.random(n) < 0.7,
        start=rng.integers(3, size=n),
    )
    wait = np.minimum(rng.exponential(8, n) * np.exp(1.5 - df["a"] / 2), 20)
    df["t"] = df["start"] + (np.ceil(wait) if rounded else wait)
    data = cox.data(df, "t", "d", ["a", "b"], entry="start", strata="s", weights="w", offset="o")
    return trees.plain(cox.plan(data, robust=False, cells=64).arrays.observation)


def dense(v, parameters, rounded):
    theta, rate = parameters[:2], np.exp(parameters[2:]).reshape(2, -1)[v.rows.stratum_index.astype(int)]
    hazard = rate * np.exp((v.rows.covariates - v.cells.centre) @ theta + v.rows.offset)[:, None]
    time, event, edges = v.rows.time, v.rows.event > 0, v.cells.edges

    def between(start, stop):
        return (
            hazard
            * np.clip(np.minimum(stop[:, None], edges[1:]) - np.maximum(start[:, None], edges[:-1]), 0, None)
        ).sum(axis=1)

    if rounded:
        rows = event * np.log(-np.expm1(-between(time - 1, time))) - between(v.rows.entry, time - event)
    else:
        rows = event * np.log(hazard[np.arange(len(time)), np.searchsorted(edges, time) - 1]) - between(
            v.rows.entry, time
        )
    return v.rows.weight @ rows


@pytest.mark.parametrize("rounded", [False, True])
def test_value_and_gradient_match_a_dense_likelihood(rounded):
    v = arrays(1500, rounded)
    rounding = v.cells.rounding
    if not rounded:  # The only ties are the capped times, which would get an interval.
        rounding = rounding._replace(intervals=rounding.intervals[:, -1:])
    layout, mode = arrange(v.rows, v.cells._replace(rounding=rounding)), np.concatenate(v.mode)
    point = mode + np.random.default_rng(1).normal(0, 0.2, len(mode))
    value, *gradients = cox_log_likelihood(point[:2], point[2:], *layout, *no_moments())
    assert value == pytest.approx(dense(v, point, rounded), rel=1e-12)
    numeric = [
        (dense(v, point + step, rounded) - dense(v, point - step, rounded)) / 2e-5
        for step in 1e-5 * np.eye(len(point))
    ]
    np.testing.assert_allclose(np.concatenate(gradients), numeric, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("rounded", [False, True])
def test_the_expansion_keeps_its_error_bound_and_gives_way_outside_it(rounded):
    v = arrays(60_000, rounded)
    layout, mode = arrange(v.rows, v.cells), np.concatenate(v.mode)
    moments, rng = expand(layout, *v.mode), np.random.default_rng(2)
    blind = layout._replace(risk=layout.risk * np.nan)
    expanded = []
    for distance in np.geomspace(1e-3, 1, 25):
        point = mode + distance * rng.normal(size=len(mode))
        fast, exact = (
            cox_log_likelihood(point[:2], point[2:], *layout, *given) for given in (moments, no_moments())
        )
        assert abs(fast[0] - exact[0]) <= TOLERANCE
        np.testing.assert_allclose(np.concatenate(fast[1:]), np.concatenate(exact[1:]), atol=0.01)
        expanded.append(bool(np.isfinite(cox_log_likelihood(point[:2], point[2:], *blind, *moments)[0])))
    assert all(expanded[:6])
    assert not any(expanded[-4:])


def test_the_kernel_is_in_the_density_and_the_rows_are_not():
    model = cox.model(cox.simulate(cox.truth(), 100, seed=1))
    variables = list(ancestors([rewrite_pregrad(model.logp())]))
    assert any("cox_log_likelihood" in str(x.owner.op) for x in variables if x.owner)
    assert model["covariates"] not in variables


def test_setting_every_container_gives_the_density_of_the_new_rows():
    truth = cox.truth(theta=[0.5, -0.5])
    model, new = cox.model(cox.simulate(truth, 100, seed=1)), cox.simulate(truth, 37, seed=2)
    point, compiled_before = jittered(model), density(model)
    pm.set_data(
        {name.replace("time", "time_data"): new[name].values for name in SurvivalRows._fields}, model=model
    )
    np.testing.assert_allclose(
        compiled_before(point), density(model, fused=False)(point), rtol=1e-9, atol=1e-9
    )


def test_vectorised_functions_match_numpy_and_overflow_to_infinity():
    @numba.njit
    def apply(x):
        return vector.exp(x), vector.expm1(-abs(x)), vector.log(abs(x)), vector.turn(x)

    points = np.append(np.random.default_rng(0).uniform(-700, 700, 2000), np.geomspace(1e-200, 1, 200))
    exp, expm1, log, turn = map(np.array, zip(*map(apply, points), strict=True))
    np.testing.assert_allclose(exp, np.exp(points), rtol=1e-15)
    np.testing.assert_allclose(expm1, np.expm1(-np.abs(points)), rtol=2e-15)
    np.testing.assert_allclose(log, np.log(np.abs(points)), rtol=1e-15, atol=1e-16)
    np.testing.assert_allclose(turn @ [1, 1j], np.exp(2j * np.pi * (points - np.rint(points))), atol=3e-15)
    assert (apply(800.0)[0], apply(-800.0)[0]) == (np.inf, 0)
    assert np.isnan(apply(np.nan)[0])


def test_information_and_direction_match_the_reference():
    truth, known = (
        cox.Truth(0.7, lambda t: 0.5 + 0.5 * np.sin(2 * np.pi * t)),
        reference("values")["cox_information"],
    )
    found = population(truth)
    assert found.information.item() == pytest.approx(known["efficient_information"], rel=1e-6)
    for time, gamma in known["gamma"].items():
        assert found.gamma(np.interp(float(time), *truth.cumulative)).item() == pytest.approx(gamma, abs=1e-7)
