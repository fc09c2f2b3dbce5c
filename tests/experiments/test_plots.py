"""The figures show the right numbers, and draw the user's text as it is."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from arviz_plots import PlotCollection
from scipy import stats
from toy_models import Truth, exact_normal, normal_chains, tree

from bvmzoo.experiments import plot_bvm, plot_fit, plot_quantiles
from bvmzoo.models import Gaussian

AWKWARD = [r"$\cost^$", "_private"]


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def render(figure):
    figure.savefig(io.BytesIO(), dpi=40)


def texts(legend):
    return [text.get_text() for text in legend.get_texts()]


def test_fits_of_different_shapes_keep_their_densities_and_intervals():
    rng = np.random.default_rng(0)
    chains = [normal_chains(rng), 1 + 2 * normal_chains(rng, (2, 700))]
    fits = dict(zip(AWKWARD, map(tree, chains), strict=True))
    collection = plot_bvm(fits, Gaussian.of(0, 1), exact_normal(0.5, 1), Truth(0.25))
    assert isinstance(collection, PlotCollection)
    figure = collection.get_viz("figure")
    render(figure)
    assert texts(figure.legends[0]) == ["efficient Gaussian (plug-in)", *AWKWARD, "exact posterior", "θ₀"]
    first, second, exact, truth, *bars = figure.axes[0].lines
    np.testing.assert_allclose(exact.get_ydata(), stats.norm.pdf(exact.get_xdata(), 0.5), rtol=1e-6)
    for line, draws in zip((first, second), chains, strict=True):
        x, density = line.get_data()
        # ArviZ's estimate has Scott's bandwidth, and is reflected at both ends. It bins the draws first.
        kde = stats.gaussian_kde(draws.ravel(), bw_method=1.06 * draws.size**-0.2)
        expected = kde(x) + kde(2 * draws.min() - x) + kde(2 * draws.max() - x)
        np.testing.assert_allclose(density, expected, atol=0.01 * expected.max())
    assert truth.get_xdata()[0] == 0.25
    for bar, draws in zip(bars[1:3], chains, strict=True):
        np.testing.assert_allclose(bar.get_xdata(), np.quantile(draws, [0.025, 0.975]))


def test_more_than_forty_components():
    labels = [*AWKWARD, *(f"x{index}" for index in range(39))]
    fit = tree(normal_chains(np.random.default_rng(0), (2, 100, 41)), labels)
    figure = plot_bvm(fit, Gaussian.of(np.zeros(41), np.eye(41), labels=labels)).get_viz("figure")
    assert [ax.get_title() for ax in figure.axes[:41]] == labels


@pytest.mark.parametrize("plot", [plot_bvm, plot_quantiles])
def test_stuck_chains_and_a_missing_gaussian_are_drawn(plot):
    draws = normal_chains(np.random.default_rng(0), (2, 100, 2)) * [0, 1]
    gaussian = Gaussian.of([0, np.nan], np.diag([1, np.nan]), labels=AWKWARD)
    figure = plot([tree(draws, AWKWARD)], gaussian).get_viz("figure")
    render(figure)
    assert figure.axes[1].get_title() == "_private (no Gaussian)"


def test_a_circular_theta_is_drawn_in_one_piece():
    draws = (0.99 + 0.02 * normal_chains(np.random.default_rng(0))) % 1 - 0.5
    figure = plot_bvm(tree(draws), Gaussian.of(0.49, 0.02**2, period=1.0), truth=-0.49).get_viz("figure")
    # The panel spans four of the Gaussian's standard deviations each way, with margins of 4%.
    np.testing.assert_allclose(figure.axes[0].get_xlim(), 0.49 + 4 * 0.02 * 1.08 * np.array([-1, 1]))


def test_the_quantile_view_shows_bias_as_height_and_spread_as_slope():
    figure = plot_quantiles(exact_normal(3, 4), Gaussian.of(1, 4)).get_viz("figure")
    np.testing.assert_allclose(np.polyfit(*figure.axes[0].lines[1].get_data(), 1), [2, 1], atol=1e-3)


@pytest.fixture
def prediction():
    t = xr.DataArray([0.5, 0.0, 1.0], dims="t", attrs={"long_name": AWKWARD[0]})
    mean = xr.DataArray([[5.0, 0, 10], [6, 1, 11]], {"curve": AWKWARD, "t": t}, ("curve", "t"))
    ends = {"lower": mean - 1, "upper": mean + 1, "band_lower": mean - 2, "band_upper": mean + 2}
    return xr.Dataset({"mean": mean, **ends}, attrs={"long_name": "_f", "ci_prob": 0.9})


def test_plot_fit_draws_each_curve_in_order_of_the_points(prediction):
    figure = plot_fit(prediction, observed=([0.1], [2.0]), truth=lambda t: 10 * t)
    render(figure)
    (ax,) = figure.axes
    assert texts(ax.get_legend()) == ["data", *AWKWARD, "90% pointwise", "90% simultaneous", "truth"]
    assert [list(line.get_ydata()) for line in ax.lines] == [[2], [0, 5, 10], [1, 6, 11], [0, 5, 10]]
    assert (ax.get_xlabel(), ax.get_ylabel()) == (AWKWARD[0], "_f")


def test_mistakes_are_named(prediction):
    with pytest.raises(ValueError, match="predict"):
        plot_fit(prediction[["mean"]])
    with pytest.raises(ValueError, match="3 points"):
        plot_fit(prediction, truth=[1, 2])
    with pytest.raises(ValueError, match="2 components"):
        plot_bvm(exact_normal(0, 1), Gaussian.of(0, 1), truth=[0, 1])
    with pytest.raises(ValueError, match="no fit"):
        plot_bvm([], Gaussian.of(0, 1))
