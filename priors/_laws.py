"""The law of a process's standardised coefficients νₖ. Each has mean 0 and variance 1."""

import math
from typing import Literal, NamedTuple

import numpy as np

from bvmzoo.priors._checks import Array


class Law(NamedTuple):
    """The law of the νₖ in f = scale · Σ σₖ νₖ eₖ.

    Attributes:
        name: "normal", "laplace" or "student".
        nu: The degrees of freedom of Student's law.
    """

    name: Literal["normal", "laplace", "student"] = "normal"
    nu: float = math.inf

    @property
    def is_normal(self) -> bool:
        """Whether the process is Gaussian given its scale and its regularity."""
        return self.name == "normal"

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Independent draws."""
        if self.name == "laplace":
            return rng.laplace(scale=math.sqrt(0.5), size=shape)
        if self.name == "student":
            return rng.standard_t(self.nu, shape) * math.sqrt(1 - 2 / self.nu)
        return rng.standard_normal(shape)

    def working_variance(self, mean_square: Array) -> Array:
        """The variance of the normal prior that best stands in for this one, where ν² has this posterior mean.

        Each law is a scale mixture of normal ones. This is 1 over the expected precision, as in an EM step.
        """
        if self.name == "laplace":
            return np.sqrt(mean_square / 2)
        if self.name == "student":
            return (self.nu - 2 + mean_square) / (self.nu + 1)
        return np.ones_like(mean_square)


NORMAL = Law()
