"""A user's subclass of `Process`: what it inherits, how it is rebuilt, and what refuses it."""

import json
import sys
from dataclasses import dataclass, field

import numpy as np
import pytest

from bvmzoo import priors
from bvmzoo.priors import Mixture, Prior, Process, RLProcess, SeriesProcess, from_dict


@dataclass(frozen=True)
class Monomials(Process):
    scale: float
    n_terms: int | None = None
    extra: object = None

    def sd(self, size):
        return 0.5 ** np.arange(size)

    def design(self, t, size):
        return np.vander(t, size, increasing=True)


def through_json(process):
    return from_dict(json.loads(json.dumps(process.to_dict())))


def test_what_counts_as_a_process_and_as_a_prior():
    candidates = [Monomials(1), RLProcess(1), SeriesProcess(1), Mixture([RLProcess(1)]), 1.0]
    assert [isinstance(x, Process) for x in candidates] == [True, True, True, False, False]
    assert [isinstance(x, Prior) for x in candidates] == [True, True, True, True, False]


def test_the_defaults():
    process = Monomials("learn", np.int64(4))
    assert process.at(100) is process
    assert process.to_dict() == {"kind": "Monomials", "scale": "learn", "n_terms": 4, "extra": None}


@pytest.mark.parametrize("extra", [np.float32(0.5), True, (1, ("a", 2.5)), RLProcess(1), Monomials(3)])
def test_a_rebuilt_process_equals_the_first(extra):
    process = Monomials(2, extra=extra)
    assert through_json(process) == process
    assert hash(through_json(process)) == hash(process)


def test_a_derived_field_is_computed_again():
    @dataclass(frozen=True, slots=True)
    class Tabled(Monomials):
        table: np.ndarray = field(init=False)

        def __post_init__(self):
            object.__setattr__(self, "table", self.sd(self.n_terms))

    assert through_json(Tabled(1, n_terms=3)).table.tolist() == [1, 0.5, 0.25]


def test_the_latest_definition_is_used():
    def define():
        class Redefined(Monomials):
            pass

        return Redefined

    first, second = define(), define()
    assert type(through_json(first(1))) is second


def test_a_record_imports_nothing(tmp_path, monkeypatch):
    (tmp_path / "elsewhere.py").write_text("class Far: pass")
    monkeypatch.syspath_prepend(tmp_path)
    for kind in ("Far", "elsewhere", "elsewhere.Far", "dict"):
        with pytest.raises(ValueError, match=f"'{kind}'.*Define or import that class first"):
            from_dict({"kind": kind})
    assert "elsewhere" not in sys.modules


def test_an_error_in_the_users_class_is_not_blamed_on_the_record():
    @dataclass(frozen=True)
    class Faulty(Monomials):
        def __post_init__(self):
            len(self.scale)

    with pytest.raises(TypeError, match="has no len"):
        from_dict({"kind": "Faulty", "scale": 1})


def test_mistakes_in_a_subclass_are_named():
    class Unfinished(Process):
        sd = Monomials.sd

    class Plain(Unfinished):
        design = Monomials.design

    @dataclass(frozen=True)
    class Wavelets(Monomials):
        kind: str = "haar"

    with pytest.raises(TypeError, match="design"):
        Unfinished()
    with pytest.raises(ValueError, match="Plain must be a dataclass"):
        Plain().to_dict()
    with pytest.raises(ValueError, match="Rename that field of Wavelets"):
        Wavelets(1).to_dict()
    with pytest.raises(ValueError, match=r"ndarray in Monomials\.extra"):
        Monomials(1, extra=np.ones(2)).to_dict()
    with pytest.raises(TypeError, match="Rename your class"):
        type("RLProcess", (Monomials,), {})


@pytest.mark.parametrize(
    "call",
    [
        lambda process: Mixture([RLProcess(1), process]),
        lambda process: priors.small_ball(process, 1),
        lambda process: priors.rkhs_norm(process, np.sin),
        lambda process: priors.approximation(process, np.sin, 1),
        lambda process: priors.concentration(process, np.sin, 1),
        lambda process: priors.inverse_concentration(process, np.sin, 1),
        lambda process: priors.upper_rate(process, np.sin, 10),
        lambda process: priors.lower_rate(process, np.sin, 10),
        lambda process: priors.closed_form_rate(process, 1, 10),
    ],
)
def test_mixtures_and_the_theory_take_only_the_built_in_processes(call):
    with pytest.raises(ValueError, match="RLProcess or SeriesProcess, not Monomials"):
        call(Monomials(1))
