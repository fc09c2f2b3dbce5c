"""One Cox fit in this process, from the imports on: first_fit.py {sample, pm.sample, expert, lifelines} ROWS."""

import json
import sys

from timing import cox_data, cox_frame, ess, peak_gigabytes, timed


def fit(way, frame):
    if way == "lifelines":
        from lifelines import CoxPHFitter

        CoxPHFitter().fit(frame, "time", "event")
        return None
    if way == "expert":
        import baselines
        import nutpie

        return baselines.run(nutpie.compile_pymc_model(baselines.expert_cox(cox_data(frame))))
    import pymc as pm

    from bvmzoo.experiments import sample
    from bvmzoo.models import cox

    model = cox.model(cox_data(frame))
    return (
        sample(model, seed=1, progressbar=False)
        if way == "sample"
        else pm.sample(model=model, chains=4, random_seed=1, quiet=True)
    )


if __name__ == "__main__":
    idata, seconds = timed(fit, sys.argv[1], cox_frame(int(sys.argv[2])))
    print(json.dumps({"seconds": seconds, "gigabytes": peak_gigabytes(), "ess": idata and ess(idata)}))
