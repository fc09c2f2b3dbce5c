"""Coverage of the generic Gaussian on five models from outside the zoo: a table of docs/any-model.md.

The prior smooths too much, so the posterior is biased. The studies resume from build/studies.
"""

import sys
from pathlib import Path

from outside_models import MODELS

from bvmzoo.experiments import coverage

STUDIES = Path(__file__).parents[1] / "build" / "studies"
COLUMNS = {
    "coverage": ".3f",
    "bias": "+.1f",
    "gaussian_coverage": ".3f",
    "robust_coverage": ".3f",
    "failed": "d",
}

if __name__ == "__main__":
    for name in sys.argv[1:] or MODELS:
        simulation = MODELS[name].simulation("oversmoothing")
        result = coverage(simulation, 1000, reps=250, out=STUDIES / f"outside {name}", progressbar=False)
        cells = [format(result[column].item(), style) for column, style in COLUMNS.items()]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
