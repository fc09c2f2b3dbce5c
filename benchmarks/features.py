"""The seconds that each feature takes, on a small and a large input, once its code is compiled."""

import sys
import warnings

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from timing import cox_data, cox_frame, ess, median_time, print_table, timed

from bvmzoo import priors
from bvmzoo.experiments import compare, efficient_gaussian, jackknife_gaussian, plot_bvm, plot_fit, sample
from bvmzoo.models import contract, cox, white_noise
from bvmzoo.models._graph.trees import plain
from bvmzoo.models.cox._family.kernel import cox_log_likelihood
from bvmzoo.models.cox._family.layout import arrange
from bvmzoo.models.cox._family.moments import no_moments


def fit(module, data, prior=None, **options):
    return sample(module.model(data, prior), seed=1, progressbar=False, **options)


def seconds(function, *args, **kwargs):
    return f"{timed(function, *args, **kwargs)[1]:.2f}"


def models():
    yield "Model", "n", "Terms", "`model`", "`sample`", "ESS", "Gaussian", "Exact", "`predict`", "`pm.sample`"
    for name in contract.names():
        module = contract.by_name(name)
        module.predict(fit(module, warm := module.simulate(module.truth(), 300, seed=2)))
        pm.sample(model=module.model(warm), draws=10, tune=10, quiet=True, compute_convergence_checks=False)
        for n in (1_000, 100_000):
            data = module.simulate(module.truth(), n, seed=1)
            model, building = timed(module.model, data)
            idata, sampling = timed(sample, model, seed=1, progressbar=False)
            exact = seconds(module.exact_posterior, data) if isinstance(module, contract.Solvable) else ""
            by_pymc = (
                seconds(pm.sample, model=model, chains=4, random_seed=1, quiet=True) if n == 1000 else ""
            )
            times = (
                f"{building:.2f}",
                f"{sampling:.2f}",
                f"{ess(idata):,.0f}",
                seconds(module.efficient_gaussian, data),
            )
            yield (
                f"`{name}`",
                f"{n:,}",
                str(idata["posterior"].sizes["term"]),
                *times,
                exact,
                seconds(module.predict, idata),
                by_pymc,
            )


def kernel_cost(data):
    """Nanoseconds for each row in the exact kernel."""
    given = plain(cox.plan(data, robust=False).arrays.observation)
    arguments = *given.mode, *arrange(given.rows, given.cells), *no_moments()
    return median_time(lambda: cox_log_likelihood(*arguments), 101)[1] * 1e9 / data.sizes["row"]


def cox_variants():
    yield "Cox", "Whole fit, 10,000 rows", "ESS", "Whole fit, 100,000 rows", "Exact kernel, ns a row"

    def variants(n):
        frame, rng = cox_frame(n), np.random.default_rng(0)
        frame = frame.assign(
            start=frame["time"] * rng.random(n), site=rng.integers(10, size=n), w=rng.uniform(0.5, 2, n)
        )
        yield "5 covariates", frame, {}, None
        yield "times rounded to 20 values", frame.assign(time=np.ceil(frame["time"] / 0.075)), {}, None
        yield "delayed entry", frame, {"entry": "start"}, None
        yield "10 strata", frame, {"strata": "site"}, None
        yield "sampling weights", frame, {"sampling_weights": "w"}, None
        yield "clusters of 4", frame.assign(id=np.arange(n) // 4), {"cluster": "id"}, None
        for alpha in (0.3, 4):
            yield f"α = {alpha}", frame, {}, priors.RLProcess(alpha, scale="learn")
        for p in (1, 20, 200):
            yield f"{p} covariate{'s' * (p > 1)}", cox_frame(n, np.full(p, p**-0.5)), {}, None

    for (name, frame, options, prior), (_, large, *_) in zip(
        variants(10_000), variants(100_000), strict=True
    ):
        fit(cox, cox_data(frame[:9000], **options), prior, draws=200)
        idata, whole = timed(lambda x=frame, o=options, p=prior: fit(cox, cox_data(x, **o), p))
        larger = (
            ""
            if name.startswith("200")
            else seconds(lambda x=large, o=options, p=prior: fit(cox, cox_data(x, **o), p))
        )
        yield (
            name,
            f"{whole:.2f}",
            f"{ess(idata):,.0f}",
            larger,
            f"{kernel_cost(cox_data(frame, **options)):.1f}",
        )


def outputs():
    yield "Feature", "Small input", "Seconds", "Large input", "Seconds"
    frames = [cox_frame(n) for n in (1_000, 10_000)]
    datasets = [cox_data(frame) for frame in frames]
    fits = [fit(cox, data, log_likelihood=True) for data in datasets]
    gaussian, times = cox.efficient_gaussian(datasets[0]), np.linspace(0, 1.5, 500)
    on_fits = {
        "`sample(log_likelihood=True)`": lambda i: fit(cox, datasets[i], log_likelihood=True),
        "`az.loo`": lambda i: az.loo(fits[i]),
        "`compare`": lambda i: compare(fits[i], gaussian),
        "`efficient_gaussian(model, at)`": lambda i: efficient_gaussian(cox.model(datasets[i]), fits[i]),
        "`jackknife_gaussian`": lambda i: jackknife_gaussian(fits[i]),
        "`plot_bvm`, drawn": lambda i: plot_bvm(fits[i], gaussian).get_viz("figure").canvas.draw(),
        "`plot_fit`, drawn": lambda i: plot_fit(cox.predict(fits[i])).canvas.draw(),
        "`cox.contrast`": lambda i: cox.contrast(fits[i], frames[i], "z0"),
        "`cox.check_survival`": lambda i: cox.check_survival(fits[i]),
        "`cox.check_proportional_hazards`": lambda i: cox.check_proportional_hazards(fits[i]),
        "`cox.median_survival`, every row": lambda i: cox.median_survival(fits[i], frames[i]),
        "`cox.restricted_mean`, every row": lambda i: cox.restricted_mean(fits[i], frames[i]),
        "`cox.predict`, every row × 500 times": lambda i: cox.predict(fits[i], frames[i], times),
    }
    for name, job in on_fits.items():
        job(0)
        yield name, "1,000 rows", seconds(job, 0), "10,000 rows", seconds(job, 1)
        plt.close("all")
    series, f0 = white_noise.paper_prior(1), white_noise.truth().coefficients
    on_sizes = {
        "`concentration`, series prior": (
            "values of ε",
            100,
            lambda k: priors.concentration(series, f0, np.geomspace(1e-3, 1, k)),
        ),
        "`lower_rate`, series prior": (
            "values of n",
            10,
            lambda k: priors.lower_rate(series, f0, np.geomspace(100, 1e10, k)),
        ),
        "`small_ball`, a new RL prior": (
            "values of ε",
            10,
            lambda k: priors.small_ball(priors.RLProcess(1.3 + 1 / k), np.geomspace(1e-2, 1, k)),
        ),
        "`RLProcess.draw`, 100 paths": (
            "points",
            1000,
            lambda k: priors.RLProcess(1.6).draw(np.linspace(0, 1, k), 100, seed=1),
        ),
    }
    for name, (unit, size, job) in on_sizes.items():
        yield name, f"{size:,} {unit}", seconds(job, size), f"{10 * size:,} {unit}", seconds(job, 10 * size)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ("models", "cox_variants", "outputs"):
        rows = globals()[name]()
        print_table(next(rows), rows)
        print()
