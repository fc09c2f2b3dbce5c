"""What a fit records about its model beside the numbers, and how older formats are brought up to date."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import xarray as xr

FORMAT_VERSION = 2
# The description is JSON text, and the one label of this dim of `constant_data`.
COORDINATE = "recipe"
_PERIODIC_MODELS = ("alignment", "period", "symmetry")


@dataclass(frozen=True)
class Description:
    """A model in plain values.

    Attributes:
        model: Its name.
        terms: For each variable of coefficients, what its term needs in order to be evaluated.
        digests: A fingerprint of each container of the user's data.
        calibrated: Whether θ's posterior was calibrated to its robust variance.
        details: What else the model's own outputs need, such as the names of its axes.
    """

    model: str
    terms: dict[str, dict[str, Any]]
    digests: dict[str, str]
    calibrated: bool = False
    details: dict[str, Any] = field(default_factory=dict)

    def frequencies(self, weights: np.ndarray | None) -> np.ndarray | None:
        """The rows' weights, if they count equal rows and are not sampling weights."""
        if weights is None or self.details.get("sampling_weights") or np.any(weights % 1):
            return None
        return weights

    def to_json(self) -> str:
        own = {
            "model": self.model,
            "terms": self.terms,
            "digests": self.digests,
            "calibrated": self.calibrated,
        }
        return json.dumps(own | self.details)

    @classmethod
    def from_json(cls, text: str) -> Self:
        found = json.loads(text)
        return cls(
            model=found.pop("model"),
            terms=found.pop("terms"),
            digests=found.pop("digests"),
            calibrated=found.pop("calibrated", False),
            details=found,
        )


def is_described(idata: xr.DataTree) -> bool:
    """Whether a fit is that of a model of the zoo."""
    return "constant_data" in idata.children and COORDINATE in idata["constant_data"].coords


def is_calibrated(idata: xr.DataTree) -> bool:
    """Whether a fit is that of a calibrated model of the zoo."""
    if not is_described(idata):
        return False
    return bool(json.loads(idata["constant_data"][COORDINATE].item()).get("calibrated"))


def migrate(idata: xr.DataTree) -> xr.DataTree:
    """A fit in the present format. One in a newer format is refused, and any other tree is returned as it is.

    Format 1 describes just one function, has no "terms", and has no event flags where ArviZ looks for them.
    """
    if not is_described(idata):
        return idata
    constants = idata["constant_data"].to_dataset()
    if (version := int(constants["format_version"][0])) > FORMAT_VERSION:
        raise ValueError(
            f"This fit has format {version}, and this bvmzoo reads up to {FORMAT_VERSION}. Upgrade it."
        )
    found = json.loads(constants[COORDINATE].item())
    if "terms" in found:
        return idata
    function = {
        "components": found.pop("components"),
        "index": found.pop("clock", None) or found.pop("index", None),
        "periodic": found["model"] in _PERIODIC_MODELS,
    }
    constants = constants.assign_coords({COORDINATE: [json.dumps(found | {"terms": {"coef": function}})]})
    constants["format_version"] = (COORDINATE, [float(FORMAT_VERSION)])
    if found["model"] == "cox" and "event" in constants:
        constants["time"] = constants["event"]
    migrated = idata.copy()
    migrated["constant_data"] = constants
    return migrated
