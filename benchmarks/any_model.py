"""The generic Gaussian on five models from outside the zoo: the table of docs/any-model.md.

Coverage is measured under the prior that smooths too much. Those studies resume from build/studies.
"""

import sys
import warnings
from pathlib import Path

from joblib import Parallel, delayed
from outside_models import MODELS, VERDICTS

from bvmzoo.experiments import SamplingWarning, compare, coverage

N = 1000
STUDIES = Path(__file__).parents[1] / "build" / "studies"
COLUMNS = {
    "failed": "d",
    "bias": "+.1f",
    "coverage": ".3f",
    "gaussian_coverage": ".3f",
    "robust_coverage": ".3f",
}


def verdict(name, case, seed):
    simulation = MODELS[name].simulation(case)
    with warnings.catch_warnings(action="ignore", category=SamplingWarning):
        fit, gaussian = simulation.replicate(N, data_seed=seed, fit_seed=seed, draws=2000, chains=2)
    return compare(fit, gaussian, simulation.var_name)["verdict"].item()


if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        simulation = MODELS[name].simulation("oversmoothing")
        result = coverage(simulation, N, reps=250, out=STUDIES / f"outside {name}", progressbar=False)
        cells = [format(result[column].item(), style) for column, style in COLUMNS.items()]
        for case, expected in VERDICTS.items():
            found = Parallel(n_jobs=-1)(delayed(verdict)(name, case, seed) for seed in range(20))
            others = [f"{found.count(other)} {other}" for other in sorted(set(found) - {expected})]
            cells.append(", ".join([str(found.count(expected)), *others]))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
