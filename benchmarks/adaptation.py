"""What learning α does to the rate and to θ's coverage, for truths of regularity β from 1 to 3.

Each learned prior stands beside two fixed ones: α = β, which knows the truth, and α = 4, which oversmooths.
The studies resume from build/studies/adaptation.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bvmzoo import experiments
from bvmzoo.models import alignment, partially_linear, white_noise
from bvmzoo.priors import RLProcess, SeriesProcess

FOLDER = Path(__file__).parents[1] / "build" / "studies" / "adaptation"
BETAS = (1, 1.5, 2, 3)


def series(alpha, scale):
    return SeriesProcess(alpha, "trigonometric", scale=scale)


def choices(family, beta):
    return {
        "α = β": family(beta, 1),
        "α = 4": family(4, 1),
        "α learned": family("learn", 1),
        "α and scale learned": family("learn", "learn"),
    }


def run(study, model, name, **options):
    return study(model, out=FOLDER / name, progressbar=False, **options)


def rates(beta):
    """The exponent of the L² distance in white noise, and the posterior mean of α at the largest n."""
    sizes, truth = [10**4, 10**5, 10**6, 10**7], white_noise.truth(beta)
    row = {"best possible": f"{beta / (2 * beta + 1):.3f}"}
    for at, (label, prior) in enumerate(choices(series, beta).items()):
        found = run(experiments.rates, white_noise, f"rate-{beta}-{at}", n=sizes, truth=truth, prior=prior)
        row[label] = f"{found['exponent'].item():.3f} ± {found['exponent_se'].item():.3f}"
    samples = (white_noise.simulate(truth, sizes[-1], seed=seed) for seed in range(20))
    weights = [white_noise.exact_posterior(data, series("learn", "learn")).weights for data in samples]
    return row | {"α's posterior mean": f"{np.mean([each @ each['alpha'] for each in weights]):.2f}"}


def coverage(name, model, family, truth, n, beta, reps=200):
    """The coverage of the plain posterior's 95% interval, and its bias in standard errors."""
    row = {}
    for at, (label, prior) in enumerate(choices(family, beta).items()):
        options = {"n": n, "truth": truth(beta), "prior": prior, "robust": False, "reps": reps}
        found = run(experiments.coverage, model, f"{name}-{beta}-{at}", **options)
        row[label] = f"{found['coverage'].item():.3f} ({found['bias'].item():+.2f})"
    return row


def confounded(beta):
    """A truth whose E[z | x] is as rough as f."""
    return partially_linear.truth(beta, gamma_beta=beta)


squared_norm = partial(white_noise.truth, functional=white_noise.SquaredNorm())
TABLES = {
    "Rate in white noise": rates,
    "Squared norm, n = 10⁶": partial(coverage, "norm", white_noise, series, squared_norm, 10**6),
    "Regression, n = 2,000": partial(coverage, "regression", partially_linear, RLProcess, confounded, 2000),
    "Alignment, n = 2,000": partial(
        coverage, "alignment", alignment, series, alignment.truth, 2000, reps=100
    ),
}

if __name__ == "__main__":
    for title, row in TABLES.items():
        table = pd.DataFrame({beta: row(beta) for beta in BETAS}).T.rename_axis("β")
        print(f"{title}\n{table.to_string()}\n", flush=True)
