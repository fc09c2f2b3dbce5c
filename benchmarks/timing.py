"""Clocks and checks that the benchmarks share."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

THETA = [0.7, -0.5, 0.3, 0.0, 0.2]


def timed(function, *args, **kwargs):
    """The result and the seconds that it took."""
    began = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - began


def median_time(function, repeats=3):
    """The last result, and the median of the seconds."""
    runs = [timed(function) for _ in range(repeats)]
    return runs[-1][0], float(np.median([seconds for _, seconds in runs]))


def ess(idata, method="bulk"):
    """The least ESS among the components of θ."""
    import arviz as az

    return (
        az.ess(
            idata, var_names=["theta"], method=method, **({"prob": (0.05, 0.95)} if method == "tail" else {})
        )["theta"]
        .min()
        .item()
    )


def same_posterior(ours, theirs):
    """Stop unless θ's means are within 0.25 sd and its sds within 10%, and our tail ESS is half of the draws."""
    a, b = (idata["posterior"]["theta"].values for idata in (ours, theirs))
    gap, ratio = np.abs(a.mean((0, 1)) - b.mean((0, 1))) / b.std((0, 1)), a.std((0, 1)) / b.std((0, 1))
    if gap.max() > 0.25 or np.abs(ratio - 1).max() > 0.1 or ess(ours, "tail") < a.shape[0] * a.shape[1] / 2:
        sys.exit(f"The posteriors differ: gap {gap}, sd ratio {ratio}, tail ESS {ess(ours, 'tail')}.")


def cox_frame(n, theta=THETA, seed=1):
    """Survival data with normal covariates and a Weibull baseline, which the library's own truths do not have."""
    import pandas as pd

    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, len(theta)))
    failure, end = (rng.exponential(size=n) * np.exp(-z @ theta)) ** (1 / 1.2), rng.uniform(0, 2.5, n)
    frame = pd.DataFrame(z, columns=[f"z{j}" for j in range(len(theta))])
    return frame.assign(time=np.minimum(failure, np.minimum(end, 1.5)), event=failure < np.minimum(end, 1.5))


def cox_data(frame, **options):
    from bvmzoo.models import cox

    return cox.data(frame, "time", "event", [name for name in frame if name.startswith("z")], **options)


def in_new_process(*job):
    """Run one of `first_fit`'s jobs in a fresh interpreter."""
    script = __file__.replace("timing.py", "first_fit.py")
    done = subprocess.run(
        [sys.executable, script, *map(str, job)], capture_output=True, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def peak_gigabytes():
    """This process's peak memory, on Linux. `getrusage` would count that of its parent too."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 2**20


def print_table(header, rows):
    """Markdown, a row at a time, so that it can go straight into the docs."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
