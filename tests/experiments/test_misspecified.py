"""The verdict `misspecified`, its plots, and studies under a wrong model."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import integrate, stats
from support import assert_covers, assert_standard_normal, within

from bvmzoo.experiments import compare, coverage, load_study, plot_bvm, plot_quantiles
from bvmzoo.experiments.cli import main
from bvmzoo.experiments.comparison.misspecification import tolerated_ratio
from bvmzoo.models import ExactPosterior, Gaussian, cox, density, partially_linear, symmetric_density

HERE = {"workers": 1, "progressbar": False}


def normal_posterior(mean=0.0, sd=1.0, calibrated=False):
    grid = mean + sd * np.linspace(-8, 8, 1601)
    return ExactPosterior.of(grid, stats.norm.logpdf(grid, mean, sd), calibrated=calibrated)


@pytest.mark.parametrize("tolerance", [0.02, 0.1, 0.6])
def test_the_tolerated_ratio_is_at_the_tolerance_in_total_variation(tolerance):
    x = np.linspace(-40, 40, 400_001)
    gap = np.abs(stats.norm.pdf(x) - stats.norm.pdf(x, scale=tolerated_ratio(tolerance)))
    assert integrate.trapezoid(gap, x) / 2 == pytest.approx(tolerance, rel=1e-5)


@pytest.mark.parametrize(
    ("posterior", "robust_sd", "freedom", "verdict"),
    [
        ({}, 1.2, np.inf, "close"),
        ({}, 1.3, np.inf, "misspecified"),
        ({}, 1.3, 15, "close"),
        ({}, 1.6, 15, "misspecified"),
        ({}, 0.5, np.inf, "close"),
        ({"mean": 1}, 2, np.inf, "misspecified"),
        ({"sd": 0.5}, 1, np.inf, "far"),
        ({"sd": 2, "calibrated": True}, 2, np.inf, "close"),
        ({"sd": 1, "calibrated": True}, 2, np.inf, "far"),
    ],
)
def test_the_verdict_weighs_the_robust_sd_against_the_tolerance_and_its_noise(
    posterior, robust_sd, freedom, verdict
):
    gaussian = Gaussian.of(0, 1, robust_covariance=robust_sd**2, robust_freedom=freedom)
    result = compare(normal_posterior(**posterior), gaussian)
    assert result["verdict"] == verdict
    assert result["robust_ratio"] == pytest.approx(robust_sd / posterior.get("sd", 1), rel=1e-4)
    assert ("robust=True" in repr(result)) == (verdict == "misspecified")


def test_one_misspecified_component_decides_the_joint_verdict_and_shows_in_the_plots():
    draws = np.random.default_rng(0).normal(size=(4, 2000, 2))
    idata = az.from_dict({"posterior": {"theta": draws}})
    gaussian = Gaussian.of([0, 0], np.eye(2), robust_covariance=np.diag([1, 9]))
    result = compare(idata, gaussian)
    assert [*result["verdict"].values, result["joint_verdict"]] == ["close", "misspecified", "misspecified"]
    for plot in (plot_bvm, plot_quantiles):
        figure = plot(idata, gaussian).get_viz("figure")
        assert [ax.get_title() for ax in figure.axes] == ["0", "1 (misspecified, robust ratio 3)"]
        assert "robust Gaussian" in [text.get_text() for text in figure.legends[0].get_texts()]
        (dashed,) = (line for line in figure.axes[1].lines if line.get_linestyle() == "--")
        x, y = dashed.get_data()
        np.testing.assert_allclose(y, stats.norm.pdf(x, 0, 3) if plot is plot_bvm else 3 * x)
        plt.close(figure)


@pytest.mark.long
def test_a_study_shows_the_plain_model_failing_and_the_default_covering(tmp_path):
    truth = partially_linear.truth(cluster_size=10)
    default, plain = (
        coverage(partially_linear, 600, truth=truth, reps=320, robust=robust, **HERE)
        for robust in (None, False)
    )
    assert within(default["coverage"], 0.95, errors=4, error=np.sqrt(0.95 * 0.05 / 320))
    # Both the covariate and the noise share half their variance, so the design effect is 1 + 9/4.
    expected = 2 * stats.norm.cdf(1.96 / np.sqrt(1 + 9 / 4)) - 1
    assert within(plain["coverage"], expected, errors=4, error=plain["coverage_se"])


def test_the_command_breaks_assumptions_and_keeps_robust_and_plain_studies_apart(tmp_path, capsys):
    command = "study coverage --model white_noise --n 1000 --reps 40 --workers 1 --quiet"
    arguments = [*command.split(), "--truth-option", "wrong_error_bars=3", "--out", str(tmp_path)]
    assert main([*arguments, "--no-robust"]) == 0
    result = load_study(tmp_path)
    assert result.attrs["robust"] == 0
    assert within(result["coverage"], 2 * stats.norm.cdf(1.96 / 3) - 1, errors=4, error=result["coverage_se"])
    with pytest.raises(SystemExit):
        main(arguments)
    assert "robust was False" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"cluster_size": 8}, {"theta": [1, 0], "split_at": 0.3}])
def test_cox_truths_that_break_the_model_keep_their_theta(options):
    truth = cox.truth(**options)
    gaussians = [cox.efficient_gaussian(cox.simulate(truth, 800, seed=seed), truth) for seed in range(300)]
    assert_standard_normal([(own.mean.values - truth.theta) / own.robust_sd.values for own in gaussians])


@pytest.mark.parametrize("module", [density, symmetric_density])
def test_a_serial_sample_keeps_its_law(module):
    x = module.simulate(module.truth(serial_noise=0.6), 20_000, seed=0)["x"].values
    plain = module.simulate(module.truth(), 20_000, seed=1)["x"].values
    assert_covers(x[::10] < np.quantile(plain, 0.3), 0.3)
    scores = stats.norm.ppf(stats.rankdata(x) / 20_001)
    assert within(np.corrcoef(scores[1:], scores[:-1])[0, 1], 0.6, errors=4, error=np.sqrt(0.64 / 20_000))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heavy_tails": 2}, "above 2"),
        ({"serial_noise": 1}, "between −1 and 1"),
        ({"cluster_size": 0}, "whole number"),
        ({"unequal_variances": np.nan}, "between −10 and 10"),
    ],
)
def test_impossible_violations_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        partially_linear.truth(**options)
