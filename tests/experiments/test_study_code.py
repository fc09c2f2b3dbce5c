"""A study runs the user's present code, and never mixes it with older code."""

import importlib
import json
import sys
import types
import uuid

import distributed
import numpy as np
import pytest
import xarray as xr
from toy_models import Location, location

from bvmzoo.experiments import coverage, load, save

HERE = {"workers": 1, "progressbar": False}
MODEL = """
import functools, toy_models
{setup}

class Model(toy_models.Location):
{members}
    def simulate(self, truth, n, seed=None):
        {before}
        return self.data(truth.theta + {shift}, n)

model = Model()
"""
# In each, SHIFT is the number that gets edited.
EDITS = {
    "__init__": {
        "setup": "class Shift:\n def __init__(self): self.value = SHIFT",
        "shift": "Shift().value",
    },
    "staticmethod": {
        "members": "    @staticmethod\n    def _shift(): return SHIFT",
        "shift": "self._shift()",
    },
    "property": {"members": "    @property\n    def _shift(self): return SHIFT", "shift": "self._shift"},
    "cached_property": {
        "members": "    @functools.cached_property\n    def _shift(self): return SHIFT",
        "shift": "self._shift",
    },
    "lru_cache": {"setup": "@functools.lru_cache\ndef _shift(): return SHIFT", "shift": "_shift()"},
    "update_wrapper": {
        "setup": "shift = functools.update_wrapper(lambda: SHIFT, json.dumps)",
        "shift": "shift()",
    },
    "private list": {"setup": "_SHIFTS = [SHIFT]", "shift": "_SHIFTS[0]"},
    "import inside a function": {"before": "from HELPER import shift", "shift": "shift()"},
    "import_module": {"shift": "importlib.import_module('HELPER').shift()"},
    "imported module": {"setup": "import HELPER", "shift": "HELPER.shift()"},
    "imported function": {"setup": "from HELPER import shift", "shift": "shift()"},
}


class Project:
    """A user's model and its helper module, under names that no other test has."""

    def __init__(self, folder, edit, *, in_notebook=False):
        self.folder, self.in_notebook = folder, in_notebook
        self.helper, self.name = (f"{role}_{uuid.uuid4().hex}" for role in ("helper", "model"))
        pieces = {"setup": "", "members": "", "before": "pass"} | EDITS[edit]
        self.text = "import importlib, json" + MODEL.format(**pieces).replace("HELPER", self.helper)

    def write(self, shift):
        """Save the code, load it afresh as `importlib.reload` or a notebook's cell does, and return the model."""
        (self.folder / f"{self.helper}.py").write_text(f"def shift(): return {shift}")
        text = self.text.replace("SHIFTS", "LIST").replace("SHIFT", str(shift))
        importlib.invalidate_caches()
        if self.helper in sys.modules:
            importlib.reload(sys.modules[self.helper])
        if self.in_notebook:
            cell = {"__name__": "__main__"}
            exec(text, cell)
            return cell["model"]
        (self.folder / f"{self.name}.py").write_text(text)
        return importlib.reload(importlib.import_module(self.name)).model


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return tmp_path


