"""Data as people hold them: masks, units, missing-value codes, stray labels, and effects that are not identified."""

import astropy.units as u
import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr
from astropy.table import MaskedColumn, QTable, Table
from astropy.time import Time, TimeDelta
from astropy.utils.masked import Masked
from support import fit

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

RNG = np.random.default_rng(0)
T = RNG.uniform(0, 10, 200)
Y = 15 + np.cos(2 * np.pi * T) + RNG.normal(0, 0.2, 200)
Z = 15 + np.cos(2 * np.pi * (T - 0.2)) + RNG.normal(0, 0.2, 200)
NOISE = RNG.normal(size=200)
MASK = np.arange(200) % 40 == 3
VETERANS = dataset("veteran")

READERS = {
    "symmetry": lambda t, y, **options: symmetry.data(t, y, **options),
    "alignment": lambda t, y, **options: alignment.data(t, y, y + 0.1, **options),
    "period": lambda t, y, **options: period.data(t, y, (0.5, 2), **options),
    "density": lambda t, y, **options: density.data(y, **options),
    "symmetric_density": lambda t, y, **options: symmetric_density.data(y, **options),
    "cox": lambda t, y, **options: cox.data(
        {"t": t, "d": np.ones(len(t)), "y": y}, "t", "d", ["y"], **options
    ),
    "partially_linear": lambda t, y, **options: partially_linear.data(
        {"t": t, "y": y, "z": np.sin(np.asarray(y) * 1e3)}, "y", ["z"], smooth="t", **options
    ),
}


@pytest.mark.parametrize(
    "masked", [np.ma.array, lambda values, mask: MaskedColumn(values, mask=mask), Masked]
)
@pytest.mark.parametrize("name", READERS)
def test_masked_cells_are_missing(name, masked):
    y = masked(Y, mask=MASK)
    with pytest.raises(ValueError, match="missing or infinite in rows 3, 43"):
        READERS[name](T, y)
    with pytest.warns(UserWarning, match="Dropped 5 of 200"):
        found = READERS[name](T, y, missing="drop")
    expected = READERS[name](T[~MASK], Y[~MASK])
    for variable in expected.data_vars:
        np.testing.assert_array_equal(found[variable], expected[variable])


def test_masked_labels_and_events_are_missing():
    for column in ("celltype", "status"):
        columns = VETERANS.to_dict("list")
        columns[column] = Masked(np.array(columns[column]), mask=np.arange(137) == 7)
        with pytest.raises(ValueError, match=f"'{column}' is missing or infinite in rows 7"):
            cox.data(columns, "time", "status", ["celltype"])


def test_big_endian_columns_as_fits_files_hold_them():
    xr.testing.assert_equal(symmetry.data(T.astype(">f8"), Y.astype(">f8")), symmetry.data(T, Y))


@pytest.mark.parametrize(
    "call",
    [
        *(lambda read=read: read(T, Y * u.mag) for name, read in READERS.items() if name != "alignment"),
        lambda: alignment.data(T * u.day, Y, Z, t_z=(T * u.day).to(u.hour)),
        lambda: symmetry.data(T, Y, noise=np.full(200, 200) * u.mmag),
        lambda: symmetry.data(T, Y, noise=200 * u.mmag),
        lambda: symmetry.data(T, Y, period=24 * u.hour),
        lambda: period.data(Time(T + 5e4, format="mjd"), Y, (0.5, 2)),
        lambda: period.data(TimeDelta(T * u.day), Y, (0.5, 2)),
        lambda: period.data(T, Y, (12 * u.hour, 2 * u.day)),
        lambda: period.data(T, Table({"y": Y}, units=["mag"])["y"], (0.5, 2)),
        lambda: white_noise.data(pint.Quantity(Y, "volt")),
        lambda: density.data(Y, support=[0, 20] * u.mag),
        lambda: cox.data(QTable({"t": T * u.year, "from": T * u.day, "d": T > 0}), "t", "d", entry="from"),
    ],
)
def test_units_are_refused_with_the_remedy(call):
    with pytest.raises(ValueError, match=r"has units.*to_value"):
        call()


def test_units_on_an_unused_column_do_not_matter():
    table = QTable({"t": T, "d": T > 1, "y": Y, "mass": Y * u.kg})
    xr.testing.assert_equal(cox.data(table, "t", "d", ["y"]), cox.data(table.to_pandas(), "t", "d", ["y"]))


@pytest.mark.parametrize("code", [-99, 99.999, 0])
@pytest.mark.parametrize("name", ["symmetry", "alignment", "period"])
def test_a_code_for_a_missing_magnitude_is_refused(name, code):
    with pytest.raises(ValueError, match=f"wild values {code} in rows 3, 43"):
        READERS[name](T, np.where(MASK, code, 15 + (Y - 15) / 4))


