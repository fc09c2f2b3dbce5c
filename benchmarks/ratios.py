"""bvmzoo beside its peers, in one run on the same cores. Name sections to run only those."""

import subprocess
import sys
from pathlib import Path

import baselines
import numpy as np
import nutpie
from timing import (
    THETA,
    cox_data,
    cox_frame,
    ess,
    in_new_process,
    median_time,
    print_table,
    same_posterior,
    timed,
)

from bvmzoo.experiments import coverage, sample
from bvmzoo.models import contract, cox


def ours(module, data, **options):
    return sample(module.model(data), seed=1, progressbar=False, **options)


def row(work, mine, theirs, ratio, target):
    return work, mine, theirs, f"**{ratio:,.{1 if ratio < 20 else 0}f}×**", target


def rates(work, mine, theirs, target):
    return row(work, f"{mine:,.0f}", f"{theirs:,.0f}", mine / theirs, target)


def sampling_rate(module, data):
    fits = [ours(module, data) for _ in range(5)]
    return fits[0], ess(fits[0]) / np.median([idata.attrs["sampling_time"] for idata in fits])


def cox_fits():
    nutpie.compile_pymc_model(baselines.expert_cox(cox_data(cox_frame(500))))
    for n, sampling, whole in [(1_000, 2.5, 10), (10_000, 7, 10), (100_000, 40, 40)]:
        frame = cox_frame(n)
        mine, rate = sampling_rate(cox, cox_data(frame))
        waits = [timed(lambda x: ours(cox, cox_data(x)), cox_frame(n, seed=seed))[1] for seed in (2, 3, 4)]
        compiled, compiling = timed(
            lambda x: nutpie.compile_pymc_model(baselines.expert_cox(cox_data(x))), frame
        )
        theirs, seconds = median_time(lambda x=compiled: baselines.run(x), 3 if n < 10**5 else 1)
        same_posterior(mine, theirs)
        yield rates(f"Cox, {n:,} rows: ESS/s of sampling", rate, ess(theirs) / seconds, f"{sampling}×")
        yield rates(
            "… ESS/s of a later fit's whole wait",
            ess(mine) / np.median(waits),
            ess(theirs) / (seconds + compiling),
            f"{whole}×",
        )
        if n == 1_000:
            theirs, seconds = timed(
                baselines.run, nutpie.compile_pymc_model(baselines.textbook_cox(cox_data(frame)))
            )
            same_posterior(mine, theirs)
            yield rates("… ESS/s of sampling, against the Poisson model", rate, ess(theirs) / seconds, "100×")


def first_fits():
    found = {
        way: [in_new_process(way, 1000) for _ in range(2)][-1] for way in ("expert", "sample", "pm.sample")
    }
    for way, target in {"sample": "1×", "pm.sample": ""}.items():
        mine, theirs = found[way]["seconds"], found["expert"]["seconds"]
        yield row(
            f"Cox, 1,000 rows: first fit in a process, `{way}`",
            f"{mine:.1f} s",
            f"{theirs:.1f} s",
            theirs / mine,
            target,
        )
    mine, theirs = (in_new_process(way, 10**6) for way in ("sample", "lifelines"))
    text = [f"{x['seconds']:.1f} s, {x['gigabytes']:.1f} GB" for x in (mine, theirs)]
    work = f"Cox, 1,000,000 rows, ESS {mine['ess']:,.0f}: first fit, against lifelines"
    yield row(work, *text, theirs["seconds"] / mine["seconds"], "2×, under 2 GB")
    _, seconds = median_time(
        lambda: subprocess.run(
            [Path(sys.executable).with_name("bvmzoo"), "--help"], capture_output=True, check=True
        )
    )
    yield "`bvmzoo --help`", f"{seconds:.2f} s", "", "", "under 0.3 s"


def other_models():
    for name in ("symmetry", "alignment", "density", "partially_linear"):
        module = contract.by_name(name)
        data = module.simulate(module.truth(), 10_000, seed=1)
        mine, rate = sampling_rate(module, data)
        theirs, seconds = timed(baselines.run, baselines.direct(name, data, mine))
        same_posterior(mine, theirs)
        yield rates(
            f"`{name}`, 10,000 points: ESS/s, against a direct model", rate, ess(theirs) / seconds, "20×"
        )
        prior = type(module.paper_prior(2))(**vars(module.paper_prior(2)) | {"n_terms": 33, "scale": "learn"})
        models = [module.model(module.simulate(module.truth(), n, seed=1), prior) for n in (10**6, 10**4)]
        large, small = (
            np.median([sample(x, seed=1, progressbar=False).attrs["sampling_time"] for _ in range(5)])
            for x in models
        )
        yield row(
            "… sampling 1,000,000 points, against 10,000",
            f"{large:.2f} s",
            f"{small:.2f} s",
            large / small,
            "under 2×",
        )


def studies(reps=1000):
    """The loops get the number of draws that gives the study's ESS. Every time includes start-up and compiling."""
    truth = cox.truth(theta=THETA)
    result, seconds = timed(coverage, cox, 500, reps=reps, truth=truth, progressbar=False)
    wanted, rate = result["ess"].min().item(), reps / seconds
    first = cox.simulate(truth, 500, seed=0)
    pilot = nutpie.compile_pymc_model(baselines.expert_cox(first))
    draws = round(
        1000 * wanted / np.mean([ess(baselines.run(pilot, chains=2, seed=seed)) for seed in range(1, 6)])
    )

    def loop(count, reuse):
        compiled = nutpie.compile_pymc_model(baselines.expert_cox(first)) if reuse else None
        for seed in range(count):
            data = cox.simulate(truth, 500, seed)
            ready = (
                compiled.with_data(**baselines.cox_arrays(data, 128))
                if reuse
                else nutpie.compile_pymc_model(baselines.expert_cox(data))
            )
            baselines.run(ready, draws=draws, chains=2, seed=seed + 1)["posterior"]["theta"].quantile(
                [0.025, 0.975], ("chain", "draw")
            )

    for count, reuse, peer, target in [
        (reps, True, "a `with_data` loop", "2×"),
        (8, False, "fresh models", "30×"),
    ]:
        theirs = count / timed(loop, count, reuse)[1]
        yield row(
            f"Cox study, n = 500, ESS {wanted:,.0f}: replications/s, against {peer}",
            f"{rate:.1f}",
            f"{theirs:.2f}",
            rate / theirs,
            target,
        )


SECTIONS = {section.__name__: section for section in (cox_fits, first_fits, other_models, studies)}

if __name__ == "__main__":
    chosen = sys.argv[1:] or SECTIONS
    print_table(
        ("Work", "bvmzoo", "Peer", "Ratio", "Target"), (line for name in chosen for line in SECTIONS[name]())
    )
