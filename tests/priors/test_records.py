"""Processes and mixtures as records: their arguments, equality and saved forms."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest

from bvmzoo.priors import Mixture, RLProcess, SeriesProcess, from_dict


@pytest.mark.parametrize(
    "prior",
    [
        RLProcess(np.float64(1.6), "learn", n_terms=np.int64(9)),
        RLProcess.brownian(2),
        SeriesProcess(2, "cosine", "k(n)"),
        Mixture([SeriesProcess(1), SeriesProcess(2, "trigonometric"), SeriesProcess(3)], [1, 7, 2.3]),
    ],
)
def test_copies_are_equal(prior):
    for copy in (from_dict(json.loads(json.dumps(prior.to_dict()))), pickle.loads(pickle.dumps(prior))):
        assert copy == prior
        assert hash(copy) == hash(prior)
    with pytest.raises(AttributeError):
        prior.alpha = 3


def test_the_records_of_the_built_in_processes_are_those_that_saved_fits_hold():
    assert json.dumps(RLProcess(1.6, "learn").to_dict()) == (
        '{"kind": "RLProcess", "alpha": 1.6, "scale": "learn", "degree": 2, "n_terms": null}'
    )
    assert json.dumps(SeriesProcess(2, "cosine", 5).to_dict()) == (
        '{"kind": "SeriesProcess", "alpha": 2.0, "basis": "cosine", "n_terms": 5, "scale": 1.0}'
    )


def test_a_process_needs_no_pymc():
    script = "import sys, bvmzoo.priors as p; p.RLProcess(1).sd(2), p.SeriesProcess(1), p.Prior; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert {"numpy", "pymc", "pytensor"} & set(run.stdout.split()) == {"numpy"}


def test_default_degree_is_the_ceiling():
    assert [RLProcess(alpha).degree for alpha in (0.5, 1, 1.6, 2)] == [1, 1, 2, 2]
    assert RLProcess.brownian() == RLProcess(0.5, degree=0)


@pytest.mark.parametrize(
    ("alpha", "n", "highest"),
    [(1, 1000, 10), (1, 999, 9), (2, 1000, 3), (1.5, 10**4, 10), (0.75, 10**5, 100), (0.1, 64, 32),
     (2, 10**20 - 1, 9999), (1, 1000.0, 10), (np.pi, 1e6, 6), (2, 0.5, 1)],
)  # fmt: skip
def test_highest_frequency_is_exact(alpha, n, highest):
    assert SeriesProcess(alpha, "cosine", "k(n)").at(n).n_terms == highest
    assert SeriesProcess(alpha, "fourier", "k(n)").at(n).n_terms == 2 * highest + 1


def test_mixture_normalises_and_resolves():
    mixture = Mixture([SeriesProcess(1, n_terms="k(n)"), SeriesProcess(2)], [1, 3]).at(1000)
    assert mixture.weights == (0.25, 0.75)
    assert [part.n_terms for part in mixture.components] == [21, None]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RLProcess(0), r"\(0, 20\]"),
        (lambda: RLProcess(np.nan), r"\(0, 20\]"),
        (lambda: SeriesProcess("2"), r"\(0, 20\]"),
        (lambda: RLProcess(1, scale=np.inf), "learn"),
        (lambda: RLProcess(1, degree=-2), "from -1"),
        (lambda: RLProcess(1, n_terms="k(n)"), "1 to 1,024"),
        (lambda: SeriesProcess(1, n_terms=0), "1 to 10,000,000"),
        (lambda: SeriesProcess(1, "sine"), "cosine, fourier"),
        (lambda: SeriesProcess(1, n_terms="k(n)").sd(3), r"at\(n\)"),
        (lambda: SeriesProcess(1).design(np.zeros(10**4), 10**6), "at most"),
        (lambda: RLProcess(1).design([0.5, 1.2], 4), r"\[0, 1\].*1.2"),
        (lambda: RLProcess(1).draw([np.nan]), "finite"),
        (lambda: RLProcess(1, "learn").covariance(0, 1), "number as the scale"),
        (lambda: Mixture([]), "one or more"),
        (lambda: Mixture([RLProcess(1), SeriesProcess(1)]), "one family"),
        (lambda: Mixture([SeriesProcess(1, "cosine"), SeriesProcess(1)]), "one family"),
        (lambda: Mixture([RLProcess(1), RLProcess(2, "learn")]), "all components"),
        (lambda: Mixture([RLProcess(1)], [1, 2]), "2 weights for 1"),
        (lambda: Mixture([RLProcess(1)], [0]), "above 0"),
        (lambda: from_dict({"alpha": 1}), "kind"),
        (lambda: from_dict({"kind": "RLProcess", "alfa": 1}), "alfa"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
