"""The phase diagrams and rates of docs/results.md. They resume from build/studies, and draw into docs/figures."""

import shutil
import sys
from pathlib import Path

from bvmzoo.experiments.cli import main

ROOT = Path(__file__).parents[1]
STUDIES = {
    "phase-symmetry": "phase --model symmetry --n 1e4 --reps 50",
    "phase-cox": "phase --model cox --n 1e4 --reps 50 --chains 1 --draws 1000",
    "phase-cox-large-effect": "phase --model cox --theta 4 --n 1e4 --reps 50 --chains 1 --draws 1000",
    "phase-cox-large-n": "convergence --model cox --theta 4 --n 1e4 1e5 1e6 1e7 --alpha 1.6 4 --beta 1 3 --reps 5",
    "phase-symmetry-truncated": "phase --model symmetry --n 1e4 --reps 50 --prior-option truncated=true",
    "phase-squared-norm": "phase --model white_noise --n 1e6 --reps 50 --truth-option functional=SquaredNorm",
    "phase-tied": "phase --model alignment --n 1e4 --reps 50",
    "phase-untied": "phase --model alignment --n 1e4 --reps 50 --untied",
    "rates-white-noise": "rates --model white_noise --n 1e4 1e6 1e8 1e10 --alpha 0.5 1 2 --beta 1",
    "rates-density": "rates --model density --n 1e3 1e4 1e5 --alpha 0.5 --prior-option brownian=true",
}

if __name__ == "__main__":
    for name in sys.argv[1:] or STUDIES:
        folder = ROOT / "build" / "studies" / name
        print(f"bvmzoo study {STUDIES[name]} --out {name}", flush=True)
        main(["study", *STUDIES[name].split(), "--out", str(folder)])
        shutil.copy(next(folder.glob("*.png")), ROOT / "docs" / "figures" / f"{name}.png")
