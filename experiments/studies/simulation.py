"""Any PyMC model as the subject of a study: one function simulates data, and another builds the model."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bvmzoo import experiments
from bvmzoo.experiments import sampling
from bvmzoo.experiments.comparison.quantity import VarName
from bvmzoo.experiments.generic.clusters import Cluster
from bvmzoo.models.records import Gaussian

if TYPE_CHECKING:
    import pymc as pm

_NOT_TAKEN = ("alpha", "beta", "prior", "robust", "theta", "truth")


class _Truth(NamedTuple):
    theta: np.ndarray


@dataclass(frozen=True)
class Simulation[Data]:
    """What `coverage` and `convergence` need to study any continuous PyMC model.

    Attributes:
        simulate: Takes n and a NumPy random generator, and gives data in any form.
        build: Takes those data, and gives a `pm.Model`.
        theta: θ's true value, with its components in the order of `var_name`.
        var_name: θ's variable in the model, or a list of them.
        cluster: As for `efficient_gaussian`, or a function that gives that from the data.
        potentials: As for `efficient_gaussian`.
    """

    simulate: Callable[[int, np.random.Generator], Data]
    build: Callable[[Data], pm.Model]
    _: KW_ONLY
    theta: ArrayLike
    var_name: VarName = "theta"
    cluster: Cluster | Callable[[Data], Cluster] = None
    potentials: Sequence[str] | None = None

    def truth(self) -> _Truth:
        return _Truth(np.ravel(self.theta).astype(float))

    def refuse_options(self, given: Sequence[str]) -> None:
        """The truth and the prior lie in the two functions, so a study cannot set them."""
        for name in set(given) & set(_NOT_TAKEN):
            raise ValueError(
                f"A Simulation takes no {name}=. Its own two functions state the truth and the prior."
            )

    def replicate(
        self, n: int, *, data_seed: int, fit_seed: int, draws: int, chains: int
    ) -> tuple[xr.DataTree, Gaussian]:
        """The fit to one data set, and its plug-in Gaussian."""
        data = self.simulate(n, np.random.default_rng(data_seed))
        model = self.build(data)
        fit = sampling.sample_replicate(model, draws=draws, chains=chains, seed=fit_seed)
        cluster = self.cluster(data) if callable(self.cluster) else self.cluster
        gaussian = experiments.efficient_gaussian(
            model, fit, self.var_name, cluster, potentials=self.potentials
        )
        if gaussian.mean.size != np.size(self.theta):
            raise ValueError(
                f"theta has {np.size(self.theta)} true values, and {gaussian.mean.size} components."
            )
        return fit, gaussian
