"""The work of one process: a batch of replications of one setting."""

import json
import os
import threading
import time
import warnings
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from bvmzoo.experiments.sampling.health import SlowSamplingWarning
from bvmzoo.experiments.studies.design import Setting
from bvmzoo.experiments.studies.execution.shipping import unpack
from bvmzoo.experiments.studies.folder import Row

# Warning filters, BLAS limits and compiled programs belong to the process, and Dask workers may have threads.
_TURN = threading.Lock()


class Batch(NamedTuple):
    """Replications to run. A setting that leaves this process travels packed."""

    position: int
    setting: Setting | bytes
    reps: list[int]


class Finished(NamedTuple):
    """A batch's results, and how long they took."""

    rows: list[Row]
    seconds: float


def _one_line(problem: Exception | str) -> str:
    return f"{type(problem).__name__}: {' '.join(str(problem).split())}"[:300]


def _replicate(setting: Setting, index: int, rep: int) -> Row:
    measured = failure = None
    with warnings.catch_warnings(record=True, action="ignore") as caught:
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("always", category)
        warnings.simplefilter("ignore", SlowSamplingWarning)  # The study gives it once, before it starts.
        try:
            measured = json.dumps(setting.run(rep)._asdict())
        except MemoryError, OSError, ImportError:
            raise  # These are the machine's fault. Saved as failures, they would never be run again.
        except Exception as error:
            failure = _one_line(error)
    return Row(index, rep, measured, failure, _one_line(caught[0].message) if caught else None)


def run_batch(batch: Batch) -> Finished:
    """Run a batch on one BLAS thread. A replication that raises is recorded with its cause."""
    with _TURN:
        setting = unpack(batch.setting) if isinstance(batch.setting, bytes) else batch.setting
        start = time.perf_counter()
        with threadpool_limits(1):
            rows = [_replicate(setting, batch.position, rep) for rep in batch.reps]
        return Finished(rows, time.perf_counter() - start)


def follow_parent(parent: int) -> None:
    """End this worker when the study's process ends, even if that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":
        threading.Thread(target=watch, daemon=True).start()
