"""Whether the small-sample correction is needed on real designs: a table of docs/results.md.

A data set stands for the population. Its rows, or its clusters, are drawn with replacement 2,000 times.
"""

import numpy as np

from bvmzoo.models import cox, dataset

DESIGNS = {
    "gbsg": {"time": "rfstime", "event": "status", "covariates": ["hormon", "nodes", "size"]},
    "bladder2": {
        "time": "stop",
        "event": "event",
        "covariates": ["rx", "number", "size"],
        "entry": "start",
        "cluster": "id",
    },
}


def resampled(frame, cluster, rng):
    units = list(frame.groupby(cluster or frame.index).indices.values())
    drawn = [units[at] for at in rng.integers(len(units), size=len(units))]
    return frame.iloc[np.concatenate(drawn)].assign(id=np.repeat(range(len(drawn)), list(map(len, drawn))))


def estimates(frame, options):
    """θ̂, its uncorrected sandwich sd, and its robust sd."""
    data = cox.data(frame, **options)
    found = cox.influence(data)
    units = data["cluster_index"].values if "cluster_index" in data else np.arange(len(frame))
    plain = [np.linalg.norm(np.bincount(units, pulls)) for pulls in found.pulls.T]
    return found.centre, plain, found.gaussian().robust_sd.values


if __name__ == "__main__":
    for name, options in DESIGNS.items():
        frame, rng = dataset(name), np.random.default_rng(0)
        truth, plain, robust = estimates(frame, options)
        runs = np.array(
            [estimates(resampled(frame, options.get("cluster"), rng), options) for _ in range(2000)]
        )
        coverage = (np.abs(runs[:, :1] - truth) < 1.96 * runs[:, 1:]).mean(axis=0)
        for at, covariate in enumerate(options["covariates"]):
            print(
                f"| `{name}` | `{covariate}` | {robust[at] / plain[at]:.2f} "
                f"| {coverage[0, at]:.3f} | {coverage[1, at]:.3f} |"
            )
