"""The PyMC distributions, and processes as functions in a user's model."""

from dataclasses import replace

import arviz as az
import mpmath
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pymc.distributions.shape_utils import change_dist_size
from pymc.logprob.utils import ParameterValueError
from scipy import stats

from bvmzoo.priors import (
    Coefficients,
    LaplaceSeries,
    MaternProcess,
    ProcessCoefficients,
    RiemannLiouville,
    RLProcess,
    SeriesProcess,
    StudentSeries,
    TruncatedSeries,
    WaveletProcess,
)

T = np.array([0.9, 0.0, 0.35, 0.3, 0.6])
Z = stats.norm.isf(1e-5)


@pytest.fixture
def interpreted():
    """Evaluate graphs without compiling them."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


@pytest.mark.usefixtures("interpreted")
class TestGraphs:
    def test_rl_logp_matches_the_reference_in_any_order(self, reference):
        for case in reference("rl_logp"):
            t = np.random.default_rng(0).permutation(np.linspace(0, 1, case["points"]))
            logp = pm.logp(RiemannLiouville.dist(case["alpha"], t), np.sin(3 * t)).eval()
            assert logp == pytest.approx(case["value"], abs=1e-6)

    @pytest.mark.parametrize("alpha", [0.1, 1.3])
    def test_rl_logp_on_very_uneven_points(self, alpha):
        t = [1e-6, 0.4, 0.4001, 0.40011, 1]
        with mpmath.workdps(50):
            a = mpmath.mpf(alpha) + 0.5
            matrix = mpmath.matrix(5, 5)
            for i, j in np.ndindex(5, 5):
                s, u = sorted([mpmath.mpf(t[i]), mpmath.mpf(t[j])])
                matrix[i, j] = 1 + s**a * u ** (a - 1) * mpmath.hyp2f1(1 - a, 1, a + 1, s / u) / a
            x = mpmath.matrix(t)
            form = (x.T * mpmath.lu_solve(matrix, x))[0]
            exact = float(-(form + mpmath.log(mpmath.det(2 * mpmath.pi * matrix))) / 2)
        assert pm.logp(RiemannLiouville.dist(alpha, t, degree=0), t).eval() == pytest.approx(exact, abs=1e-6)

    def test_rl_with_a_symbolic_batch_of_scales(self):
        scale, values = pt.vector("scale"), np.sin(np.outer([1, 2], T))
        logp = pm.logp(RiemannLiouville.dist(0.7, T, scale), values)
        laws = [stats.multivariate_normal(cov=RLProcess(0.7, s).covariance(T[:, None], T)) for s in (0.5, 3)]
        assert_allclose(logp.eval({scale: [0.5, 3]}), [laws[i].logpdf(values[i]) for i in (0, 1)])
        with pytest.raises(ParameterValueError):
            logp.eval({scale: [0, 1]})

    def test_rl_draws_have_the_covariance(self):
        draws = pm.draw(RiemannLiouville.dist(0.3, T, 2, size=4000), random_seed=1, mode="FAST_COMPILE")
        root = np.linalg.cholesky(RLProcess(0.3, 2).covariance(T[:, None], T))
        white = np.linalg.solve(root, draws.T)
        assert_allclose(white @ white.T / 4000, np.eye(5), atol=Z * np.sqrt(2 / 4000))

    @pytest.mark.parametrize("span", [1, 1e-3])
    def test_rl_on_close_unsorted_points(self, span):
        t = 1 - span * np.random.default_rng(2).random(400)
        with pm.Model() as model:
            x = RiemannLiouville("x", alpha=3.5, t=t)
        assert np.isfinite(pm.logp(x, pm.draw(x, random_seed=3, mode="FAST_COMPILE")).eval())
        noise = np.random.default_rng(4).standard_normal(400)
        logp = model.compile_logp(mode="FAST_COMPILE")({"x_whitened__": noise})
        assert logp == pytest.approx(stats.norm.logpdf(noise).sum())

    def test_rl_repeated_points_draw_but_have_no_density(self):
        x = RiemannLiouville.dist(1, [0.2, 0.7, 0.2])
        draw = pm.draw(x, random_seed=1, mode="FAST_COMPILE")
        assert draw[0] == draw[2] != draw[1]
        with pytest.raises(ValueError, match="repeats 1"):
            pm.logp(x, draw)
        with pytest.raises(ValueError, match="cannot vary"):
            pm.logp(RiemannLiouville.dist(1, [0, 0.5], degree=-1), [0, 1])

    def test_whitening_inverts(self):
        with pm.Model() as model:
            x = RiemannLiouville("x", 1.6, T, scale=[2, 3])
        transform, values = model.rvs_to_transforms[x], pt.as_tensor(np.cos(np.outer([1, 2], T)))
        noise = transform.forward(values, *x.owner.inputs)
        assert_allclose(transform.backward(noise, *x.owner.inputs).eval(), values.data)

    @pytest.mark.parametrize("basis", ["cosine", "fourier", "trigonometric"])
    def test_series_with_symbolic_parameters(self, basis):
        alpha, scale = pt.scalars("alpha", "scale")
        logp = pm.logp(TruncatedSeries.dist(alpha, 5, basis, scale), T)
        exact = stats.norm.logpdf(T, 0, 2 * SeriesProcess(1.5, basis).sd(5)).sum()
        assert logp.eval({alpha: 1.5, scale: 2}) == pytest.approx(exact)
        with pytest.raises(ParameterValueError):
            logp.eval({alpha: -1, scale: 2})

    def test_coefficients_of_unknown_length(self):
        sd, count = pt.vector("sd"), pt.lscalar("count")
        x, point = Coefficients.dist(sd, 3, size=(count,)), {sd: [1, 0.1], count: 5000}
        x.owner.inputs[0].set_value(np.random.default_rng(1))
        draws = x.eval(point)
        assert_allclose(draws.std(axis=0), [3, 0.3], rtol=Z / np.sqrt(2 * 5000))
        assert_allclose(pm.logp(x, draws).eval(point), stats.norm.logpdf(draws, 0, [3, 0.3]).sum(axis=1))

    @pytest.mark.parametrize(
        ("family", "args"), [(Coefficients, [T + 1]), (TruncatedSeries, [1, 5]), (RiemannLiouville, [1, T])]
    )
    def test_shapes(self, family, args):
        with pm.Model(coords={"group": range(3), "five": range(5), "four": range(4)}) as model:
            family("x", *args, dims=("group", "five"))
            for wrong in ({"dims": "four"}, {"shape": (5, 4)}, {"observed": np.zeros(4)}):
                with pytest.raises(ValueError, match="length 5, not 4"):
                    family("y", *args, **wrong)
        [start] = model.initial_point().values()
        assert_allclose(start, np.zeros((3, 5)), strict=True)
        resized = change_dist_size(family.dist(*args, scale=[1, 2], size=2), 4, expand=True)
        assert resized.eval().shape == (4, 2, 5)

    @pytest.mark.parametrize("centered", [None, False, True])
    def test_a_function_in_a_model_is_evaluated_elsewhere(self, centered):
        process = SeriesProcess(1, "cosine", scale="learn")
        with pm.Model():
            process.prior("f", T, size=8, scale=pm.Deterministic("s", pt.as_tensor(2.0)), centered=centered)
            prior = pm.sample_prior_predictive(
                500, random_seed=1, compile_kwargs={"mode": "FAST_COMPILE"}
            ).prior
        values = process.evaluate(prior["f_coef"], T[:2])
        assert values.dims == ("chain", "draw", "t")
        assert_allclose(values, prior["f"][..., :2])
        assert_allclose(prior["f_coef"].std(("chain", "draw")), 2 * process.sd(8), rtol=Z / np.sqrt(1000))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TruncatedSeries.dist(np.nan, 3), "alpha"),
        (lambda: TruncatedSeries.dist(0, 3), r"\(0, 20\]"),
        (lambda: TruncatedSeries.dist(1, 0), "n_terms"),
        (lambda: TruncatedSeries.dist(1, 3, "sine"), "basis"),
        (lambda: Coefficients.dist([1, 0]), "above 0"),
        (lambda: Coefficients.dist(1), "vector"),
        (lambda: RiemannLiouville.dist(1, T, scale=-1), "above 0"),
        (lambda: RiemannLiouville.dist(1, pt.vector()), "fixed numbers"),
        (lambda: RiemannLiouville.dist(1, np.linspace(0, 1, 1001)), "1 to 1,000"),
        (lambda: RLProcess(1, "learn").prior("f", T), "number as the scale"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.long
def test_nuts_matches_gaussian_process_regression():
    """One model holds the process in both forms, each with its own copy of the data and a learned scale."""
    t = np.random.default_rng(1).random(40)
    y, process = np.sin(3 * t), RLProcess(3.5)
    with pm.Model():
        scales = pm.LogNormal("scale", 0, 0.3, size=2)
        functions = [RiemannLiouville("x", 3.5, t, scales[0]), process.prior("f", t, 16, scales[1])]
        pm.Normal("y", pt.stack(functions), 0.5, observed=[y, y])
        idata = pm.sample(1000, chains=2, cores=1, random_seed=1, progressbar=False, target_accept=0.9)

    grid, covariance = np.exp(np.linspace(-1.8, 1.8, 61)), process.covariance(t[:, None], t)
    marginals = [s**2 * covariance + 0.25 * np.eye(40) for s in grid]
    weights = stats.norm.pdf(np.log(grid), 0, 0.3) * [
        stats.multivariate_normal(cov=m).pdf(y) for m in marginals
    ]
    mean = np.average([y - 0.25 * np.linalg.solve(m, y) for m in marginals], axis=0, weights=weights)
    error, ess = az.mcse(idata, var_names=["x", "f"]), az.ess(idata, var_names=["x", "f"])
    for name in ("x", "f"):
        assert (abs(idata.posterior[name].mean(("chain", "draw")) - mean) < Z * error[name]).all()
        assert ess[name].min() > 400


@pytest.mark.long
@pytest.mark.parametrize(
    "process", [RLProcess(1.5), MaternProcess(2.5), WaveletProcess("learn"), StudentSeries(1, n_terms=32)]
)
def test_informative_data_and_a_learned_scale_give_no_divergences(process):
    rng = np.random.default_rng(0)
    t = rng.beta(1, 1.5, 300)
    with pm.Model():
        f = process.prior("f", t, 32, scale=pm.HalfNormal("scale", 3))
        pm.Normal("y", f, pm.HalfNormal("sigma"), observed=np.sin(2 * np.pi * t) + 0.1 * rng.normal(size=300))
        idata = pm.sample(1000, chains=2, cores=1, random_seed=1, progressbar=False)
    assert not idata["sample_stats"]["diverging"].any()
    assert az.ess(idata, var_names=["scale"])["scale"] > 200
    np.testing.assert_allclose(idata.posterior["f"].mean(("chain", "draw")), np.sin(2 * np.pi * t), atol=0.2)


@pytest.mark.parametrize("process", [RLProcess(1), LaplaceSeries(1, n_terms=4), SeriesProcess("learn")])
@pytest.mark.usefixtures("interpreted")
def test_the_samplers_coordinates_leave_the_prior_as_it_is(process):
    with pm.Model() as model:
        process.prior("f", T, size=4, scale=pm.LogNormal("s"), noise=pm.HalfNormal("sigma"))
    held = {"s": 2.0} | ({"f_alpha": 1.0} if process.learns_alpha else {})
    draws = pm.draw(pm.do(model, held)["f_coef"], 2000, random_seed=1) / (2 * replace(process, alpha=1).sd(4))
    law = stats.laplace(scale=0.5**0.5) if isinstance(process, LaplaceSeries) else stats.norm()
    assert stats.kstest(draws.ravel(), law.cdf).pvalue > 1e-4
    assert_allclose(np.corrcoef(draws.T), np.eye(4), atol=Z / np.sqrt(2000))


@pytest.mark.usefixtures("interpreted")
@pytest.mark.parametrize("is_rl", [True, False])
def test_a_learned_regularity_is_integrated_out_of_the_distribution(is_rl):
    alphas, weights = np.arange(0.5, 4.1, 0.25), np.r_[0.5, np.ones(13), 0.5] / 14
    if is_rl:
        family, arguments = RiemannLiouville, ("learn", T)
        covariances = [RLProcess(alpha, 2).covariance(T[:, None], T) for alpha in alphas]
    else:
        family, arguments = ProcessCoefficients, (SeriesProcess("learn", "cosine"), 5)
        covariances = [np.diag(4 * np.arange(1, 6.0) ** (-1 - 2 * alpha)) for alpha in alphas]
    value = T / 20
    exact = np.log(weights @ [stats.multivariate_normal(cov=each).pdf(value) for each in covariances])
    with pm.Model(coords={"pair": range(2), "five": range(5)}) as model:
        family("x", *arguments, scale=2, dims=("pair", "five"))
    assert model.initial_point()["x"].shape == (2, 5)
    assert model.compile_logp()({"x": [value, value]}) == pytest.approx(2 * exact)
    squares = pm.draw(family.dist(*arguments, scale=2, size=4000), random_seed=1) ** 2
    errors = (squares.mean(axis=0) - weights @ np.diagonal(covariances, axis1=1, axis2=2)) / squares.std(
        axis=0
    )
    assert np.abs(errors).max() < Z / np.sqrt(4000)


def test_a_basis_that_changes_with_alpha_is_refused_where_it_cannot_be_learned():
    with pm.Model(), pytest.raises(ValueError, match="changes with α"):
        RLProcess("learn").prior("f", T)
    with pytest.raises(ValueError, match="changes with α"):
        ProcessCoefficients.dist(MaternProcess("learn"))
