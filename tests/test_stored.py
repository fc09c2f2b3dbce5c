"""Fits and study folders that a release wrote open whole, and give what they gave. These tests stay for good."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import stored_cases
import xarray as xr
from numpy._core._multiarray_umath import __cpu_features__
from support import STORED

from bvmzoo import experiments
from bvmzoo.experiments import load, save
from bvmzoo.experiments.studies.fingerprint import fingerprint
from bvmzoo.models import alignment, cox, dataset

FIRST = STORED / "format-1"
HERE = {"workers": 1, "progressbar": False}
# The digests that 0.1.0 gives alignment's truth on processors with AVX-512, as stored here, and on those without.
CURVE_DIGESTS = "bcd40aecc20452903e0a", "90fb9738e6be28a168c0"


@pytest.mark.parametrize("name", stored_cases.FITS)
def test_a_fit_gives_the_same_results_and_saves_again(name, tmp_path):
    save(load(FIRST / f"{name}.nc"), tmp_path / "again.nc")
    for path in (FIRST / f"{name}.nc", tmp_path / "again.nc"):
        found = stored_cases.results(name, load(path))
        with np.load(FIRST / f"{name}.npz") as expected:
            assert found.keys() == set(expected)
            for kind, values in found.items():
                # The release let rounding error at the ends of these two widen their simultaneous band,
                # which is the last two rows, by an amount that varies with the machine.
                rows = slice(3 if kind in ("cdf", "quantile") else None)
                np.testing.assert_allclose(
                    values[rows], expected[kind][rows], rtol=1e-6, atol=1e-7, err_msg=kind
                )


def test_a_fit_of_a_trial_gives_the_same_predictions():
    trial = dataset("gbsg").assign(stage=lambda df: df["grade"].map({1: "low", 2: "mid", 3: "high"}))
    found = cox.predict(load(FIRST / "cox-gbsg.nc"), trial[:3], [365, 1800])
    np.testing.assert_allclose(found["mean"], np.loadtxt(FIRST / "cox-gbsg.txt"), rtol=1e-6)


def test_a_cox_fit_gains_the_event_flags_that_arviz_looks_for():
    constants = load(FIRST / "cox.nc")["constant_data"]
    np.testing.assert_array_equal(constants["time"], constants["event"])


@pytest.mark.parametrize("name", stored_cases.STUDIES)
def test_a_finished_study_opens_unchanged_and_cannot_grow(name, tmp_path):
    (study, options), folder = stored_cases.STUDIES[name], shutil.copytree(FIRST / name, tmp_path / name)
    if not __cpu_features__.get("AVX512_SKX"):
        record = folder / "study.json"
        record.write_text(record.read_text().replace(*CURVE_DIGESTS))
    before, expected = (
        {path: path.read_bytes() for path in folder.iterdir()},
        xr.load_dataset(folder / "results.nc"),
    )
    for result in (study(**options, out=folder, **HERE), experiments.load_study(folder)):
        xr.testing.assert_allclose(xr.Dataset(result.data_vars), expected)
        assert result.attrs == expected.attrs
    with pytest.raises(ValueError, match=r"another bvmzoo, 0\.1\.0, so replications cannot be added"):
        study(**options | {"reps": 4}, out=folder, **HERE)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("change", [{"theta": [0.5, 0.2]}, {"ci_prob": 0.95}, {"alpha": 2}, {"seed": 1}])
def test_another_study_does_not_get_a_stored_ones_results(change, tmp_path):
    (study, options), folder = (
        stored_cases.STUDIES["coverage"],
        shutil.copytree(FIRST / "coverage", tmp_path / "out"),
    )
    with pytest.raises(ValueError, match="holds a different study"):
        study(**options | change, out=folder, **HERE)


def test_a_curves_digest_ignores_the_last_bits_of_its_coefficients():
    truth = alignment.truth()
    coefficients = truth.function.coefficients
    digests = [
        fingerprint(replace(truth, function=replace(truth.function, coefficients=coefficients * factor)))
        for factor in (1, 1 + 2e-16, 1.001)
    ]
    assert digests[0] == digests[1] != digests[2]