@pytest.mark.parametrize("name", ["density", "cox", "partially_linear"])
def test_a_code_that_could_be_real_gets_a_warning(name):
    with pytest.warns(UserWarning, match="wild values -99"):
        READERS[name](T, np.where(np.arange(200) == 3, -99, Y))


def test_a_deep_eclipse_is_not_wild():
    y = 15 + 2 * (T % 1 < 0.05) + 0.005 * NOISE
    np.testing.assert_array_equal(period.data(T, y, (0.5, 2))["y"], y)


@pytest.mark.parametrize("options", [{"covariates": ["age", "patient"]}, {"formula": "age + C(patient)"}])
def test_an_identifier_is_named(options):
    frame = VETERANS.assign(patient=[f"P{min(row, 130)}x" for row in range(137)])
    with pytest.raises(ValueError, match="Column 'patient' has 131 labels in 137 rows"):
        cox.data(frame, "time", "status", **options)


@pytest.mark.parametrize("options", [{"covariates": ["celltype"]}, {"strata": "celltype"}])
def test_a_stray_label_gets_a_warning_that_names_both(options):
    frame = VETERANS.copy()
    frame.loc[0, "celltype"] = "small-cell"
    with pytest.warns(UserWarning, match="'small-cell' in 1 of its rows, and 'smallcell' in 48"):
        cox.data(frame, "time", "status", **options)


def test_a_stray_event_label_gets_a_warning_and_common_signs_do_not():
    frame = VETERANS.assign(
        status=np.where(VETERANS["status"], "dead", "alive"), group=["A+", "A-"] * 68 + ["A+"]
    )
    frame.loc[0, "status"] = "dead."
    with pytest.warns(UserWarning, match=r"'dead\.' in 1 of its rows, and 'dead'") as caught:
        cox.data(frame, "time", "status", ["group"], event_value="dead")
    assert len(caught) == 1


@pytest.mark.long
def test_multiindex_columns_fit_and_predict():
    wide = VETERANS.set_axis(pd.MultiIndex.from_product([["visit"], VETERANS.columns]), axis=1)
    names = {name: ("visit", name) for name in VETERANS}

    def outputs(frame, name):
        covariates = [name["karno"], name["celltype"]]
        idata = fit(cox.model(cox.data(frame, name["time"], name["status"], covariates, strata=name["trt"])))
        contrast = cox.contrast(idata, frame, name["karno"], (40, 80), 100)
        return np.append(cox.predict(idata, frame[60:80], 100)["mean"], contrast["mean"])

    np.testing.assert_allclose(outputs(wide, names), outputs(VETERANS, {name: name for name in VETERANS}))


@pytest.mark.parametrize(
    "function",
    [
        np.square,
        np.log,
        lambda x: np.sin(3 * x),
        lambda x: np.abs(x - 4),
        lambda x: x > 4,
        lambda x: (x // 4) % 2,
    ],
)
def test_a_covariate_that_is_a_function_of_the_smooth_is_refused(function):
    frame = {"y": Y, "x": T, "z": function(T), "other": NOISE}
    with pytest.raises(ValueError, match=r"Covariate 'z' is a function of 'x'.*not identified"):
        partially_linear.data(frame, "y", ["other", "z"], smooth="x")


def test_a_combination_or_a_group_level_covariate_is_refused_too():
    with pytest.raises(ValueError, match="combination of the covariates 'a', 'b'"):
        partially_linear.data({"y": Y, "x": T, "a": NOISE, "b": T**2 - NOISE}, "y", ["a", "b"], smooth="x")
    with pytest.raises(ValueError, match="'z' is a function of 'x'"):
        partially_linear.data({"y": Y, "x": T // 2, "z": T // 2 % 2}, "y", ["z"], smooth="x")


@pytest.mark.parametrize(
    "z",
    [T**2 + 0.1 * NOISE, T + NOISE > 5, np.arange(200) == 7, NOISE.cumsum()[T.argsort().argsort()]],
    ids=["close to a function", "confounded", "rare", "random walk"],
)
def test_a_covariate_that_only_depends_on_the_smooth_is_kept(z):
    data = partially_linear.data({"y": Y, "x": T, "z": z}, "y", ["z"], smooth="x")
    np.testing.assert_array_equal(data["covariates"][:, 0], z)


@pytest.mark.parametrize("flat", ["y", "z"])
def test_one_flat_curve_cannot_be_aligned(flat):
    curves = {"y": Y, "z": Z, flat: 15 + 0.2 * NOISE}
    with pytest.raises(ValueError, match=f"{flat} is flat but for noise"):
        alignment.data(T, **curves)
