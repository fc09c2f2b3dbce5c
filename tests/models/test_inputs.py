"""Awkward data give the clean answer, and bad data a message that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from bvmzoo.models import (
    alignment,
    cox,
    dataset,
    density,
    partially_linear,
    period,
    symmetric_density,
    symmetry,
    white_noise,
)

CLEAN = dataset("veteran")
COLUMNS = {"time": "time", "event": "status", "covariates": ["trt", "celltype", "karno"]}
T = np.random.default_rng(0).random(80)
Y = np.cos(2 * np.pi * (T - 0.1)) + np.random.default_rng(1).normal(0, 0.2, 80)
Z = np.cos(2 * np.pi * (T - 0.3)) + np.random.default_rng(2).normal(0, 0.2, 80)
NOISE = np.random.default_rng(3).normal(size=(2, 80))
seeded = settings(max_examples=10, derandomize=True, deadline=None, database=None, phases=[Phase.generate])


@pytest.mark.parametrize(
    "frame",
    [
        CLEAN.astype({"status": bool}),
        CLEAN.astype({"status": float, "karno": "float32"}),
        CLEAN.astype({"status": "boolean", "time": "Int64", "celltype": "string"}),
        CLEAN.astype({"status": "category", "celltype": "category", "time": "category"}),
        CLEAN.astype(object),
        CLEAN.convert_dtypes(dtype_backend="pyarrow"),
        CLEAN.assign(time=pd.to_timedelta(CLEAN["time"], unit="D")),
        CLEAN.assign(unused=np.nan),
        CLEAN.set_axis(np.arange(len(CLEAN)) // 2 * 3),
        pl.from_pandas(CLEAN),
        CLEAN.to_dict("list"),
    ],
)
def test_other_types_give_the_same_data(frame):
    before = frame.copy() if isinstance(frame, pd.DataFrame) else None
    xr.testing.assert_equal(cox.data(frame, **COLUMNS), cox.data(CLEAN, **COLUMNS))
    if before is not None:
        pd.testing.assert_frame_equal(frame, before)


def test_a_formula_encodes_as_a_list_does():
    listed = cox.data(CLEAN, **COLUMNS)
    xr.testing.assert_equal(cox.data(CLEAN, "time", "status", formula="~ trt + celltype + karno"), listed)
    odd = CLEAN.rename(columns={"karno": "karno score"})
    logged = cox.data(odd, "time", "status", formula="log(`karno score`) - 1")
    np.testing.assert_allclose(logged["covariates"][:, 0], np.log(CLEAN["karno"]))


def with_cell(column, value):
    frame = CLEAN.astype({column: object})
    frame.loc[5, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (CLEAN.assign(status=CLEAN["status"] + 1), {}, "holds 1, 2.*event_value="),
        (with_cell("status", 2), {}, "holds 0, 1, 2.*event_value="),
        (
            CLEAN.assign(status=np.where(CLEAN["status"], "dead", "alive")),
            {},
            "'alive', 'dead'.*event_value=",
        ),
        (CLEAN, {"event_value": "dead"}, "no events of event_value='dead'"),
        (with_cell("karno", "1,5"), {}, "'karno' is text that looks numeric: '1,5' in rows 5"),
        (with_cell("karno", "<0.1"), {}, "looks numeric"),
        (CLEAN.assign(karno=CLEAN["karno"].astype(str) + " "), {}, "looks numeric"),
        (CLEAN.assign(time=CLEAN["time"].astype(str)), {}, "'time' is text that looks numeric"),
        (with_cell("celltype", "Large"), {}, "'Large', 'large'"),
        (with_cell("celltype", "large "), {}, "differ only by spaces"),
        (with_cell("karno", np.nan), {}, "'karno' is missing or infinite in rows 5.*missing='drop'"),
        (with_cell("time", np.inf), {}, "'time' is missing or infinite in rows 5"),
        (with_cell("celltype", None), {}, "'celltype' is missing"),
        (with_cell("status", None), {}, "'status' is missing"),
        (with_cell("time", -1), {}, "'time' is negative in rows 5"),
        (CLEAN.assign(start=10), {"entry": "start"}, "not before the exit 'time' in rows 5, 11"),
        (CLEAN.assign(time=pd.Timestamp("2020-01-01")), {}, "dates.*duration"),
        (CLEAN.assign(status=0), {}, "no events"),
        (CLEAN[:0], {}, "no rows"),
        ({"time": [1, 2], "status": [1]}, {}, "different lengths"),
        (CLEAN.assign(trt=1), {}, "'trt' is constant"),
        (CLEAN.assign(trt=2 * CLEAN["karno"]), {}, "'trt', 'karno' are collinear"),
        (CLEAN, {"strata": "trt"}, "'trt' is constant within strata"),
        (CLEAN, {"covariates": ["karnoo"]}, "Did you mean 'karno'"),
        (CLEAN, {"weight": "age"}, "Did you mean 'weights'"),
        (CLEAN, {"missing": "skip"}, "'raise' or 'drop'"),
        (CLEAN, {"formula": "age"}, "not both"),
        (CLEAN, {"covariates": None, "formula": "agee"}, "Did you mean 'age'"),
        (CLEAN, {"covariates": None, "formula": "time ~ age"}, "right-hand side"),
        (CLEAN, {"covariates": None, "formula": "age + strata(trt)"}, "Pass strata="),
        (CLEAN, {"covariates": None, "formula": "I(open('x'))"}, "cannot call open"),
        (CLEAN, {"covariates": None, "formula": "log(prior)"}, "'log\\(prior\\)' is not finite in rows 0, 2"),
        (CLEAN, {"covariates": [f"x{j}" for j in range(1001)]}, "limit is 1,000"),
        (pd.concat([CLEAN, CLEAN["karno"]], axis=1), {}, "Several columns"),
    ],
)
def test_bad_survival_data_are_refused(frame, options, message):
    with pytest.raises(ValueError, match=message):
        cox.data(frame, **COLUMNS | options)


def test_remedies_work():
    text = CLEAN.assign(status=np.where(CLEAN["status"], "dead", "alive"))
    xr.testing.assert_equal(cox.data(text, **COLUMNS, event_value="dead"), cox.data(CLEAN, **COLUMNS))
    with pytest.warns(UserWarning, match="Dropped 1 of 137 rows"):
        dropped = cox.data(with_cell("karno", np.nan), **COLUMNS, missing="drop")
    assert dropped.attrs["dropped"] == 1
    assert cox.model(dropped).coords["row"][4:6] == (4, 6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: cox.model(cox.data(CLEAN.assign(pair=CLEAN.index // 2), **COLUMNS, strata="pair")),
            "matched",
        ),
        (lambda: symmetry.model(symmetry.data(T, np.cos(2 * np.pi * T))), "fit exactly"),
        (lambda: density.data(np.arange(100) % 5), "only 5 values"),
        (lambda: density.data([3.0] * 20), "constant: all 20 values equal 3"),
        (lambda: symmetric_density.data([3.0] * 20), "constant"),
        (lambda: density.data(T, support=(0, 0.5)), "outside the support 0 to 0.5 in rows 0, 4"),
        (lambda: density.data([]), "no rows"),
        (lambda: density.data(np.ones((5, 2))), "one column"),
        (lambda: density.model(density.data(T), theta_prior=1), "functional"),
        (lambda: alignment.data(T, np.ones(80), np.ones(80)), "shift is not identified"),
        (lambda: alignment.data(T, *NOISE), "shift is not identified"),
        (lambda: alignment.data(T, Y, Z[1:]), "different lengths"),
        (lambda: alignment.data(np.arange(80), Y, Z), "period="),
        (lambda: symmetry.data(T, Y, period=0), "period must be"),
        (lambda: symmetry.data(T, Y, noise=-T), "noise is not above 0"),
        (lambda: symmetry.data(T, np.where(T > 0.99, np.nan, Y)), "'y' is missing or infinite in rows 26"),
        (lambda: symmetry.data(T, np.ma.masked_greater(Y, 1)), "'y' is missing"),
        (lambda: symmetry.data(pd.date_range("2020", periods=80), Y), "dates"),
        (lambda: symmetry.model(symmetry.data(T, Y), alignment.paper_prior(2)), "basis='cosine'"),
        (lambda: period.data(T, Y, search=(2, 1)), "shortest < longest"),
        (lambda: period.data(T, Y, search=(1e-9, 1)), "limit is 100,000"),
        (lambda: white_noise.data(Y, T), "not evenly spaced"),
        (lambda: partially_linear.data(CLEAN, "time", ["age"], smooth="age"), "collinear"),
        (lambda: partially_linear.data(CLEAN, "time", ["age"], smooth="celltype"), "must hold numbers"),
    ],
)
def test_bad_samples_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def cox_answers(frame):
    data = cox.data(frame, **COLUMNS)
    found, gaussian = cox.plan(data).approximation, cox.efficient_gaussian(data)
    return np.array([found.theta, found.theta_sd, gaussian.mean, gaussian.sd])


units, shifts, orders = (
    st.sampled_from([1e-6, 1 / 365.25, 7.0, 1e9]),
    st.floats(-2000, 2000),
    st.integers(0, 1000),
)


@seeded
@given(units, units, shifts, orders)
def test_cox_is_invariant_to_units_shifts_and_row_order(time_unit, unit, shift, order):
    changed = CLEAN.assign(time=CLEAN["time"] * time_unit, karno=(CLEAN["karno"] + shift) * unit)
    found, expected = (
        cox_answers(changed.sample(frac=1, random_state=order)) * [1, 1, 1, 1, unit],
        cox_answers(CLEAN),
    )
    assert np.abs((found - expected) / expected[1]).max() < 1e-3


@seeded
@given(units, units, shifts, orders)
def test_exact_posteriors_are_invariant_to_units_shifts_and_row_order(t_unit, unit, shift, order):
    def answers(t_unit, unit, shift, rows):
        t, y, z = T[rows] * t_unit, (Y[rows] + shift) * unit, (Z[rows] + shift) * unit
        cases = [
            (symmetry, symmetry.data(t, y, period=t_unit), t_unit),
            (period, period.data(t, y, search=(0.5 * t_unit, 1.5 * t_unit)), t_unit),
            (
                partially_linear,
                partially_linear.data({"t": t, "y": y, "z": z * t_unit}, "y", ["z"], smooth="t"),
                1 / t_unit,
            ),
            (alignment, alignment.data(t, y, z, period=t_unit), t_unit),
        ]
        laws = [
            (law, size) for m, x, size in cases for law in (m.exact_posterior(x), m.efficient_gaussian(x))
        ]
        return np.array([[law.mean.item() / size, law.sd.item() / size] for law, size in laws])

    found, expected = (
        answers(t_unit, unit, shift, np.random.default_rng(order).permutation(80)),
        answers(1, 1, 0, slice(None)),
    )
    assert np.abs((found - expected) / expected[:, 1:]).max() < 0.01


@seeded
@given(units, shifts, orders)
def test_density_models_are_invariant_to_units_shifts_and_row_order(unit, shift, order):
    moved = (np.random.default_rng(order).permutation(NOISE[0]) + shift) * unit
    # A density's support stops at 0, 1 or 100 where the sample comes close to them, which is meant.
    near_a_bound = moved.min() > 0 and np.abs(moved[:, None] - [0, 1, 100]).min() < np.ptp(moved) / 10
    for module in (symmetric_density,) if near_a_bound else (density, symmetric_density):
        found, expected = (module.plan(module.data(x)).approximation.scales[0] for x in (moved, NOISE[0]))
        np.testing.assert_allclose(found, expected, atol=1e-3)
