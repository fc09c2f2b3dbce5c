"""What every family gives the rest of a model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from bvmzoo.models._approx.approximation import Approximation
from bvmzoo.models._approx.laplace import Likelihood, Noise
from bvmzoo.models._graph.plan import Observation
from bvmzoo.models._terms.term import Block, Normal


class RowScores(NamedTuple):
    """Each row's score along some axes is its row of `matrix` × `table`. `strata` number the rows' strata."""

    matrix: sparse.csr_array
    table: np.ndarray
    strata: np.ndarray


@runtime_checkable
class Family(Protocol):
    """The log-likelihood of some data, given the terms. `RowFamily` does all of this for independent rows."""

    @property
    def predictor(self) -> Normal:
        """The centre and the spread to expect of the terms' sum. They are the units of the default priors."""

    @property
    def noise(self) -> Noise | None:
        """The unknown noise, if there is one."""

    def likelihood(self, blocks: Sequence[Block]) -> Likelihood:
        """For the search: the log-likelihood's value, gradient and information in these blocks' coefficients."""

    def observation(self, blocks: Sequence[Block], best: Approximation) -> Observation:
        """For the PyMC model: the data. Under a mixture, a basis has a first axis of components."""
