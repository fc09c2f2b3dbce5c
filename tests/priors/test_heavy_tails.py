"""Laplace and Student series, and the distribution of any process's coefficients, against SciPy's laws."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import ParameterValueError
from scipy import stats

from bvmzoo import priors
from bvmzoo.priors import LaplaceSeries, MaternProcess, ProcessCoefficients, StudentSeries, WaveletProcess

CASES = [
    (LaplaceSeries(1, n_terms=5, scale=2), stats.laplace(scale=np.sqrt(0.5))),
    (StudentSeries(1, n_terms=5, scale=2, nu=4), stats.t(4, scale=np.sqrt(0.5))),
    (MaternProcess(1.5, 2, n_terms=5), stats.norm()),
    (WaveletProcess(1.5, 2, degree=1, n_terms=5), stats.norm()),
]


@pytest.fixture(autouse=True)
def interpreted():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.mark.parametrize(("process", "law"), CASES)
def test_density_and_draws(process, law):
    sd, value = 2 * process.sd(5), np.array([[0.3, -2, 0, 1, 0.1], [4, 0.2, -0.1, 0, 0]])
    dist = ProcessCoefficients.dist(process, size=2)
    assert_allclose(pm.logp(dist, value).eval(), np.sum(law.logpdf(value / sd) - np.log(sd), axis=1))
    draws = pm.draw(ProcessCoefficients.dist(process, size=8000), random_seed=0)
    assert stats.kstest((draws / sd).ravel(), law.cdf).pvalue > 1e-4

    t = np.linspace(0.05, 0.85, 5)
    drawn = np.linalg.solve(process.design(t, 5), process.draw(t, 8000, seed=0).T).T
    assert stats.kstest((drawn / sd).ravel(), law.cdf).pvalue > 1e-4


@pytest.mark.parametrize(("process", "law"), CASES)
def test_shapes_start_and_a_symbolic_scale(process, law):
    with pm.Model(coords={"group": range(3), "five": range(5)}) as model:
        ProcessCoefficients("c", process, dims=("group", "five"))
        with pytest.raises(ValueError, match="length 5, not 4"):
            ProcessCoefficients("wrong", process, observed=np.zeros(4))
    assert_allclose(model.initial_point()["c"], np.zeros((3, 5)), strict=True)
    resized = change_dist_size(ProcessCoefficients.dist(process, 3, scale=[1, 2], size=2), 4, expand=True)
    assert resized.eval().shape == (4, 2, 3)
    scale = pt.scalar()
    logp = pm.logp(ProcessCoefficients.dist(process, 1, scale), [0.5])
    sd = 3 * process.sd(1)[0]
    assert logp.eval({scale: 3}) == pytest.approx(law.logpdf(0.5 / sd) - np.log(sd))
    with pytest.raises(ParameterValueError):
        logp.eval({scale: -1})


def test_a_symbolic_nu():
    nu = pt.vector()
    logp = pm.logp(priors.StudentCoefficients.dist([1.0], nu=nu), [0.7])
    assert_allclose(logp.eval({nu: [3, 10]}), stats.t.logpdf(0.7, [3, 10], scale=np.sqrt([1 / 3, 0.8])))
    with pytest.raises(ParameterValueError):
        logp.eval({nu: [2, 3]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LaplaceSeries(1, n_terms=None), "is truncated"),
        (lambda: LaplaceSeries("learn"), "number as alpha"),
        (lambda: StudentSeries(1, nu=2), "above 2"),
        (lambda: priors.StudentCoefficients.dist([1.0], nu=1), "above 2"),
        (lambda: priors.small_ball(LaplaceSeries(1, n_terms=3), 1), "Gaussian process, not a LaplaceSeries"),
        (lambda: priors.Mixture([StudentSeries(1)]), "must be Gaussian"),
        (lambda: ProcessCoefficients.dist(LaplaceSeries(1)), "depends on the sample size"),
        (lambda: ProcessCoefficients.dist(1.5), "must be a Process"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