@pytest.fixture
def client():
    """As Dask's own documentation makes it: the default client, with worker processes."""
    with distributed.Client(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        yield client


def shift_seen(model, **options):
    return coverage(model, 10**6, reps=4, progressbar=False, **options)["error"].item()


@pytest.mark.parametrize("in_notebook", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_a_study_is_refused_after_an_edit_and_resumes_without_one(folder, edit, in_notebook):
    project, out = Project(folder, edit, in_notebook=in_notebook), folder / "study"
    model = project.write(1)
    coverage(model, 10, reps=2, out=out, **HERE)
    assert coverage(model, 10, reps=3, out=out, **HERE)["reps"] == 3
    assert coverage(project.write(1), 10, reps=4, out=out, **HERE)["failed"] == 0
    with pytest.raises(ValueError, match=r"the (model|code) changed"):
        coverage(project.write(2), 10, reps=5, out=out, **HERE)


def test_a_comment_is_no_edit(folder):
    project = Project(folder, "imported module")
    coverage(project.write(1), 10, reps=2, out=folder / "study", **HERE)
    project.text = "# A note.\n" + project.text
    assert coverage(project.write(1), 10, reps=3, out=folder / "study", **HERE)["reps"] == 3


def test_a_cache_that_the_study_fills_is_no_edit_but_a_private_array_is(tmp_path):
    class Caching(Location):
        def __init__(self, offsets):
            vars(self).update(_cache={}, _offsets=np.array(offsets))

        def simulate(self, truth, n, seed=None):
            return self._cache.setdefault(seed, super().simulate(truth, n, seed))

    model = Caching([1.0])
    for reps, same in enumerate([model, model, Caching([1.0])], start=2):
        assert coverage(same, 10, reps=reps, out=tmp_path, **HERE)["reps"] == reps
    with pytest.raises(ValueError, match="the model changed"):
        coverage(Caching([2.0]), 10, reps=5, out=tmp_path, **HERE)


def assert_workers_follow_edits(folder, **options):
    for edit in ("imported module", "imported function", "import inside a function", "lru_cache"):
        project = Project(folder, edit)
        assert [shift_seen(project.write(shift), **options) for shift in (1, 2)] == pytest.approx(
            [1, 2], abs=1e-4
        )


def test_reused_local_workers_run_the_edited_code(folder):
    assert_workers_follow_edits(folder, workers=2)


def test_dask_workers_run_the_edited_code_that_they_cannot_import(client, folder):
    assert_workers_follow_edits(folder, client=client)


def test_a_worker_reports_a_syntax_error_in_a_helper_that_it_cannot_find(client, folder):
    project = Project(folder, "import inside a function")
    result = coverage(project.write("1 +"), 10, reps=1, client=client, progressbar=False)
    assert result["cause"].item() == f"SyntaxError: invalid syntax ({project.helper}.py, line 1)"


def test_only_a_missing_dask_is_answered_with_the_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ValueError, match="needs the extra"):
        coverage(location, 10, client=object(), progressbar=False)
    monkeypatch.delitem(sys.modules, "distributed")
    (folder / "distributed.py").write_text("import its_lost_dependency")
    with pytest.raises(ModuleNotFoundError, match="its_lost_dependency"):
        coverage(location, 10, client=object(), progressbar=False)


def test_workers_rebuild_a_process_that_a_notebook_defines(tmp_path):
    text = """
import dataclasses, toy_models
from bvmzoo import priors

@dataclasses.dataclass(frozen=True)
class Flat(priors.Process):
    scale: float
    n_terms: int = 1
    def sd(self, size): return [SD] * size
    def design(self, t, size): return [[1.0] * size for _ in t]

class Model(toy_models.Location):
    def moments(self, data, prior):
        return super().moments(data, priors.from_dict(prior.to_dict()).sd(1)[0] ** -2)
"""

    def study(sd, **options):
        cell = {"__name__": "__main__"}
        exec(text.replace("SD", str(sd)), cell)
        return coverage(cell["Model"](), 12, prior=cell["Flat"](1), workers=2, progressbar=False, **options)

    study(0.5, reps=2, out=tmp_path)
    assert study(0.5, reps=3, out=tmp_path)["sd_ratio"].item() == pytest.approx(np.sqrt(12 / 16), rel=1e-3)
    assert study(0.25, reps=3)["sd_ratio"].item() == pytest.approx(np.sqrt(12 / 28), rel=1e-3)
    with pytest.raises(ValueError, match="the prior changed"):
        study(0.25, reps=4, out=tmp_path)


def test_workers_see_a_variable_that_was_set_in_a_helper(folder):
    project = Project(folder, "imported module")
    project.text = project.text.replace(".shift()", ".level")
    model = project.write(1)
    for level in (3, 4):
        sys.modules[project.helper].level = level
        assert shift_seen(model, workers=2) == pytest.approx(level, abs=1e-4)


def test_a_default_client_does_not_hinder_saving(client, tmp_path):
    result = coverage(location, 10, reps=4, out=tmp_path / "study", client=client, progressbar=False)
    assert result.equals(xr.load_dataset(tmp_path / "study/results.nc"))
    idata = xr.DataTree.from_dict({"posterior": xr.Dataset({"theta": (("chain", "draw"), np.eye(2))})})
    save(idata, tmp_path / "fit.nc")
    xr.testing.assert_identical(load(tmp_path / "fit.nc"), idata)


def test_a_truth_may_refer_to_itself(tmp_path):
    class Knot:
        def __init__(self):
            self.theta, self.me, self.peers, self.weights = 0.3, self, {self}, {self: 1.0}

    plain = coverage(location, 10, reps=3, truth=types.SimpleNamespace(theta=0.3), **HERE)
    coverage(location, 10, reps=2, truth=Knot(), out=tmp_path, **HERE)
    assert coverage(location, 10, reps=3, truth=Knot(), out=tmp_path, **HERE).equals(plain)


def test_after_an_upgrade_a_finished_study_opens_but_cannot_grow(tmp_path):
    first = coverage(location, 10, reps=4, out=tmp_path, **HERE)
    record = json.loads((tmp_path / "study.json").read_text())
    (tmp_path / "study.json").write_text(json.dumps(record | {"bvmzoo_version": "0.0.9"}))
    again = coverage(location, 10, reps=4, out=tmp_path, **HERE)
    assert again.equals(first)
    assert again.attrs["bvmzoo_version"] == "0.0.9"
    with pytest.raises(ValueError, match=r"cannot be added to it\. Pass reps=4"):
        coverage(location, 10, reps=5, out=tmp_path, **HERE)


def test_the_first_releases_digest_of_user_code_is_not_trusted_in_silence(tmp_path):
    first = coverage(location, 10, reps=4, out=tmp_path, **HERE)
    record = json.loads((tmp_path / "study.json").read_text()) | {
        "bvmzoo_version": "0.1.0",
        "model_digest": "0",
    }
    old = {key: value for key, value in record.items() if key not in ("bvmzoo_source", "code_digest")}
    (tmp_path / "study.json").write_text(json.dumps(old))
    with pytest.warns(UserWarning, match="cannot be checked"):
        assert coverage(location, 10, reps=4, out=tmp_path, **HERE).equals(first)
