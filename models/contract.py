"""The functions that a model provides. `experiments` relies on these and on nothing else."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast, runtime_checkable

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr

    from bvmzoo.models._graph.plan import Plan
    from bvmzoo.models.aliases import Seed, Tensor
    from bvmzoo.models.lan import Local
    from bvmzoo.models.records import ExactPosterior, Gaussian
    from bvmzoo.priors import Prior


class Truth(Protocol):
    """The parameter (θ₀, f₀) that generates simulated data."""

    @property
    def theta(self) -> Any:
        """θ₀: a number, or one number per covariate."""


class PriorDraw(NamedTuple):
    """A truth drawn from a prior that does not depend on the data, with the arguments that state that prior."""

    truth: Truth
    prior: Prior
    theta_prior: Tensor | None


@runtime_checkable
class Model(Protocol):
    """A statistical model: a module, or any object, with these functions."""

    def data(self, *args: Any, **kwargs: Any) -> xr.Dataset:
        """Check the user's data once."""

    def truth(self, beta: float = ..., theta: Any = ...) -> Truth:
        """A ready truth of regularity β."""

    def simulate(self, truth: Any, n: int, seed: Seed = None) -> xr.Dataset:
        """Data of size n, as `data` returns them. `seed` is anything that `numpy.random.default_rng` takes."""

    def model(
        self, data: xr.Dataset, prior: Prior | None = None, theta_prior: Tensor | None = None
    ) -> pm.Model:
        """A fresh PyMC model that has the variable `theta`."""

    def predict(self, idata: xr.DataTree, *args: Any, **kwargs: Any) -> xr.Dataset:
        """The fitted function: `mean`, `lower` and `upper`, and the simultaneous `band_lower` and `band_upper`."""

    def efficient_gaussian(self, data: xr.Dataset, truth: Any = None) -> Gaussian:
        """The oracle form given a truth, and the plug-in form without."""


@runtime_checkable
class Solvable(Protocol):
    """A model whose posterior is known without MCMC."""

    def exact_posterior(self, data: xr.Dataset, prior: Prior | None = None) -> ExactPosterior:
        """θ's posterior under the same model as `model(data, prior)`."""


@runtime_checkable
class Planned(Protocol):
    """A model that computes its arrays apart from its graph, so that a study builds the graph once."""

    def plan(self, data: xr.Dataset, prior: Prior | None = None, theta_prior: Tensor | None = None) -> Plan:
        """The arrays of `model(data, prior, theta_prior)`."""


@runtime_checkable
class Indexed(Protocol):
    """A model with a family of priors indexed by their regularity α."""

    def paper_prior(self, alpha: float) -> Prior:
        """The prior of regularity α that the theory studies, with scale 1."""


@runtime_checkable
class Proved(Protocol):
    """A model for which the Bernstein–von Mises theorem is proved."""

    def in_proved_region(self, alpha: float, beta: float) -> bool:
        """Whether the theorem covers `paper_prior(alpha)` and a truth of regularity β."""


@runtime_checkable
class Calibratable(Protocol):
    """A model that simulation-based calibration can run on."""

    def prior_draw(self, n: int, seed: Seed = None, prior: Prior | None = None) -> PriorDraw:
        """Draw (θ₀, f₀) from the prior that the model puts on data of size n."""


@runtime_checkable
class Expandable(Protocol):
    """A model whose LAN expansion is known, so that the theorem's conditions can be measured."""

    def local(self, data: xr.Dataset, truth: Any) -> Local:
        """The expansion about the truth that simulated the data."""


def names() -> list[str]:
    """The names of the bundled models."""
    found = iter_modules([str(Path(__file__).parent)])
    return sorted(entry.name for entry in found if entry.ispkg and not entry.name.startswith("_"))


def by_name(name: str) -> Model:
    """The bundled model of that name."""
    if name not in names():
        raise ValueError(f"There is no model {name!r}. Choose from: {', '.join(names())}.")
    return cast(Model, import_module(f"bvmzoo.models.{name}"))
