"""The fits and studies that are kept under tests/stored, and what is read from each.

A release writes its folder once, with `python tests/stored_cases.py FOLDER`. The folder then stays for good.
Version 0.1.0 wrote format-1.
"""

import sys
from pathlib import Path

import numpy as np
import xarray as xr

from bvmzoo.experiments import calibration, coverage, mixture_weights, rates, sample, save
from bvmzoo.models import alignment, contract, cox, dataset
from bvmzoo.priors import Mixture, SeriesProcess

VETERANS = dataset("veteran").rename(columns={"karno": "karno score"}).astype({"prior": "category"})
FORMULA = "celltype:age + bs(`karno score`, df=3) + I(prior == '10') + scale(diagtime)"
FITS = [*contract.names(), "mixture", "formula"]

STUDIES = {
    "coverage": (coverage, {"model": "cox", "n": [60, 90], "reps": 3, "theta": [0.5, -0.2], "ci_prob": 0.9}),
    "rates": (rates, {"model": "alignment", "n": [100, 400], "reps": 2, "alpha": 2}),
    "calibration": (calibration, {"model": "symmetry", "n": 50, "reps": 3}),
}


def model(name):
    if name == "formula":
        return cox.model(cox.data(VETERANS, "time", "status", formula=FORMULA, strata="trt"))
    if name == "mixture":
        prior = Mixture([SeriesProcess(1.5, n_terms=7), SeriesProcess(2, n_terms=9)])
        return alignment.model(alignment.simulate(alignment.truth(), n=60, seed=1), prior)
    module = contract.by_name(name)
    return module.model(module.simulate(module.truth(), n=60, seed=1))


def results(name, idata):
    """What a user reads from the fit, as one array for each kind of result."""
    module = {"mixture": alignment, "formula": cox}.get(name) or contract.by_name(name)
    found = {"predict": module.predict(idata)}
    if name == "mixture":
        found["weights"] = mixture_weights(idata)
    if name == "density":
        found |= {kind: module.predict(idata, kind=kind) for kind in ("cdf", "quantile")}
    if name == "formula":
        rows = VETERANS.iloc[[0, 50, 100]]
        found["rows"] = cox.predict(idata, rows, [30, 200])
        found["hazard"] = cox.predict(idata, rows, [30, 200], kind="hazard")
        found["ratios"] = cox.hazard_ratios(idata)
        found["median"] = cox.median_survival(idata, rows)
        found["restricted_mean"] = cox.restricted_mean(idata, rows, 300)
        found["contrast"] = cox.contrast(idata, VETERANS, "prior", (0, 10), [30, 200])
        found["proportional"] = cox.check_proportional_hazards(idata)
    return {
        key: xr.Dataset(table.data_vars).to_dataarray().values.astype(float) for key, table in found.items()
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    for name in FITS:
        idata = sample(model(name), draws=20, chains=2, seed=1, progressbar=False)
        save(idata, folder / f"{name}.nc")
        np.savez_compressed(folder / f"{name}.npz", **results(name, idata))
    for name, (study, options) in STUDIES.items():
        study(**options, out=folder / name, workers=1, progressbar=False)
