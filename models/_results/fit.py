"""Reading a fit back. All that prediction needs is in the DataTree, so a loaded fit works as a fresh one does."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import xarray as xr

from bvmzoo.models._results.description import COORDINATE, Description, is_described, migrate
from bvmzoo.models._results.widening import ORIGIN, BlockWidening, Widening
from bvmzoo.models._terms.function import interval_design
from bvmzoo.models._terms.index import Index
from bvmzoo.priors import Process, from_dict

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


class Component(NamedTuple):
    """One process of a function's prior, its number of terms, and whether each draw came from it."""

    process: Process
    size: int
    chosen: np.ndarray


@dataclass(frozen=True)
class FunctionDraws:
    """Posterior draws of a function. Called with points on the data's axis, it gives an array (point, draw).

    Attributes:
        components: Its processes.
        coef: The coefficients, as (draw, term), with 0 past the last term of each draw's process.
        index: The map from the data's axis to [0, 1], if there is one.
        periodic: Whether [0, 1] is one period.
        centred: Whether the function is less its average over [0, 1].
    """

    components: list[Component]
    coef: np.ndarray
    index: Index | None
    periodic: bool
    centred: bool

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.at_index(x if self.index is None else self.index(x))

    def at_index(self, u: np.ndarray) -> np.ndarray:
        """The draws at points of the process's own axis, [0, 1]."""
        bases = [
            process.design(u, size)
            if self.periodic
            else interval_design(process, u, size, centred=self.centred)
            for process, size, _ in self.components
        ]
        return np.hstack(bases) @ self._by_component

    @cached_property
    def _by_component(self) -> np.ndarray:
        return np.vstack([self.coef[:, :size].T * chosen for _, size, chosen in self.components])


class Fit:
    """A typed view of the DataTree that sampling a model of the zoo gives.

    Args:
        idata: The fit, fresh or loaded, in any format.
        model: The name of the model that it must be a fit of.

    Attributes:
        idata: The fit, in the present format.
        description: What the model recorded about itself.
        n_draws: The number of draws in all chains.
    """

    def __init__(self, idata: xr.DataTree, model: str | None = None) -> None:
        if not self.reads(idata):
            raise ValueError("Expected a bvmzoo model's fit, with its posterior and constant_data groups.")
        self.idata = migrate(idata)
        self._posterior = self.idata["posterior"].dataset
        self._constants = self.idata["constant_data"].dataset
        self.description = Description.from_json(self._constants[COORDINATE].item())
        if model is not None and self.description.model != model:
            raise ValueError(f"This is a fit of the model {self.description.model!r}, not of {model!r}.")
        self.n_draws = self._posterior.sizes["chain"] * self._posterior.sizes["draw"]

    @staticmethod
    def reads(idata: object) -> bool:
        """Whether this is a fit of a model of the zoo."""
        return isinstance(idata, xr.DataTree) and "posterior" in idata.children and is_described(idata)

    @property
    def frequencies(self) -> np.ndarray | None:
        """How many equal rows each row stands for, if the data have frequency weights."""
        return self.description.frequencies(self.constant("weight") if self.has("weight") else None)

    @property
    def warp(self) -> np.ndarray:
        """The matrix by which calibration multiplies a change in θ before the likelihood sees it."""
        if self.has("warp"):
            return self.constant("warp")
        factors = [self.constant(name).item() for name in ("widening", "stretch") if self.has(name)]
        return np.eye(self._sampled("theta")[0].size) / np.prod(factors)

    def details[D: DataclassInstance](self, kind: type[D]) -> D:
        """The record that the model's factory left for its outputs."""
        return kind(**{field.name: self.description.details[field.name] for field in fields(kind)})

    def has(self, name: str) -> bool:
        """Whether the model has that variable, be it sampled, constant, or fixed by `pm.do`."""
        return name in self._posterior.data_vars or name in self._constants.data_vars

    def constant(self, name: str) -> np.ndarray:
        """The value of one of the model's data containers."""
        return self._constants[name].values

    def observed(self, name: str) -> np.ndarray:
        """The value of an observed variable."""
        return self.idata["observed_data"].dataset[name].values

    def labels(self, dim: str) -> np.ndarray:
        """A dim's labels. There are none if the model has no such dim."""
        groups = [group for group in (self._posterior, self._constants) if dim in group.coords]
        return groups[0][dim].values if groups else np.zeros(0)

    def draws(self, name: str) -> np.ndarray:
        """A variable's draws, with the chains joined along the first axis. One that `pm.do` fixed is repeated.

        In a calibrated fit, the functions' coefficients and levels come with their robust spread.
        """
        return self._widened[name] if name in self._widened else self._sampled(name)

    @cached_property
    def _widened(self) -> dict[str, np.ndarray]:
        names = [
            name for name in self.description.terms if any(map(self.has, BlockWidening.containers(name)))
        ]
        # Coefficients that `pm.do` has fixed, or that were not kept, leave no posterior to widen.
        if not names or not all(
            name in self._posterior or (name == "theta" and self.has(name)) for name in names
        ):
            return {}
        sampled = {name: self._sampled(name) for name in names}
        widened = {name: values.copy() for name, values in sampled.items()}
        origins = self.constant(ORIGIN)
        component = self._sampled("component") if len(origins) > 1 else np.zeros(self.n_draws)
        for at in np.unique(component).astype(int):
            blocks = {
                name: BlockWidening(
                    *(
                        self.constant(key)[at] if self.has(key) else None
                        for key in BlockWidening.containers(name)
                    )
                )
                for name in names
            }
            own = {name: values[component == at] for name, values in sampled.items()}
            for name, values in Widening(blocks, origins[at]).applied(own).items():
                widened[name][component == at] = values
        return widened

    def _sampled(self, name: str) -> np.ndarray:
        if name in self._posterior.data_vars:
            values = self._posterior[name].transpose("chain", "draw", ...).values
            return values.reshape(self.n_draws, *values.shape[2:])
        if not self.has(name):
            raise ValueError(
                f"The fit has no draws of {name!r}. Keep that variable when you sample or select."
            )
        return np.repeat(self.constant(name)[None], self.n_draws, axis=0)

    def level(self, group: int | None = None) -> np.ndarray:
        """The draws of the level, or of one group's. They are 0 if the model has none."""
        if not self.has("level"):
            return np.zeros(self.n_draws)
        return self.draws("level") if group is None else self.draws("level")[:, group]

    def components(self, name: str | None = None) -> list[Component]:
        """The processes of the function with these coefficients. By default, of the one whose prior is a mixture."""
        terms = self.description.terms
        listed = [term.get("components", []) for key, term in terms.items() if name in (None, key)]
        records = max(listed, key=lambda own: len({str(record["process"]) for record in own}))
        chosen = self.draws("component") if len(records) > 1 else np.zeros(self.n_draws)
        return [
            Component(cast(Process, from_dict(record["process"])), record["size"], chosen == at)
            for at, record in enumerate(records)
        ]

    def function(self, name: str = "coef", *, group: int | None = None) -> FunctionDraws:
        """The draws of the function with these coefficients, or of one group's function. The level is left out."""
        components = self.components(name)
        coef = self.draws(name) if group is None else self.draws(name)[:, group]
        sizes = np.sum([size * chosen for _, size, chosen in components], axis=0)
        term = self.description.terms[name]
        return FunctionDraws(
            components=components,
            coef=coef * (np.arange(coef.shape[1]) < sizes[:, None]),
            index=term["index"] and Index(*term["index"]),
            periodic=term["periodic"],
            centred=term.get("centred", False),
        )
