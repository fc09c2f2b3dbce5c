"""Hand batches to this process, to local processes or to Dask, a few at a time."""

import os
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from itertools import islice
from typing import TYPE_CHECKING

import joblib
import numpy as np

from bvmzoo.experiments.studies.design import Setting
from bvmzoo.experiments.studies.execution.shipping import pack
from bvmzoo.experiments.studies.execution.worker import Batch, Finished, follow_parent, run_batch

if TYPE_CHECKING:
    from distributed import Client

_BATCH_SECONDS = 0.5
_MOST_IN_BATCH = 100
_DIED = "A worker process died, perhaps for lack of memory. Run the same study again to resume."


def _locally(batches: Iterator[Batch], workers: int) -> Iterator[Finished]:
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        pool = joblib.Parallel(
            workers,
            return_as="generator_unordered",
            batch_size=1,
            initializer=follow_parent,
            initargs=(os.getpid(),),
        )
        results = pool(map(joblib.delayed(run_batch), batches))
    try:
        for finished in results:  # noqa: UP028 - `yield from` would close it before the filter below is set.
            yield finished
    except BrokenExecutor as error:
        raise ChildProcessError(_DIED) from error
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns when work is cut short.
            results.close()


def _on_dask(batches: Iterator[Batch], client: Client | str) -> Iterator[Finished]:
    try:
        import distributed
    except ModuleNotFoundError as error:
        if error.name != "distributed":
            raise
        raise ValueError("Running on Dask needs the extra: pip install 'bvmzoo[dask]'.") from None
    with ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(distributed.Client(client, set_as_default=False))
        running = distributed.as_completed(loop=client.loop)
        while True:
            room = 2 * max(len(client.nthreads()), 1) - running.count()  # Workers come and go.
            running.update(
                [client.submit(run_batch, batch, pure=False) for batch in islice(batches, max(room, 0))]
            )
            if running.is_empty():
                return
            try:
                yield from [future.result() for future in running.next_batch()]
            except distributed.KilledWorker as error:
                raise ChildProcessError(_DIED) from error


def execute(
    settings: list[Setting], missing: list[np.ndarray], workers: int | None, client: Client | str | None
) -> Generator[Finished]:
    """Run each setting's missing replications, and yield them as they finish.

    Batches last about half a second, so that little is lost to a kill and little spent on messages.
    """
    total = sum(map(len, missing))
    if not total:
        return
    workers = workers or joblib.cpu_count()
    here = client is None and workers == 1
    sizes = [1] * len(settings)

    def batches() -> Iterator[Batch]:
        for index, (setting, reps) in enumerate(zip(settings, missing, strict=True)):
            cargo = setting if here or not reps.size else pack(setting)
            while reps.size:
                first, reps = np.split(reps, [sizes[index]])
                yield Batch(index, cargo, first.tolist())

    if here:
        results: Iterator[Finished] = map(run_batch, batches())
    else:
        results = _locally(batches(), workers) if client is None else _on_dask(batches(), client)
    for finished in results:
        fitting = _BATCH_SECONDS * len(finished.rows) / max(finished.seconds, 1e-6)
        sizes[finished.rows[0].setting] = int(np.clip(fitting, 1, _MOST_IN_BATCH))
        yield finished
