"""What a study is: a model, a grid of settings, and what one replication measures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from bvmzoo.experiments.studies.fingerprint import fingerprint
from bvmzoo.models.contract import Model, Truth, by_name
from bvmzoo.priors import Prior

if TYPE_CHECKING:
    from distributed import Client

type Numbers = float | Sequence[float] | np.ndarray


class Options(TypedDict, total=False):
    """The keywords that every study takes.

    Attributes:
        alpha: The prior's regularity, or several. By default the model's own default prior is used.
        beta: The truth's regularity, or several. By default, that of `model.truth()`.
        theta: θ₀, passed to `model.truth`.
        truth: A truth of your own, in place of `beta` and `theta`; or a function from β to a truth. A
            function with an argument `n` gets, by name, each of `n`, `alpha` and `beta` that it takes.
        prior: A prior, in place of `alpha`; or a function from α to a prior, by default `model.paper_prior`.
        robust: Passed to the model. False gives the plain likelihood.
        power: Passed to the model. Below 1 it tempers the likelihood.
        method: "exact", "nuts", or by default "auto": the exact posterior if the model has one.
        draws: Draws in each chain, 500 by default.
        chains: Chains in each fit, 2 by default.
        seed: The study's seed, 0 by default.
        out: A folder to save into and resume from. By default nothing is kept.
        workers: Local processes, by default one for each core. With 1 the study runs in this process.
        client: A Dask `Client`, or a scheduler's address, to use in place of local processes.
        progressbar: Whether to show progress and the time left, as by default.
    """

    alpha: Numbers | None
    beta: Numbers | None
    theta: ArrayLike | None
    truth: Truth | Callable[..., Truth] | None
    prior: Prior | Callable[[float], Prior] | None
    robust: bool | None
    power: float
    method: Literal["auto", "exact", "nuts"]
    draws: int
    chains: int
    seed: int
    out: str | PathLike[str] | None
    workers: int | None
    client: Client | str | None
    progressbar: bool


class Measured(NamedTuple):
    """One replication's numbers. Each has an entry for every label, or just one if there are no labels."""

    labels: list[str] | None
    values: dict[str, list[float]]


@dataclass(frozen=True)
class Setting:
    """One cell of a study's grid, with all that a worker needs to replicate it."""

    replicate: Callable[[Setting, int, int], Measured]
    model: Any
    n: int
    alpha: float | None
    beta: float | None
    truth: Truth
    prior: Prior | None
    exact: bool
    draws: int
    chains: int
    seed: int
    robust: bool | None = None
    power: float = 1.0

    @property
    def model_options(self) -> dict[str, bool | float]:
        """Keywords for the model's factory. A model of the user's own need not take any."""
        robust = {} if self.robust is None else {"robust": self.robust}
        return {**robust, **({} if self.power == 1 else {"power": self.power})}

    def run(self, index: int) -> Measured:
        """Replicate. The seeds of the data and the fit depend only on the seed, the cell and `index`."""
        cell = int(fingerprint([self.n, self.alpha, self.beta]), 16)
        sequence = np.random.SeedSequence(self.seed, spawn_key=(index, cell))
        data_seed, fit_seed = (sequence.generate_state(2, np.uint64) >> np.uint64(1)).tolist()
        return self.replicate(self, data_seed, fit_seed)


@dataclass(frozen=True)
class Design:
    """A study's settings, which run over `axes` with the last one fastest."""

    name: str
    axes: dict[str, np.ndarray]
    settings: list[Setting]

    def describe(self) -> dict[str, object]:
        """The study in plain values."""
        first = self.settings[0]
        return {
            "study": self.name,
            "model": model_name(first.model),
            **{name: axis.tolist() for name, axis in self.axes.items()},
            "method": "exact" if first.exact else "nuts",
            **first.model_options,
            "draws": first.draws,
            "chains": first.chains,
            "seed": first.seed,
            "bvmzoo_version": version("bvmzoo"),
        }


def model_name(model: object) -> str:
    """The name of a module, class or instance, without its package."""
    return str(getattr(model, "__name__", type(model).__name__)).rpartition(".")[2]


def require(model: object, protocol: type, purpose: str) -> None:
    """Refuse a model that does not meet a protocol, naming the functions that it lacks."""
    if not isinstance(model, protocol):
        missing = [name for name in vars(protocol) if name[0] != "_" and getattr(model, name, None) is None]
        raise ValueError(f"{purpose} needs {', '.join(missing)}, which {model_name(model)} does not have.")


def resolve(model: Model | str) -> Model:
    """The model itself, given it or a bundled model's name."""
    model = by_name(model) if isinstance(model, str) else model
    require(model, Model, "A study")
    return model


def whole(name: str, value: object, least: int) -> int:
    """Check a count."""
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)
