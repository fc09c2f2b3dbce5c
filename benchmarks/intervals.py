"""Coverage and width of 95% intervals under right and wrong models: the tables of coverage in docs/results.md.

Each replication is fitted with default settings, and again with robust=False. Names of models pick their rows.
"""

import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np

from bvmzoo.experiments import compare
from bvmzoo.experiments.sampling import sample_plan
from bvmzoo.models import contract

REPS = int(os.environ.get("REPS", "1000"))


class Row(NamedTuple):
    model: str
    n: int
    truth: tuple[tuple[str, object], ...] = ()


RIGHT = [Row(name, n) for name in contract.names() for n in (200, 1000)]
WRONG = [
    Row(name, 1000, tuple(options.items()))
    for name, options in [
        ("partially_linear", {"unequal_variances": 2}),
        ("partially_linear", {"cluster_size": 20}),
        ("partially_linear", {"heavy_tails": 3}),
        ("alignment", {"serial_noise": 0.8}),
        ("alignment", {"second_level": 1, "second_amplitude": 2}),
        ("alignment", {"second_level": 1, "second_amplitude": 3}),
        ("symmetry", {"wrong_error_bars": 2}),
        ("white_noise", {"wrong_error_bars": 2}),
        ("cox", {"cluster_size": 10}),
        ("cox", {"theta": (1, 0), "split_at": 0.3}),
    ]
]


def posterior(module, data, seed, robust):
    if isinstance(module, contract.Solvable):
        return module.exact_posterior(data, robust=robust)
    return sample_plan(module.plan(data, robust=robust), draws=500, chains=2, cores=1, seed=seed)


def covers(result, theta, period):
    """Whether the interval of θ's first component holds the truth."""
    lower, upper = (result[end].values.flat[0] for end in ("lower", "upper"))
    gap = theta - (lower + upper) / 2
    if period:
        gap -= period * round(gap / period)
    return abs(gap) <= (upper - lower) / 2


def width(result):
    return (result["upper"] - result["lower"]).values.flat[0]


def replicate(row, seed):
    module = contract.by_name(row.model)
    truth = module.truth(**dict(row.truth))
    data = module.simulate(truth, row.n, seed=[seed, row.n])
    # Under a wrong model, the plain fit often warns that its basis is too small.
    with warnings.catch_warnings(action="ignore"):
        gaussian = module.efficient_gaussian(data)
        default = posterior(module, data, seed, robust=None)
        # With no clusters, robust=False changes no draw of the models that are sampled.
        differs = isinstance(module, contract.Solvable) or "cluster_index" in data
        plain = posterior(module, data, seed, robust=False) if differs else default
    oracle = module.efficient_gaussian(data, truth)
    ours, theirs = compare(default, gaussian), compare(plain, gaussian)
    theta = np.ravel(truth.theta)[0]
    return {
        "coverage": covers(ours, theta, oracle.period),
        "plain coverage": covers(theirs, theta, oracle.period),
        "over plain": width(ours) / width(theirs),
        "over oracle": width(ours) / (2 * 1.959964 * oracle.sd.values.flat[0]),
        "misspecified": theirs["verdict"].values.flat[0] == "misspecified",
    }


def line(row, results):
    columns = {name: np.array([result[name] for result in results]) for name in results[0]}
    cells = [
        f"`{row.model}`",
        f"`{', '.join(f'{name}={value}' for name, value in row.truth)}`" if row.truth else f"{row.n:,}",
        f"{columns['coverage'].mean():.3f}",
        f"{columns['plain coverage'].mean():.3f}",
        f"{np.median(columns['over plain']):.2f}",
        f"{np.median(columns['over oracle']):.2f}",
        f"{columns['misspecified'].mean():.3f}",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(int(os.environ.get("WORKERS", os.cpu_count())), get_context("spawn")) as pool:
        for row in RIGHT + WRONG:
            if row.model in sys.argv[1:] or not sys.argv[1:]:
                print(
                    line(row, list(pool.map(partial(replicate, row), range(REPS), chunksize=10))), flush=True
                )
