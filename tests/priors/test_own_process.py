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


def test_it_inherits_covariance_draws_and_evaluation():
    process, t = Monomials(2, n_terms=3), np.array([0.2, 0.9])
    exact = 4 * (1 + np.outer(t, t) / 4 + np.outer(t, t) ** 2 / 16)
    np.testing.assert_allclose(process.covariance(t[:, None], t), exact)
    white = np.linalg.solve(np.linalg.cholesky(exact), process.draw(t, 20_000, seed=0).T)
    np.testing.assert_allclose(white @ white.T / 20_000, np.eye(2), atol=4.4 * np.sqrt(2 / 20_000))
    np.testing.assert_allclose(process.evaluate([1, 0, 3], t), 1 + 3 * t**2)


def test_its_theory_is_that_of_its_principal_axes_though_its_basis_is_not_orthonormal():
    process = Monomials(2, n_terms=3)
    assert priors.rkhs_norm(process, lambda t: 1 + t**2) == pytest.approx(np.hypot(1 / 2, 4 / 2))
    assert priors.rkhs_norm(process, np.exp) == np.inf
    coefficients = 2 * process.sd(3) * np.random.default_rng(0).standard_normal((400_000, 3)) - [1, 0, 1]
    hilbert = 1 / (1 + np.add.outer(np.arange(3), np.arange(3)))
    share = np.mean(np.einsum("ni,ij,nj->n", coefficients, hilbert, coefficients) < 0.5**2)
    found = np.exp(-float(priors.small_ball(process, 0.5, f0=[1, 0, 1])))
    assert found == pytest.approx(share, abs=4.4 * np.sqrt(share / 400_000))


def test_the_theory_of_a_process_with_no_last_term_says_where_it_is_cut():
    @dataclass(frozen=True)
    class Cosines(Monomials):
        def sd(self, size):
            return SeriesProcess(2, "cosine").sd(size)

        def design(self, t, size):
            return SeriesProcess(2, "cosine").design(t, size)

    with pytest.warns(UserWarning, match="that of its first 512"):
        found = priors.upper_rate(Cosines(1), [1, 0.3], 1e4)
    assert float(found) == pytest.approx(float(priors.upper_rate(SeriesProcess(2, "cosine"), [1, 0.3], 1e4)))


def test_it_mixes_with_its_own_class_and_has_no_closed_form():
    mixture = Mixture([Monomials(1), Monomials(2)])
    assert through_json(mixture) == mixture
    with pytest.raises(ValueError, match="one family, not Monomials and RL-type"):
        Mixture([RLProcess(1), Monomials(1)])
    with pytest.raises(ValueError, match="No closed form is known for Monomials"):
        priors.closed_form_rate(Monomials(1), 1, 10)
