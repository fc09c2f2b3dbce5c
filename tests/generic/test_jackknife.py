"""The jackknife from draws, and `var_name`, on posteriors that are known exactly."""

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pytest
from robust_cases import reference_data
from scipy import stats
from support import fit, within

from bvmzoo.experiments import compare, jackknife_gaussian, plot_bvm, plot_quantiles
from bvmzoo.models import Gaussian, partially_linear

DRAWS = 8000
# The relative Monte Carlo error of a jackknife's sd.
ERROR = np.sqrt(2 / DRAWS)


def normal_means(y, prior_precision=0.0, names=("a", "b")):
    """Exact draws of the means of y's two columns, whose noise is taken to be 1."""
    precision = len(y) + prior_precision
    mu = y.sum(axis=0) / precision + np.random.default_rng(1).normal(size=(4, DRAWS // 4, 2)) / np.sqrt(
        precision
    )
    groups = {
        "posterior": {"mu": mu, "gap": mu[..., 0] - mu[..., 1]},
        "log_likelihood": {"y": stats.norm.logpdf(y, mu[:, :, None]).sum(axis=-1)},
        "constant_data": {"person": np.arange(len(y)) // 4},
    }
    return az.from_dict(groups, dims={"mu": ["arm"]}, coords={"arm": list(names)})


Y = np.random.default_rng(0).normal(size=(400, 2))


@pytest.mark.parametrize("prior_precision", [0, 400])
def test_it_is_the_sampling_variance_of_the_posterior_mean(prior_precision):
    y = Y * [1, 3]
    gaussian = jackknife_gaussian(normal_means(y, prior_precision), "mu")
    expected = stats.sem(y) * 400 / (400 + prior_precision)
    assert within(np.log(gaussian.sd / expected), 0, errors=4, error=ERROR)
    assert list(gaussian.mean["covariate"].values) == ["a", "b"]


def test_only_the_wrong_component_is_misspecified():
    idata = normal_means(Y * [1, 3])
    result = compare(idata, jackknife_gaussian(idata, "mu"), "mu")
    assert result["verdict"].values.tolist() == ["close", "misspecified"]
    assert "robust=True" not in result.attrs["note"]


@pytest.mark.parametrize("cluster", ["person", np.arange(400) // 4])
def test_copies_in_one_cluster_count_once(cluster):
    idata = normal_means(np.repeat(Y[:100], 4, axis=0))
    gaussian = jackknife_gaussian(idata, "gap", cluster)
    assert within(np.log(gaussian.sd / stats.sem(Y[:100] @ [1, -1])), 0, errors=4, error=ERROR)
    assert compare(idata, gaussian, var_name="gap")["verdict"] == "misspecified"


def test_a_calibrated_fit_is_not_widened_twice():
    data = reference_data("clustered_regression")
    found = partially_linear.influence(data)
    sandwich = np.linalg.norm(np.bincount(data["cluster_index"], found.pulls[:, 0]))
    gaussian = jackknife_gaussian(fit(partially_linear.model(data), draws=DRAWS // 4, log_likelihood=True))
    # Squares of NUTS's draws have about a third of their number as their effective size.
    assert within(np.log(gaussian.sd / sandwich), 0, errors=4, error=np.sqrt(3) * ERROR)


def test_several_variables_that_depend_on_each_other_are_compared_and_drawn():
    idata, names = normal_means(Y, names=("$a$", "b")), ["gap", "mu"]
    both = np.array([[1, -1], [1, 0], [0, 1]])
    labels = ["gap", "mu[$a$]", "mu[b]"]
    gaussian = Gaussian.of(both @ Y.mean(axis=0), both @ both.T / 400, labels=labels)
    result = compare(idata, gaussian, names)
    assert {*result["verdict"].values, result["joint_verdict"].item()} == {"close"}
    for plot in (plot_bvm, plot_quantiles):
        figure = plot(idata, gaussian, var_name=names).get_viz("figure")
        assert [ax.get_title() for ax in figure.axes if ax.lines] == labels
        plt.close(figure)


def test_what_a_fit_lacks_is_named():
    idata = normal_means(Y)
    with pytest.raises(ValueError, match=r"'mu', 'gap'\. Choose with var_name="):
        jackknife_gaussian(idata)
    with pytest.raises(ValueError, match="needs 100 draws"):
        jackknife_gaussian(idata.isel(draw=slice(10)), "mu")
    with pytest.raises(ValueError, match="only one term"):
        jackknife_gaussian(normal_means(Y[:1]), "mu")
    del idata["log_likelihood"]
    with pytest.raises(ValueError, match="no log_likelihood group"):
        jackknife_gaussian(idata, "mu")
