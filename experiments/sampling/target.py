"""The posterior that the chains explore: a program on one model's data, and the errors that it raises."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_fn
from pymc.logprob.utils import ParameterValueError

from bvmzoo.experiments.sampling.program import Program
from bvmzoo.models import graphs

type Shape = tuple[int, ...]

_NOT_REPEATED = "The model raised an error while it was sampled, but not when that call was repeated."


class Start(NamedTuple):
    """Where the chains start: a position, which is the free values end to end, and those values' shapes."""

    centre: np.ndarray
    shapes: list[Shape]

    @classmethod
    def of(cls, model: pm.Model, *, whitened: bool) -> Start:
        if whitened:
            values = [np.zeros(shape) for shape in graphs.whitened_shapes(model)]
        else:
            point = make_initial_point_fn(model=model, return_transformed=True)(0)
            values = [np.array(point[variable.name], dtype=float) for variable in model.value_vars]
        centre = np.concatenate([value.ravel() for value in values])
        return cls(centre=centre, shapes=[value.shape for value in values])

    def jittered(self, seed: int) -> np.ndarray:
        """One chain's first position."""
        return self.centre + np.random.default_rng(seed).uniform(-1, 1, self.centre.size)


class Target:
    """A program with its data.

    nutpie's threads cannot pass on an exception, so the methods that they call keep it for `raising_errors`.

    Attributes:
        error: The first error in the model, which ends the run.
        numerical_error: The first error that only marked a position as impossible, and so a divergence.
    """

    def __init__(self, program: Program, data: Sequence[np.ndarray], start: Start) -> None:
        self.program = program
        self.data = [np.require(value, requirements=["C", "W"]) for value in data]
        self.start = start
        self.places = _places(start.shapes)
        self.n_free = start.centre.size
        lengths, values = program.stored.vm.jit_fn(*self._inputs(start.centre))
        self.stored_shapes = program.stored_shapes(lengths)
        self.n_stored = len(values)
        self.error: Exception | None = None
        self.numerical_error: Exception | None = None

    def logp_and_gradient(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density, which is −∞ where it or its gradient cannot be computed, and the gradient."""
        try:
            logp, gradient = self.program.density.vm.jit_fn(*self._inputs(position))
        except Exception as error:
            if _is_numerical(error):
                self.numerical_error = self.numerical_error or error
            else:
                self.error = self.error or error
            return -math.inf, np.zeros(self.n_free)
        return (float(logp) if np.isfinite(gradient).all() else -math.inf), gradient

    def stored_values(self, position: np.ndarray) -> np.ndarray:
        """The free variables and the Deterministics, end to end."""
        try:
            _, values = self.program.stored.vm.jit_fn(*self._inputs(position))
            if len(values) != self.n_stored:
                raise ValueError("A Deterministic's shape changes from draw to draw, so it cannot be stored.")
        except Exception as error:
            self.error = self.error or error
            return np.full(self.n_stored, np.nan)
        return values

    def unpack(self, values: np.ndarray) -> list[np.ndarray]:
        """Each stored variable, from the stored values of all chains and draws."""
        return [
            values[..., place].reshape(*values.shape[:2], *shape)
            for place, shape in zip(_places(self.stored_shapes), self.stored_shapes, strict=True)
        ]

    def repeat_logp_and_gradient(self, position: np.ndarray) -> None:
        """Repeat a call that failed in machine code, to learn its error."""
        if self.error is None and self.logp_and_gradient(position)[0] > -math.inf:
            self.error = RuntimeError(_NOT_REPEATED)

    def repeat_stored_values(self, position: np.ndarray) -> None:
        """Repeat a call that failed in machine code, to learn its error."""
        if self.error is None:
            self.stored_values(position)
        self.error = self.error or RuntimeError(_NOT_REPEATED)

    def raise_any_error(self) -> None:
        """Raise the model's error, if it has had one."""
        if self.error is not None:
            raise self.error

    @contextmanager
    def raising_errors(self) -> Iterator[None]:
        """Around a run, raise the model's own error in place of a trace or of nutpie's complaint."""
        try:
            yield
        except RuntimeError:
            self.error = self.error or self.numerical_error  # The latter can leave the chains no start.
            raise
        finally:
            self.raise_any_error()

    def _inputs(self, position: np.ndarray) -> list[np.ndarray]:
        pairs = zip(self.places, self.start.shapes, strict=True)
        return [position[place].reshape(shape).copy() for place, shape in pairs] + self.data


def _places(shapes: Sequence[Shape]) -> list[slice]:
    """Where arrays of these shapes lie when they are put end to end."""
    ends = accumulate(map(math.prod, shapes), initial=0)
    return [slice(start, stop) for start, stop in pairwise(ends)]


def _is_numerical(error: Exception) -> bool:
    """Whether an error is one that a sound model raises far out in its tails, where tuning does step."""
    if isinstance(error, np.linalg.LinAlgError | OverflowError | ParameterValueError):
        return True
    return isinstance(error, ValueError) and "must not contain infs or NaNs" in str(error)
