"""A study's folder: nothing is lost, overwritten or mixed."""

import json
import tracemalloc
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from filelock import FileLock
from toy_models import Location, Truth, fragile, location

from bvmzoo.experiments import convergence, coverage
from bvmzoo.experiments.studies import repeated
from bvmzoo.experiments.studies.design import Measured
from bvmzoo.experiments.studies.fingerprint import fingerprint

HERE = {"workers": 1, "progressbar": False}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    convergence(location, 10, reps=3, out=folder, **HERE)
    return folder


def test_the_folder_holds_the_results_and_every_failure(tmp_path):
    result = coverage(fragile, [10, 40], reps=10, out=tmp_path, **HERE)
    summary, problems = (pd.read_csv(tmp_path / name) for name in ("summary.csv", "problems.csv"))
    assert summary[["n", "reps"]].values.tolist() == [[10, 10], [40, 10]]
    np.testing.assert_allclose(summary["coverage"], result.coverage)
    assert problems.groupby("n").size().tolist() == summary["failed"].tolist()
    assert set(problems["failure"]) == {"ValueError: There are no events."}
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "results.nc").tv, result.tv)
    assert (tmp_path / "coverage.png").read_bytes().startswith(b"\x89PNG")


def test_a_setting_that_always_fails_is_still_reported(tmp_path):
    result = convergence(location, 10, reps=2, theta="high", out=tmp_path, **HERE)
    assert result.failed == 2
    assert pd.read_csv(tmp_path / "summary.csv")["coverage"].isna().all()


def test_warnings_are_recorded_and_fail_nothing():
    class Wary(Location):
        def simulate(self, truth, n, seed=None):
            warnings.warn("The prior drives it.", stacklevel=1)
            return super().simulate(truth, n, seed)

    result = coverage(Wary(), 10, reps=4, **HERE)
    assert (result.warned, result.failed) == (4, 0)


def test_more_reps_run_only_the_new_ones(tmp_path, monkeypatch):
    convergence(location, 10, reps=5, out=tmp_path, **HERE)
    whole = convergence(location, 10, reps=8, **HERE)
    calls, original = [], repeated.marginals
    monkeypatch.setattr(repeated, "marginals", lambda *args: calls.append(1) or original(*args))
    assert convergence(location, 10, reps=8, out=tmp_path, **HERE).identical(whole)
    assert convergence(location, 10, reps=2, out=tmp_path, **HERE).reps == 2
    assert convergence(location, 10, reps=8, out=tmp_path, **HERE).identical(whole)
    assert len(calls) == 3


def test_a_seed_depends_on_the_setting_and_not_on_its_neighbours():
    alone, among = (coverage(location, n, reps=5, **HERE) for n in (40, [10, 40]))
    assert alone.equals(among.sel(n=[40]))
    assert alone.error != coverage(location, 40, reps=5, seed=1, **HERE).error


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n": 11}, r"n was \[10\] and is now \[11\]"),
        ({"seed": 1}, "seed was 0"),
        ({"theta": 0.31}, "the truth changed"),
        ({"truth": Truth(0.3, beta=3)}, "the truth changed"),
        ({"prior": 2.0}, "the prior changed"),
        ({"model": Location(period=1.0)}, "the model changed"),
        ({"ci_prob": 0.9}, "the options changed"),
        ({"method": "nuts"}, "method was exact"),
    ],
)
def test_a_different_study_is_refused(saved, change, message):
    before = contents(saved)
    with pytest.raises(ValueError, match=message):
        convergence(**{"model": location, "n": 10, "reps": 3, "out": saved, **HERE, **change})
    assert contents(saved) == before


def test_a_second_writer_is_refused(saved):
    with FileLock(saved / ".lock"), pytest.raises(ValueError, match="Another study is writing"):
        convergence(location, 10, reps=3, out=saved, **HERE)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("summary.csv", "mine", "not empty"),
        ("study.json", "[]", "does not describe a study"),
        ("study.json", json.dumps({"format": 99}), "has format 99"),
    ],
)
def test_a_foreign_folder_is_left_untouched(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        coverage(location, 10, out=tmp_path, **HERE)
    assert contents(tmp_path) == {name: text.encode()}


def test_fingerprints_see_inside_functions_and_arrays():
    @dataclass(frozen=True)
    class Curve:
        f: object

    def scaled(factor):
        return Curve(lambda t: factor * np.sin(t))

    long = np.arange(5000.0)
    curves = [scaled(1), scaled(2), Curve(lambda t: np.sin(t)), Curve(lambda t: np.cos(t)), Curve(np.sin)]
    curves += [Curve(np.cos), Curve(long), Curve(long + (long == 2500)), Curve({"a": 1}), Curve({"a": 2})]
    assert len(set(map(fingerprint, curves))) == len(curves)
    assert fingerprint(scaled(2)) == fingerprint(scaled(2.0))
    assert fingerprint(Curve(long / 3)) == fingerprint(Curve(long * (1 / 3)))


def test_memory_is_flat_in_the_number_of_replications(monkeypatch):
    names = ["coverage", "length", "error", "bias", "score", "tv"]
    measured = Measured(None, {name: [0.5] for name in names})
    monkeypatch.setattr(repeated, "_replicate", lambda *args, **kwargs: measured)
    peaks = []
    for reps in (10, 1000, 10_000):
        tracemalloc.start()
        assert coverage(location, 10, reps=reps, **HERE).failed == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # Only the summary holds anything per replication: 8 bytes a number, and NumPy's temporaries.
    assert peaks[2] - peaks[1] < 9000 * 8 * 3 * len(names)
