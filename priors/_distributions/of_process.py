"""The PyMC distribution of any process's coefficients."""

from typing import Any

import pymc as pm
from pymc.distributions.distribution import Continuous
from pytensor.tensor import TensorVariable

from bvmzoo.priors._distributions.coefficients import coefficients_dist
from bvmzoo.priors._distributions.linear import Parameter
from bvmzoo.priors.mixture import Mixture
from bvmzoo.priors.process import Process
from bvmzoo.priors.series import SeriesProcess
from bvmzoo.priors.wavelet import WaveletProcess


class ProcessCoefficients(Continuous):
    """The first coefficients of any process, as one random vector. `process.design` takes them to f.

    Args:
        process: A `Process`, built in or your own. For a series or wavelets with `alpha="learn"`, α is
            integrated out.
        n_terms: The number of coefficients. By default the process's own, or 64 of an infinite one.
        scale: Replaces the process's scale. It may be symbolic, and its axes are batch axes.
    """

    @classmethod
    def dist(
        cls, process: Process, n_terms: int | None = None, scale: Parameter | None = None, **kwargs: Any
    ) -> TensorVariable:
        if not isinstance(process, Process):
            raise ValueError(f"process must be a Process, such as a MaternProcess, not {process!r}.")
        if process.learns_alpha:
            if not isinstance(process, SeriesProcess | WaveletProcess):
                raise ValueError(
                    f"The basis of {type(process).__name__} changes with α, so its coefficients need a number as "
                    'alpha. RiemannLiouville takes alpha="learn".'
                )
            mixture = Mixture.over_regularity(process)
            components = [cls.dist(each, n_terms, scale, **kwargs) for each in mixture.components]
            return pm.Mixture.dist(mixture.weights, components, **kwargs)
        sd = process.sd(process.size_or_default(n_terms))
        return coefficients_dist(process.law, sd, process.fixed_scale if scale is None else scale, **kwargs)
