"""Each study against a model whose answers are known."""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from toy_models import Location, Sampled, Truth, fragile, location, normal_chains, shrinking, tree

from bvmzoo import experiments, priors
from bvmzoo.experiments import calibration, convergence, coverage, phase, rates
from bvmzoo.experiments.studies import ranks, repeated
from bvmzoo.models import symmetry, white_noise

HERE = {"workers": 1, "progressbar": False}


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def assert_agrees(result, name, expected):
    assert (abs(result[name] - expected) <= 4 * result[f"{name}_se"] + 1e-4).all(), result[name]


def sampler(spread=1.0, shift=0.0, rho=0.0):
    """In place of NUTS: autocorrelated draws from the exact posterior, or from a wrong one."""

    def nuts(setting, data, prior, seed, theta_prior=None):
        mean, sd = setting.model.moments(data, prior)
        return tree(mean + sd * (shift + spread * normal_chains(np.random.default_rng(seed), (2, 500), rho)))

    return nuts


def test_coverage_matches_the_closed_form_under_a_strong_prior():
    n, precision, theta = 40, 40.0, 0.4
    result = coverage(location, n, reps=1000, prior=precision, theta=theta, ci_prob=0.9, **HERE)
    error = stats.norm(-theta / 2, 0.5 / np.sqrt(n))
    half = stats.norm.ppf(0.95) / np.sqrt(n + precision)
    expected = {
        "coverage": error.cdf(half) - error.cdf(-half),
        "gaussian_coverage": 0.9,
        "length": 2 * half,
        "length_ratio": np.sqrt(0.5),
        "sd_ratio": np.sqrt(0.5),
        "error": error.mean(),
        "bias": error.mean() * np.sqrt(n),
        "efficiency": 1 / (n * error.moment(2)),
    }
    for name, value in expected.items():
        assert_agrees(result, name, value)
    assert result.error_se == pytest.approx(error.std() / np.sqrt(1000), rel=4 / np.sqrt(2000))
    assert result.coverage_se == pytest.approx(np.sqrt(result.coverage * (1 - result.coverage) / 1000))


def test_a_vector_theta_is_summarised_by_component():
    result = coverage(Location(("b", "a")), [20, 80], reps=100, theta=[0, 2], prior=20.0, **HERE)
    assert result.coverage.dims == ("n", "covariate")
    assert_agrees(result.sel(covariate="b"), "error", 0)
    assert_agrees(result.sel(covariate="a"), "error", np.array([-1, -0.4]))
    assert len(experiments.plot_coverage(result).axes[0].containers) == 2


def test_coverage_is_counted_on_the_circle():
    class Wrapping(Location):
        def simulate(self, truth, n, seed=None):
            return self.data((super().simulate(truth, n, seed).x.values + 0.5) % 1 - 0.5, n)

    result = coverage(Wrapping(period=1.0), 400, reps=200, theta=0.49, prior=1e-6, **HERE)
    assert_agrees(result, "coverage", 0.95)
    assert_agrees(result, "error", 0)


def test_convergence_falls_as_the_closed_form_says():
    n = np.array([1e4, 1e6])
    result = convergence(location, n, reps=20, theta=1.0, **HERE)
    # The posterior is the Gaussian moved by θ₀/√n of its standard deviations, to first order.
    assert_agrees(result, "tv", 2 * stats.norm.cdf(0.5 / np.sqrt(n)) - 1)
    np.testing.assert_allclose(experiments.plot_convergence(result).axes[0].lines[0].get_ydata(), result.tv)


def test_phase_marks_the_proved_region_for_the_papers_prior_only():
    grid = {"alpha": [1, 2, 3], "beta": [2, 3], "reps": 3, **HERE}
    tied = phase(location, 100, **grid)
    untied = phase(location, 100, prior=lambda alpha: location.paper_prior(alpha, tied=False), **grid)
    assert tied.proved.sel(n=100).values.tolist() == [[False, False], [True, True], [False, True]]
    assert not untied.proved.any()
    for result, precision in ((tied, tied.alpha), (untied, 100 * untied.alpha)):
        np.testing.assert_allclose(result.sd_ratio / np.sqrt(100 / (100 + precision)), 1, rtol=1e-4)
    dots = experiments.plot_phase(tied).axes[0].collections[-1]
    for (beta, alpha), tv in zip(dots.get_offsets(), dots.get_array(), strict=True):
        assert tv == tied.tv.sel(alpha=alpha, beta=beta).item()


def test_rates_recover_the_exponent_its_error_and_the_mass_inside():
    n = [1e2, 1e6, 1e10]
    result = rates(shrinking, n, alpha=[0.5, 2], reps=100, **HERE)
    assert_agrees(result, "exponent", xr.DataArray([0.25, 0.4], dims="alpha"))
    np.testing.assert_allclose(result.theory.sel(distance="l2"), [0.25, 0.4])
    np.testing.assert_allclose(result.exponent_se, 0.01 / np.sqrt(3 * np.log(n).var()), rtol=4 / np.sqrt(400))
    np.testing.assert_allclose(result.radius_95 / result.radius, np.exp(0.2 * 1.645), rtol=0.01)
    assert_agrees(result.sel(distance="l2"), "mass_inside", stats.norm.cdf(np.log(0.8) / np.hypot(0.1, 0.2)))
    assert len(experiments.plot_ring(result).axes) == 4
    assert rates(shrinking, 100, alpha=1, reps=2, **HERE).exponent.isnull().all()


