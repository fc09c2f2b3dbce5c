"""From a sample to a PyMC model."""

import numpy as np
import pymc as pm
import xarray as xr

from bvmzoo.models import checks, planning
from bvmzoo.models._approx.ladder import warn_if_at_top
from bvmzoo.models._graph.plan import Plan
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._inputs.recording import Rounding
from bvmzoo.models._robust.rule import calibrates
from bvmzoo.models._terms import theta_priors
from bvmzoo.models._terms.function import Function, Ladder, Processes
from bvmzoo.models._terms.term import Normal
from bvmzoo.models.aliases import Tensor
from bvmzoo.models.symmetric_density.efficiency import efficient_gaussian
from bvmzoo.models.symmetric_density.inputs import Details
from bvmzoo.models.symmetric_density.marginal import Sample, Search
from bvmzoo.models.symmetric_density.observed import SampleData, cell_basis, nodes, tally
from bvmzoo.priors import Prior, SeriesProcess

DEFAULT_PRIOR = SeriesProcess(2, basis="cosine", scale="learn")
_SIZES = (8, 16, 32, 64, 128)
_SCALE = Normal(np.log(2), 1.5)


@checks.checks_keywords
def model(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
) -> pm.Model:
    """x has the density f(x − θ), where f is Student's density times the exponential of an even process.

    Args:
        data: From `data` or `simulate`.
        prior: A cosine `SeriesProcess`, or a mixture of them. By default α = 2 and the scale is learned.
        theta_prior: A PyMC distribution made with `.dist`. By default θ is uniform. Either way, θ is kept
            within the range of the sample.
        robust: Whether `compare` judges the fit against the robust Gaussian, as it does under a learned scale.
            The posterior is the same, because a density of free shape already has the robust variance.
        power: Below 1, the likelihood is raised to this power, which widens θ by about 1/√power.

    Returns:
        A model with the variables `theta` and `coef`, and `scale` if it is learned.
    """
    return plan(data, prior, theta_prior, robust=robust, power=power).build()


def plan(
    data: xr.Dataset,
    prior: Prior | None = None,
    theta_prior: Tensor | None = None,
    *,
    robust: bool | None = None,
    power: float = 1.0,
) -> Plan:
    """The arrays of `model`."""
    x = checks.variables(data, ["x"], "symmetric_density")["x"]
    processes = Processes.of(prior, default=DEFAULT_PRIOR, n=len(x))
    processes.require_series(even=True)
    theta_prior = theta_priors.checked(theta_prior)
    base = np.array(data.attrs["base"], dtype=float)
    step, unit = data.attrs["step"], base[2]
    rounding = Rounding(marks=np.array([data.attrs["mark"]]), steps=np.array([step]))
    sample = Sample(*tally(x, rounding), nodes=nodes(step, unit), base=base, power=checks.power(power))
    # The shortest wave is πunit/size long, and one shorter than the step averages to nothing.
    ladder = Ladder(_SIZES, resolution=np.pi * unit / step if step else len(np.unique(x)) / 3)
    guess, knots = _first_scan(x, theta_priors.window(theta_prior, (x.min(), x.max()), circular=False))
    search = Search(
        sample=sample,
        log_prior=theta_priors.log_density(theta_prior),
        function=Function(processes=processes, ladder=ladder, scale_prior=_SCALE),
        knots=knots,
        guess=guess,
    )
    each = [search.approximate(process) for process in processes.components]
    warn_if_at_top(each, processes.weights)
    if theta_prior is not None:
        mean, sd = efficient_gaussian(data).to_dataframe()[["mean", "sd"]].to_numpy().T
        theta_priors.warn_if_excluded(theta_prior, mean, sd, labels=np.array(["theta"]))
    observation = SampleData(
        x=Stored("x_data", x, ("point",)),
        basis=cell_basis(max(found.blocks[0].size for found in each)),
        base=Stored("base", base),
        rounding=rounding,
        nodes=sample.nodes,
    )
    details = Details(data["x"].attrs["long_name"])
    return planning.assemble(
        "symmetric_density",
        data,
        each,
        observation,
        theta_prior=theta_prior,
        details=details,
        calibrated=calibrates(robust, processes),
        power=power,
    )


def _first_scan(x: np.ndarray, window: tuple[float, float]) -> tuple[float, np.ndarray]:
    """A guess of θ, and knots that span the window and are dense about that guess."""
    # The midpoints of opposite quantiles find the centre even where it lies in a gap of the sample.
    quantiles = np.quantile(x, np.linspace(0.05, 0.95, 13))
    guess = np.median(quantiles + quantiles[::-1]) / 2
    width = np.ptp(np.quantile(x, [0.2, 0.8]))
    around = guess + width / np.sqrt(len(x)) * np.sinh(np.linspace(-4, 4, 13))
    knots = np.unique(np.clip([*window, *quantiles, *around], *window))
    return float(np.clip(guess, *window)), knots[np.append(True, np.diff(knots) > 1e-9 * width)]


def paper_prior(alpha: float) -> SeriesProcess:
    """The cosine prior that the paper uses for the centre of a signal."""
    return SeriesProcess(alpha, basis="cosine")
