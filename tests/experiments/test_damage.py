"""Rival writers, damaged files, stale caches and a machine where nothing can be written."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import STORED, assert_probability, fit, run_python
from toy_models import location

import bvmzoo.priors
from bvmzoo.experiments import coverage, load
from bvmzoo.models import density

pytestmark = pytest.mark.long

HERE = {"workers": 1, "progressbar": False}
# It runs a kernel whose helper lies in another file, both directly and inside a compiled graph.
KERNEL = """
import numpy as np, pytensor, pytensor.tensor as pt
from bvmzoo.models._graph.kernel import Fused
from bvmzoo.models._families.gaussian import gaussian_log_likelihood as kernel
from bvmzoo.models.symmetric_density.observed import sums

print(sums(np.arange(3.0), 0.0, 1.0, 1.0, 1.0, 1)[0, 0])
shapes = [(), (1,), (1, 1), (1, 1, 1), (1, 1, 0), (1, 1, 0, 1), (1, 1, 0, 0)]
effects, noise, component = np.ones(0), np.ones(()), np.array(0)
theta, rest = pt.dvector(), [effects, noise, component, *map(np.ones, shapes)]
print(pytensor.function([theta], Fused(kernel, 3)(theta, *rest), mode="NUMBA")(np.array([3.0])))
"""


def test_two_processes_save_to_one_path(tmp_path):
    script = """
import os, sys, time, numpy as np, xarray as xr
from bvmzoo.experiments import save
idata = xr.DataTree.from_dict({"posterior": xr.Dataset({"x": ("draw", np.full(10**6, float(sys.argv[1])))})})
open(f"ready-{sys.argv[1]}", "w").close()
while not (os.path.exists("ready-1") and os.path.exists("ready-2")):
    time.sleep(0.01)
for _ in range(40):
    save(idata, "out/fit.nc")
"""
    (tmp_path / "out").mkdir()
    writers = [subprocess.Popen([sys.executable, "-c", script, value], cwd=tmp_path) for value in "12"]
    assert [writer.wait(timeout=300) for writer in writers] == [0, 0]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["fit.nc"]
    assert np.unique(load(tmp_path / "out/fit.nc")["posterior"]["x"]).tolist() in ([1], [2])


@pytest.mark.parametrize("kept", [0, 50, 0.5, -100])
def test_a_truncated_ledger_is_called_damaged(tmp_path, kept):
    coverage(location, 10, reps=60, out=tmp_path, **HERE)
    path = tmp_path / "replications.sqlite"
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2 if kept == 0.5 else kept])
    with pytest.raises(OSError, match=r"replications\.sqlite is damaged"):
        coverage(location, 10, reps=60, out=tmp_path, **HERE)


def test_a_truncated_fit_is_called_damaged(tmp_path):
    (tmp_path / "fit.nc").write_bytes((STORED / "format-1/cox.nc").read_bytes()[:30_000])
    with pytest.raises(OSError, match=r"fit\.nc is damaged"):
        load(tmp_path / "fit.nc")
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "none.nc")


def copy_of_package(folder):
    """A bvmzoo that comes before the installed one on PYTHONPATH."""
    root = Path(bvmzoo.priors.__file__).parents[1]
    for name in ("priors", "models", "experiments"):
        shutil.copytree(root / name, folder / "bvmzoo" / name, ignore=shutil.ignore_patterns("__pycache__"))
    return folder / "bvmzoo"


def test_the_disk_cache_follows_an_edited_helper(tmp_path):
    helpers = copy_of_package(tmp_path) / "models/_graph/vector.py"
    environment = {"PYTHONPATH": str(tmp_path), "PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'cache'}"}

    def run():
        return np.array(run_python(KERNEL, cwd=tmp_path, **environment).split(), dtype=float)

    before = run()
    assert before[0] == pytest.approx(-np.log(10))
    text = helpers.read_text("utf-8").replace("value = k * 0.69", "value = 1 + k * 0.69")
    helpers.write_text(text.replace("total += a[i] * b[i]", "total += 2 * a[i] * b[i]"), "utf-8")
    after = run()
    assert after[0] == pytest.approx(before[0] - 3)
    assert after[1] != before[1]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_file_costs_one_compile(tmp_path, suffix):
    environment = {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}", "NUMBA_CACHE_DIR": str(tmp_path)}
    expected = run_python(KERNEL, cwd=tmp_path, **environment)
    sizes = {path: path.stat().st_size for path in tmp_path.rglob(f"*.{suffix}")}
    assert len(sizes) > 3
    for path, size in sizes.items():
        path.write_bytes(path.read_bytes()[: size // 2])
    assert run_python(KERNEL, cwd=tmp_path, **environment) == expected
    assert any(path.stat().st_size > 0.9 * size for path, size in sizes.items())


def test_a_fit_needs_neither_a_writable_home_nor_a_writable_package(tmp_path):
    # Permissions do not bind the root user, but nobody can make a folder where a file stands.
    package = copy_of_package(tmp_path)
    for folder in [path for path in package.rglob("*") if path.is_dir()]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    script = """
    import numpy as np
    from bvmzoo.models import density
    from bvmzoo.experiments import sample
    data = density.data(np.random.default_rng(0).random(1000))
    theta = sample(density.model(data), seed=1, progressbar=False)["posterior"]["theta"]
    print(theta.median().item())
    """
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home"), "PYTENSOR_FLAGS": ""}
    median = float(run_python(script, cwd=tmp_path, PYTHONPATH=str(tmp_path), **home))
    here = fit(density.model(density.data(np.random.default_rng(0).random(1000))))
    assert_probability(here["posterior"]["theta"].values < median, 0.5)
