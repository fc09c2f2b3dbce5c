"""What `compare` reports, and its verdicts."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import stats
from toy_models import exact_normal, normal_chains, tree

from bvmzoo.experiments import compare
from bvmzoo.models import Gaussian

STANDARD = Gaussian.of(0, 1)


@pytest.fixture
def draws():
    return normal_chains(np.random.default_rng(0))


@pytest.fixture
def pairs():
    return normal_chains(np.random.default_rng(0), (4, 1000, 2))


@pytest.mark.parametrize("unit", [1, 1e-20, 1e12])
def test_the_numbers_match_numpy_and_arviz_in_any_units(draws, unit):
    theta = 3 + 4 * draws
    result = compare(tree(unit * theta), Gaussian.of(unit, (2 * unit) ** 2))
    expected = {
        "bias": (theta.mean() - 1) / 2,
        "sd_ratio": theta.std() / 2,
        "lower": unit * np.quantile(theta, 0.025),
        "upper": unit * np.quantile(theta, 0.975),
        "gaussian_lower": unit * stats.norm.ppf(0.025, 1, 2),
        "gaussian_upper": unit * stats.norm.ppf(0.975, 1, 2),
        "ess": az.ess(tree(theta))["theta"].item(),
        "r_hat": az.rhat(tree(theta))["theta"].item(),
        "tv": compare(tree(theta), Gaussian.of(1, 4)).tv.item(),
    }
    assert {name: result[name].item() for name in expected} == pytest.approx(expected, rel=1e-3, abs=0)


def test_the_verdict_follows_the_tolerance(draws):
    shifted = tree(draws + 0.5)
    tv = compare(shifted, STANDARD).tv.item()
    verdicts = [compare(shifted, STANDARD, tolerance=limit).verdict for limit in (tv / 2, tv + 0.005, 2 * tv)]
    assert verdicts == ["far", "unresolved", "close"]
    assert compare(exact_normal(0.01, 1), STANDARD, tolerance=0.005).verdict == "close"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda draws: tree(draws + np.array([[0], [0], [0], [5]])),
        lambda draws: tree(draws * np.array([[1], [1], [1], [0]])),
        lambda draws: tree(0 * draws),
        lambda draws: tree(draws.cumsum(axis=1)[:1]),
        lambda draws: tree(np.where(draws > 3, np.inf, draws)),
        lambda draws: tree(draws[:, :3]),
        lambda draws: tree(draws, diverging=draws > 1),
    ],
    ids=["apart", "one stuck", "all stuck", "one drifting chain", "not finite", "short", "divergent"],
)
def test_bad_chains_get_no_verdict_on_the_theorem(draws, spoil):
    result = compare(spoil(draws), STANDARD)
    assert result.verdict == "sampler failed"
    assert "No verdict on the theorem" in repr(result)


def test_one_good_chain_and_a_few_divergences_are_fine(draws):
    chain = draws.reshape(1, -1)
    assert compare(tree(chain, diverging=chain > 3), STANDARD).verdict == "close"


def test_components_are_matched_by_label_under_any_dim_name(pairs):
    gaussian = Gaussian.of([5, 0], np.eye(2), labels=["chain", "theta"])
    shifted = pairs + np.array([0, 5])
    for fit in (
        tree(shifted, ["theta", "chain"], dim="coefficient"),
        tree(shifted[..., ::-1], dim="theta_dim_0"),
        exact_normal([0, 5], [1, 1], labels=["theta", "chain"]),
    ):
        result = compare(fit, gaussian)
        assert list(result.covariate) == ["chain", "theta"]
        assert [*result.verdict.values, result.joint_verdict] == ["close"] * 3


def test_a_component_without_a_gaussian_leaves_the_others_alone():
    gaussian = Gaussian.of([0, np.nan, 0], np.diag([1, np.nan, 1]), labels=list("abc"))
    result = compare(tree(normal_chains(np.random.default_rng(0), (4, 1000, 3)), list("abc")), gaussian)
    assert [*result.verdict.values, result.joint_verdict] == ["close", "no Gaussian", "close", "close"]
    assert np.isfinite(result.lower).all()


def test_the_joint_check_sees_a_wrong_correlation(pairs):
    covariance = np.array([[1, 0.8], [0.8, 1]])
    gaussian = Gaussian.of([0, 0], np.eye(2), labels=["a", "b"])
    # The difference of the two has variance 0.2 in place of 1. The densities cross at ±crossing.
    crossing = np.sqrt(np.log(5) / 4)
    expected = 2 * (stats.norm.cdf(crossing * np.sqrt(5)) - stats.norm.cdf(crossing))
    # From draws, the estimate is the share of 4,000 that lie between the crossings, less a constant.
    share = 2 * stats.norm.cdf(crossing * np.sqrt(5)) - 1
    for fit, tv_tolerance, sd_tolerance in (
        (
            tree(pairs @ np.linalg.cholesky(covariance).T),
            4 * np.sqrt(share * (1 - share) / 4000),
            4 / np.sqrt(8000),
        ),
        (exact_normal([0, 0], [1, 1], labels=["a", "b"], covariance=covariance), 1e-4, 1e-4),
    ):
        result = compare(fit, gaussian)
        assert [*result.verdict.values, result.joint_verdict] == ["close", "close", "far"]
        assert result.joint_tv == pytest.approx(expected, abs=tv_tolerance)
        assert result.joint_sd_ratio_min == pytest.approx(np.sqrt(0.2), rel=sd_tolerance)


def test_mistakes_are_named(draws, pairs):
    with pytest.raises(ValueError, match=r"\['a', 'b'\] in the fit and \['a', 'c'\]"):
        compare(tree(pairs, ["a", "b"]), Gaussian.of([0, 0], np.eye(2), labels=["a", "c"]))
    with pytest.raises(ValueError, match="one number in the Gaussian"):
        compare(tree(pairs), STANDARD)
    with pytest.raises(ValueError, match=r"'theta'.*'mu'"):
        compare(
            xr.DataTree.from_dict({"posterior": xr.Dataset({"mu": (("chain", "draw"), draws)})}), STANDARD
        )
    with pytest.raises(TypeError, match="Expected a Gaussian"):
        compare(STANDARD, tree(draws))
    with pytest.raises(ValueError, match="tolerance"):
        compare(tree(draws), STANDARD, tolerance=0)


def test_the_result_is_a_dataset_that_prints_as_a_table(pairs, tmp_path):
    gaussian = Gaussian.of([1000, 1000], 1e-6 * np.eye(2), labels=["<b>", "Âge"])
    result = compare(tree(1000 + 1e-3 * pairs), gaussian)
    assert isinstance(result, xr.Dataset)
    row = next(line for line in repr(result).splitlines() if line.startswith("Âge"))
    assert "close" in row
    assert "[999.99804, 1000.002]" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()
    result.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "result.nc").tv, result.tv)
