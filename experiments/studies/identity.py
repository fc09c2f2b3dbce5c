"""What tells one study from another, as study.json records it."""

import ast
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from bvmzoo import experiments, models, priors
from bvmzoo.experiments.studies import user_code
from bvmzoo.experiments.studies.design import Design
from bvmzoo.experiments.studies.fingerprint import fingerprint, modules_of

FORMAT = 1
_SOFTWARE = ("bvmzoo_version", "bvmzoo_source")

# A model or a truth may fill a cache as it runs. Its digest afterwards still stands for the one before.
_before_running: dict[str, str] = {}


@cache
def _own_source() -> str:
    """A digest of bvmzoo's code, which in a clone can change under one version."""
    folders = [Path(str(package.__file__)).parent for package in (priors, models, experiments)]
    texts = [path.read_text("utf-8") for folder in folders for path in sorted(folder.rglob("*.py"))]
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:20]


def _subjects(design: Design) -> dict[str, object]:
    return {
        "model_digest": design.settings[0].model,
        "truth_digest": [setting.truth for setting in design.settings],
        "prior_digest": [setting.prior for setting in design.settings],
        "options_digest": [setting.replicate for setting in design.settings],
    }


class Identity(NamedTuple):
    """A study's record, those of its digests that cover the user's own code, and its truth's digest in 0.1.0."""

    record: dict[str, object]
    of_user_code: set[str]
    first_truth_digest: str

    def difference(self, held: dict[str, object]) -> str:
        """How the study that a folder holds differs from this one, the software aside. Empty if it does not."""
        ignored = {*_SOFTWARE, *self.unverifiable(held)}
        own = (
            self.record
            if "bvmzoo_source" in held
            else self.record | {"truth_digest": self.first_truth_digest}
        )
        for key in held:
            if key in ignored or held[key] == own.get(key):
                continue
            if key.endswith("_digest"):
                return f"the {key.removesuffix('_digest')} changed"
            return f"{key} was {held[key]} and is now {self.record.get(key)}"
        return next(
            (
                f"{key} was not given"
                for key in ("alpha", "beta", "robust")
                if key in self.record.keys() - held
            ),
            "",
        )

    def unverifiable(self, held: dict[str, object]) -> set[str]:
        """The digests that cannot be compared, because bvmzoo 0.1.0 digested the user's code in another way."""
        return set() if "bvmzoo_source" in held else self.of_user_code

    def has_software_of(self, held: dict[str, object]) -> bool:
        """Whether this very bvmzoo wrote the folder."""
        return all(held.get(key) == self.record[key] for key in _SOFTWARE)

    def to_json(self) -> str:
        return json.dumps(self.record, indent=1)


@contextmanager
def identified(design: Design) -> Iterator[Identity]:
    """The identity of a study, for as long as it runs."""
    subjects = _subjects(design)
    digests = {
        key: _before_running.get(found := fingerprint(value), found) for key, value in subjects.items()
    }
    modules = {key: modules_of(value) for key, value in subjects.items()}
    sources = user_code.sources(set().union(*modules.values()))
    record = {
        "format": FORMAT,
        **design.describe(),
        "bvmzoo_source": _own_source(),
        **digests,
        # The syntax tree leaves out comments and layout.
        "code_digest": fingerprint(
            {name: ast.dump(ast.parse(source.text)) for name, source in sources.items() if source.compiles}
        ),
    }
    of_user_code = {key for key in subjects if modules[key]}
    try:
        yield Identity(record, of_user_code, fingerprint(subjects["truth_digest"], as_first_release=True))
    finally:
        _before_running.update({fingerprint(subjects[key]): digests[key] for key in of_user_code})
