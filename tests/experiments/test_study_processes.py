"""Kills, a full disk, local processes and Dask all give the results of an undisturbed run."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import toy_models
import xarray as xr

from bvmzoo.experiments import convergence

REPS = 100
TESTS = Path(toy_models.__file__).parent
MAIN = "from bvmzoo.experiments.cli import main; raise SystemExit(main())"


@pytest.fixture(scope="module")
def expected():
    return convergence(toy_models.slow, [10, 40], reps=REPS, workers=1, progressbar=False)


def command(out, *options, before=""):
    study = ["study", "convergence", "--model", "toy_models:slow", "--n", "10", "40", "--reps", str(REPS)]
    return [sys.executable, "-c", before + MAIN, *study, "--out", str(out), *options]


def saved_rows(out):
    try:
        with closing(sqlite3.connect(f"file:{out}/replications.sqlite?mode=rw", uri=True)) as connection:
            return connection.execute("SELECT count(*) FROM replications").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def resumed(out):
    return convergence(toy_models.slow, [10, 40], reps=REPS, out=out, workers=1, progressbar=False)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_study_resumes_and_leaves_no_workers(tmp_path, expected):
    out, environment = tmp_path / "study", os.environ | {"TOY_LOG": str(tmp_path)}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command(out, "--workers", "2"), cwd=TESTS, env=environment, **quiet) as study:
        try:
            wait_for(lambda: saved_rows(out) >= 10)
            children = psutil.Process(study.pid).children()
            with pytest.raises(ValueError, match="Another study is writing"):
                resumed(out)
        finally:
            study.kill()
    assert 10 <= saved_rows(out) < 2 * REPS
    wait_for(lambda: all(map(has_ended, children)))
    assert resumed(out).equals(expected)


def test_a_study_resumes_after_a_full_disk(tmp_path, expected):
    # Past this size every write fails, as it does on a full disk.
    limit = "import resource, bvmzoo.experiments.studies.repeated; "
    limit += "resource.setrlimit(resource.RLIMIT_FSIZE, (60_000,) * 2); "
    arguments = command(tmp_path, "--workers", "1", "--quiet", before=limit)
    run = subprocess.run(arguments, cwd=TESTS, capture_output=True, text=True)
    assert run.returncode == 2
    assert run.stderr.count("\n") == 1
    assert "run the same command to resume" in run.stderr
    assert 0 < saved_rows(tmp_path) < 2 * REPS
    assert resumed(tmp_path).equals(expected)


def test_an_unguarded_script_runs_its_own_model_on_one_blas_thread(tmp_path, expected):
    script = """
import os, sys, threadpoolctl, toy_models
from bvmzoo.experiments import convergence

class Mine(toy_models.Location):
    parent = os.getpid()

    def simulate(self, truth, n, seed=None):
        assert os.getpid() != self.parent
        assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}
        return super().simulate(truth, n, seed)

convergence(Mine(), [10, 40], reps=int(sys.argv[1]), workers=2).to_netcdf("result.nc")
"""
    (tmp_path / "script.py").write_text(script)
    environment = os.environ | {"PYTHONPATH": str(TESTS), "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "script.py", str(REPS)], cwd=tmp_path, env=environment, check=True)
    assert expected.equals(xr.load_dataset(tmp_path / "result.nc"))


def test_dask_survives_the_loss_of_a_worker(tmp_path, expected):
    distributed = pytest.importorskip("distributed")
    logs, out = tmp_path / "logs", tmp_path / "study"
    logs.mkdir()
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=0, protocol="tcp", processes=False, **local) as cluster:
        # The workers cannot import the model: it has to travel with the work.
        start = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        start += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
        start += ["--no-nanny", "--nthreads", "1", "--local-directory", str(tmp_path)]
        environment = os.environ | {"TOY_LOG": str(logs), "PYTHONPATH": ""}
        workers = [subprocess.Popen(start, cwd=tmp_path, env=environment) for _ in range(2)]
        try:
            with distributed.Client(cluster) as client, ThreadPoolExecutor(1) as thread:
                client.wait_for_workers(2, timeout=120)
                client.run(exec, "import bvmzoo.experiments.studies.repeated")

                def kill_one():
                    log = logs / str(workers[0].pid)
                    wait_for(lambda: log.exists() and log.stat().st_size > 10)
                    workers[0].send_signal(signal.SIGKILL)
                    return saved_rows(out)

                saved_at_kill = thread.submit(kill_one)
                result = convergence(toy_models.slow, [10, 40], reps=REPS, out=out, client=client)
                assert saved_at_kill.result() < 2 * REPS
            by_address = convergence(toy_models.slow, 10, reps=4, client=cluster.scheduler_address)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert result.equals(expected)
    assert by_address.equals(convergence(toy_models.slow, 10, reps=4, workers=1))
