"""From terms and a family to a `Plan`: the steps that every model takes."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import xarray as xr

from bvmzoo.models import checks
from bvmzoo.models._approx import heavy_tails, ladder, laplace, whitening
from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._families.family import Family
from bvmzoo.models._graph import trees
from bvmzoo.models._graph.plan import Arrays, Observation, Plan
from bvmzoo.models._graph.reduction import digest
from bvmzoo.models._graph.trees import Stored
from bvmzoo.models._graph.variables import MixedParameters, Parameters
from bvmzoo.models._results.description import COORDINATE, FORMAT_VERSION, Description
from bvmzoo.models._robust.calibration import Calibration, warped
from bvmzoo.models._robust.clustering import DiscountedFamily
from bvmzoo.models._robust.scores import ScoredFamily
from bvmzoo.models._terms import theta_priors
from bvmzoo.models._terms.function import Function
from bvmzoo.models._terms.term import Block, Blocked, Normal
from bvmzoo.models.aliases import Tensor
from bvmzoo.priors import Process

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

type Estimand = Callable[[Approximation], Approximation]


class Solution(NamedTuple):
    """Where a posterior lies under θ's default prior.

    Attributes:
        each: An approximation for each process of the prior.
        family: The likelihood, as θ's draws see it.
        calibrated: Whether θ has its robust variance.
        widening: The containers that give the functions theirs.
        power: The power of the likelihood. `family` and `each` allow for it already.
    """

    each: list[Approximation]
    family: Family
    calibrated: bool = False
    widening: Sequence[Stored] = ()
    power: float = 1.0

    def warn_of_small_bases(self) -> None:
        """Warn of each function whose ladder ended at its top."""
        ladder.warn_if_at_top(self.each, _mixture_weights(self.each[0].blocks))


def plan(name: str, data: xr.Dataset, terms: Sequence[Blocked], family: Family) -> Plan:
    """The plan of the model that has these terms and this family, with no calibration."""
    return finish(name, data, solve(data, terms, family))


def solve(
    data: xr.Dataset,
    terms: Sequence[Blocked],
    family: Family,
    *,
    estimand: Estimand | None = None,
    design_effect: float = 1.0,
    is_trial: bool = False,
) -> Solution:
    """Where the posterior lies, at basis sizes that suffice.

    Args:
        data: The checked data.
        terms: θ's term comes first, and any that are split by the family's groups come last.
        family: The likelihood.
        estimand: If θ is a functional, this sets an approximation's `theta` and `theta_sd`, which the ladder reads.
        design_effect: So many rows count as one in choosing the scales and the sizes.
        is_trial: Whether another solution may replace this one. The caller then warns of a basis that is too small.
    """
    blocks = [term.block(data, family.predictor) for term in terms]
    functions = {at: block.function for at, block in enumerate(blocks) if block.function is not None}
    discounted = DiscountedFamily(family, design_effect)
    learns_alpha = any(function.processes.learns_alpha for function in functions.values())
    each: list[Approximation] = []
    for component in range(len(_mixture_weights(blocks))):
        if learns_alpha and ladder.is_past_hope(each):
            functions = {
                at: replace(own, ladder=own.ladder._replace(resolution=0)) for at, own in functions.items()
            }
        chosen = {at: (function, _process(function, component)) for at, function in functions.items()}
        if design_effect == 1:
            each.append(_climb(blocks, chosen, family, estimand))
        else:
            each.append(discounted.with_scales_held(_climb(blocks, chosen, discounted, estimand)))
    solution = Solution(each, family)
    if not is_trial:
        solution.warn_of_small_bases()
    return solution


def calibrate(solution: Solution, calibration: Calibration, *, with_functions: bool = True) -> Solution:
    """Give θ, and unless only θ is wanted the functions too, their robust variances."""
    family = cast(ScoredFamily, solution.family)
    warp = calibration.warp(likeliest(solution.each))
    widening = calibration.containers(solution.each, family, warp) if with_functions else ()
    return Solution(*warped(solution.each, family, warp), calibrated=True, widening=widening)


def temper(solution: Solution, power: float) -> Solution:
    """Raise the likelihood to a power. This comes after calibration, which would undo it."""
    if checks.power(power) == 1:
        return solution
    family = DiscountedFamily(solution.family, 1 / power)
    refit = partial(_refit, family)
    each = [heavy_tails.settled(refit(found.blocks, found), refit) for found in solution.each]
    return solution._replace(each=each, family=family, power=float(power))


def finish(
    name: str,
    data: xr.Dataset,
    solution: Solution,
    *,
    details: DataclassInstance | None = None,
    extras: Sequence[Stored] = (),
) -> Plan:
    """The plan of a solution, under the user's prior on θ if there is one.

    Args:
        name: The model's name, which its fits record.
        data: The checked data.
        solution: From `solve`, `calibrate` or `temper`.
        details: A dataclass of plain values, which `Fit.details` gives back.
        extras: Arrays that the fit keeps for prediction.
    """
    family = solution.family
    each = [_under_theta_prior(found, family) for found in solution.each]
    return assemble(
        name,
        data,
        each,
        family.observation(joined_blocks(each), likeliest(each)),
        noise_prior=family.noise and family.noise.prior,
        theta_prior=each[0].blocks[0].theta_prior,
        details=details,
        extras=[*extras, *solution.widening],
        calibrated=solution.calibrated,
        power=solution.power,
    )


def _process(function: Function, component: int) -> Process:
    processes = function.processes.components
    return processes[component if len(processes) > 1 else 0]


def _mixture_weights(blocks: Sequence[Block]) -> np.ndarray:
    """The prior weights of the one function whose prior is a mixture, or else a single 1."""
    each = [block.function.processes.weights for block in blocks if block.function]
    mixtures = [weights for weights in each if len(weights) > 1]
    if len(mixtures) > 1:
        raise ValueError(
            'Only one of a model\'s functions can have a Mixture, or alpha="learn", as its prior.'
        )
    return mixtures[0] if mixtures else np.ones(1)


def _refit(family: Family, blocks: Sequence[Block], start: Approximation | None) -> Approximation:
    return laplace.find_mode(family.likelihood(blocks), blocks, noise=family.noise, start=start)


def _climb(
    blocks: Sequence[Block],
    functions: dict[int, tuple[Function, Process]],
    family: Family,
    estimand: Estimand | None,
) -> Approximation:
    refit = partial(_refit, family)

    def fit(sizes: Sequence[int], smaller: Approximation | None) -> Approximation:
        sized = list(blocks if smaller is None else smaller.blocks)
        for (at, (function, process)), size in zip(functions.items(), sizes, strict=True):
            sized[at] = function.resized(sized[at], process, size)
        found = heavy_tails.settled(refit(sized, smaller), refit)
        return found if estimand is None else estimand(found)

    return ladder.climb([(function.ladder, process) for function, process in functions.values()], fit)


def _under_theta_prior(found: Approximation, family: Family) -> Approximation:
    """Move from the mode under θ's default prior to that under the user's, if there is one."""
    theta = found.blocks[0]
    if theta.theta_prior is None:
        return found
    labels = np.asarray(theta.coords["covariate"])
    theta_priors.warn_if_excluded(theta.theta_prior, np.array(found.theta), np.array(found.theta_sd), labels)
    likelihood = family.likelihood(found.blocks)
    for moves_left in (2, 1, 0):
        own = found.conditionals[0]
        placement = theta_priors.locate(
            theta.theta_prior,
            centre=own.rotation[0] @ own.position[0],
            gradient=own.score[0] @ own.inverse[0],
            precision=own.inverse[0].T * own.information[0] @ own.inverse[0],
            sd=np.array(found.theta_sd),
        )
        if not moves_left or np.all(np.abs(placement.theta - found.theta) < 0.1 * found.theta_sd):
            break
        found = laplace.find_mode(
            likelihood, found.blocks, noise=family.noise, start=found, held_theta=placement.theta
        )
    return replace(found, placement=placement)


def likeliest(each: Sequence[Approximation]) -> Approximation:
    return max(each, key=lambda found: found.evidence)


def joined_blocks(each: Sequence[Approximation]) -> list[Block]:
    """The blocks of the whole model. A function has the most terms that any process gives it, and all their bases."""
    joined = []
    for versions in zip(*(found.blocks for found in each), strict=True):
        largest = max(versions, key=lambda block: block.size)
        bases = [block.basis for block in versions if block.basis is not None]
        joined.append(replace(largest, basis=whitening.stacked(*bases)) if len(bases) > 1 else largest)
    return joined


def assemble(
    name: str,
    data: xr.Dataset,
    each: Sequence[Approximation],
    observation: Observation,
    *,
    noise_prior: Normal | None = None,
    theta_prior: Tensor | None = None,
    details: DataclassInstance | None = None,
    extras: Sequence[Stored] = (),
    curves: Sequence[str] = (),
    calibrated: bool = False,
    power: float = 1.0,
) -> Plan:
    """Join the approximations, one for each process of the prior, with the data.

    `curves` label the noises if there are several. See `finish` for the rest.
    """
    version = Stored("format_version", np.array([float(FORMAT_VERSION)]), (COORDINATE,))
    if "cluster_index" in data:
        extras = [*extras, Stored("cluster_index", data["cluster_index"].values, ("row",))]
    tempering = None if power == 1 else Stored("power", np.array(float(power)))
    arrays = Arrays(_parameters(each, noise_prior), observation, extras=(*extras, version), power=tempering)
    user_data = [leaf for leaf in trees.leaves(observation) if isinstance(leaf, Stored) and leaf.dims]
    coords: dict[str, Sequence[Hashable] | np.ndarray | int] = {}
    for stored in user_data:
        coords |= dict(zip(stored.dims, stored.values.shape, strict=True))
    if "row" in data.coords and not np.array_equal(data["row"].values, np.arange(data.sizes["row"])):
        coords["row"] = data["row"].values
    if "cluster_index" in data:
        coords["cluster"] = data["cluster"].values
    if len(each[0].noise) > 1:
        coords["curve"] = curves
    for block in joined_blocks(each):
        coords |= block.coords
    description = Description(
        model=name,
        terms={
            versions[0].name: _described(versions) for versions in zip(*(x.blocks for x in each), strict=True)
        },
        digests={stored.name: digest(stored.values) for stored in {x.name: x for x in user_data}.values()},
        calibrated=calibrated,
        details={} if details is None else asdict(details),
    )
    return Plan(
        arrays=arrays,
        coords=coords | {COORDINATE: [description.to_json()]},
        approximation=likeliest(each),
        theta_prior=theta_prior,
    )


def _parameters(each: Sequence[Approximation], noise_prior: Normal | None) -> Parameters | MixedParameters:
    if len(each) == 1:
        return whitening.parameters(each[0], noise_prior=noise_prior)
    return whitening.mixed(each, weights=_mixture_weights(each[0].blocks), noise_prior=noise_prior)


def _described(versions: Sequence[Block]) -> dict[str, object]:
    """A block's details, and a function's size under each process."""
    components = [{"process": x.process.to_dict(), "size": x.shape[-1]} for x in versions if x.process]
    return {**versions[0].details, **({"components": components} if components else {})}