@pytest.mark.parametrize(
    ("fault", "calibrated"),
    [({"rho": 0.5}, True), ({"spread": 0.6}, False), ({"spread": 2}, False), ({"shift": 0.5}, False)],
)
def test_calibration_passes_a_right_sampler_only(monkeypatch, fault, calibrated):
    monkeypatch.setattr(ranks, "nuts", sampler(**fault))
    result = calibration(location, 3, reps=250, **HERE)
    assert (result.p_value > 0.001) == calibrated
    assert (abs(result.ecdf_excess) > result.ecdf_band + 1e-12).any() == (result.p_value <= 0.05)
    assert "p = " in experiments.plot_calibration(result).axes[0].get_title()


def test_the_uniformity_test_holds_its_level():
    samples = np.random.default_rng(1).integers(50, size=(1000, 120)).astype(float)
    rejected = np.mean([ranks._summarise({"rank": sample})["p_value"] <= 0.05 for sample in samples])
    assert rejected == pytest.approx(0.05, abs=4 * np.sqrt(0.05 * 0.95 / 1000))


def test_nuts_sees_the_same_data_as_the_exact_posterior():
    exact = coverage(location, 5, reps=6, **HERE)
    for result in (
        coverage(location, 5, reps=6, method="nuts", **HERE),
        coverage(Sampled(), 5, reps=6, **HERE),
    ):
        assert (result.method, result.failed) == ("nuts", 0)
        assert abs(result.bias - exact.bias) < 4 / np.sqrt(6 * result.ess)


def test_failures_are_counted_with_their_cause(monkeypatch):
    result = coverage(fragile, 10, reps=200, **HERE)
    assert abs(result.failed - 100) < 4 * np.sqrt(50)
    assert (result.reps, result.cause) == (200, "ValueError: There are no events.")
    monkeypatch.setattr(repeated, "nuts", sampler(rho=0.999))
    result = coverage(Sampled(), 10, reps=3, **HERE)
    assert result.failed == 3
    assert result.cause.item().startswith("SamplerFailed")
    assert result.coverage.isnull()


@pytest.mark.parametrize(
    ("study", "model", "options", "message"),
    [
        (coverage, object(), {}, "needs data, truth, simulate"),
        (coverage, "cocks", {}, "no model 'cocks'"),
        (coverage, Sampled(), {"method": "exact"}, "needs exact_posterior"),
        (phase, Sampled(), {}, "needs paper_prior"),
        (rates, location, {}, "needs distances, rate_bounds"),
        (coverage, location, {"worker": 2}, "Did you mean workers"),
        (coverage, location, {"reps": 0}, "reps must be"),
        (coverage, location, {"n": 2.5}, "whole numbers"),
        (coverage, location, {"n": [5, 5]}, "repeats"),
        (coverage, location, {"alpha": -1}, "positive"),
        (coverage, location, {"alpha": 2, "prior": 3.0}, "not both"),
        (coverage, location, {"beta": 2, "truth": Truth(0.0)}, "without beta"),
        (coverage, location, {"ci_prob": 95}, "between 0 and 1"),
        (calibration, location, {"theta": 0.0}, "truths from the prior"),
    ],
)
def test_mistakes_are_refused_before_any_work(study, model, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        study(model, **{"n": 10, "out": tmp_path / "study", **options})
    assert not (tmp_path / "study").exists()


def test_a_truth_that_moves_with_n_attains_the_rate_with_no_log_factor():
    """Remark 2. The spike is half shrunk at every n, so the radius is a constant times n^(−β/(2α+1))."""
    n = [10**5, 10**10]
    study = experiments.rates(
        "white_noise", n, alpha=2, beta=1, truth=white_noise.worst_truth, reps=20, **HERE
    )
    radii = study["radius"].values.ravel()
    assert radii[1] == pytest.approx(0.5 * 1e10**-0.2, rel=0.03)
    for size, upper in zip(n, study["upper"].values.ravel(), strict=True):
        spike = white_noise.worst_truth(size, 2, 1).coefficients
        assert upper == pytest.approx(float(priors.upper_rate(white_noise.paper_prior(2), spike, size)))
    with pytest.raises(ValueError, match="missing a required argument: 'alpha'"):
        experiments.coverage("white_noise", n, beta=1, truth=white_noise.worst_truth, **HERE)


def test_a_truth_whose_n_is_already_set_stays_where_it_is():
    fixed = partial(white_noise.truth, kind="spike", alpha=2, n=32)
    study = experiments.rates("white_noise", [10**4, 10**8], alpha=2, beta=1, truth=fixed, reps=2, **HERE)
    expected = priors.upper_rate(white_noise.paper_prior(2), [0, 0.5], [10**4, 10**8])
    np.testing.assert_allclose(study["upper"].values.ravel(), expected)


def test_a_tempered_study_has_longer_intervals_and_records_its_power():
    study = experiments.coverage("white_noise", 10**6, alpha=1, power=0.25, reps=3, **HERE)
    assert study["length_ratio"].item() == pytest.approx(2, rel=1e-3)
    assert study.attrs["power"] == 0.25


def test_the_truncated_prior_has_its_own_region():
    """Figure 1: between α = 3/2 and 1 + √3/2, only the truncated prior is covered."""
    for truncated in (False, True):
        family = partial(symmetry.paper_prior, truncated=truncated)
        study = experiments.phase(symmetry, 200, alpha=[1.4, 1.7, 2], beta=[2], prior=family, reps=1, **HERE)
        assert study["proved"].values.ravel().tolist() == [False, truncated, True]
        assert study.attrs["paper_prior"]
