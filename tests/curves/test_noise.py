"""Jitter and serial noise on curves, against normal densities with the covariance written out in full."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats
from support import INTERPRETED, assert_standard_normal, density, jittered, within

from bvmzoo.models import alignment, graphs, period, symmetry
from bvmzoo.models._periodic.noise import selection
from bvmzoo.models._periodic.noise.shape import AS_QUOTED, NoiseShape
from bvmzoo.priors import SeriesProcess

MODULES = [symmetry, alignment, period]
TRUE_SHAPE = NoiseShape(error_weight=1.0, jitter=0.1, serial_sd=0.3, serial_time=0.5)


def wave(phase):
    return np.cos(2 * np.pi * phase) + 0.4 * np.cos(4 * np.pi * phase)


def covariance(t, sd, shape):
    error_weight, jitter, serial_sd, serial_time = shape
    serial = serial_sd**2 * np.exp(-np.abs(t[:, None] - t) / serial_time)
    return serial + np.diag((error_weight * sd) ** 2 + jitter**2)


def sample(n, rng, shape=TRUE_SHAPE):
    """Unsorted times of which a fifth are tied, with quoted errors, and noise of a shape."""
    t = rng.uniform(0, 10, n)
    t[: n // 10] = t[-(n // 10) :]
    sd = np.exp(rng.uniform(np.log(0.01), np.log(0.4), n))
    return t, sd, np.linalg.cholesky(covariance(t, sd, shape)) @ rng.normal(size=n)


def serial_data(module, n=300):
    rng = np.random.default_rng(0)
    (t, sd, noise), (t_z, sd_z, noise_z) = sample(n, rng), sample(n + 20, rng)
    if module is period:
        return period.data(t, wave(t / 1.3) + noise, (1, 1.6), noise=sd)
    if module is symmetry:
        return symmetry.data(t, wave(t - 0.1) + noise, noise=sd)
    z = 5 + 3 * (wave(t_z - 0.1) + noise_z)
    return alignment.data(t, wave(t) + noise, z, t_z=t_z, noise=sd, noise_z=3 * sd_z)


def dense_law(module, model, values):
    """The mean and the covariance of y, from the model's equation."""
    held = {variable.name: variable.get_value() for variable in model.data_vars}
    t, theta = (
        held["y_t"],
        values["theta"] + np.interp(values["theta"], held["stretch_knots"], held["stretch_shifts"]),
    )
    phase = (t - held["origin"]) / theta if module is period else t - theta * (module is symmetry)
    process = SeriesProcess(2, "cosine" if module is symmetry else "fourier")
    f = process.design(phase % 1, len(values["coef"])) @ values["coef"]
    # In the pair, z is the longer curve, so y is the one that is rescaled.
    is_pair = module is alignment
    mean = (
        held["y_centre"] + (values["offset"] + f) / np.exp(values["log_amplitude"])
        if is_pair
        else values["level"] + f
    )
    shape = NoiseShape(*(held[f"y_{name}"] for name in NoiseShape._fields))
    assert shape.serial_sd > 0
    assert shape.jitter > 0
    return mean, np.ravel(values["noise"])[0] ** 2 * covariance(t, held["y_sd"], shape)


def values_at(model, point):
    free = model.replace_rvs_by_values(model.free_RVs)
    function = pytensor.function(model.value_vars, free, mode=INTERPRETED)
    return dict(zip(map(str, model.free_RVs), function(**point), strict=True))


@pytest.mark.parametrize("module", MODULES)
def test_each_row_has_its_density_given_the_earlier_ones_and_the_kernel_their_sum(module):
    data = serial_data(module)
    model = module.model(data)
    point = jittered(model)
    values = values_at(model, point)
    mean, matrix = dense_law(module, model, values)
    order = np.argsort(data["y_t"].values, kind="stable")
    root = np.linalg.cholesky(matrix[np.ix_(order, order)])
    expected = stats.norm.logpdf(np.linalg.solve(root, (data["y"].values - mean)[order])) - np.log(
        np.diag(root)
    )
    given = {rv: pytensor.tensor.as_tensor(values[rv.name]) for rv in model.free_RVs}
    rows = graphs.row_log_likelihoods(model, given)[0].eval(mode=INTERPRETED)
    np.testing.assert_allclose(rows[order], expected, rtol=1e-7, atol=1e-7)
    assert rows.sum() == pytest.approx(stats.multivariate_normal.logpdf(data["y"], mean, matrix))
    np.testing.assert_allclose(
        density(model)(point), density(model, fused=False)(point), rtol=1e-7, atol=1e-7
    )


def test_predictive_draws_have_the_serial_covariance():
    model = symmetry.model(serial_data(symmetry))
    values = values_at(model, jittered(model))
    mean, matrix = dense_law(symmetry, model, values)
    draws = pm.draw(pm.do(model, values)["y"], draws=100, random_seed=1, mode=INTERPRETED)
    assert_standard_normal(np.linalg.solve(np.linalg.cholesky(matrix), (draws - mean).T).ravel())


def test_the_density_follows_changed_times():
    model = period.model(serial_data(period))
    point, before = jittered(model), density(model)
    old = before(point)
    pm.set_data({"y_t": model["y_t"].get_value()[::-1].copy()}, model=model)
    rows = density(model, fused=False)(point)
    assert abs(rows[0] - old[0]) > 1
    np.testing.assert_allclose(before(point), rows, rtol=1e-7, atol=1e-6)


def preferred(t, sd, noise):
    return selection.preferred(t, sd, noise, fitted=np.zeros((0, len(t))), present=AS_QUOTED)


def test_the_chosen_shape_is_the_peak_of_the_dense_likelihood():
    def log_likelihood(shape):
        matrix = covariance(t, sd, shape)
        return stats.multivariate_normal.logpdf(
            noise, cov=matrix * (noise @ np.linalg.solve(matrix, noise)) / 400
        )

    t, sd, noise = sample(400, np.random.default_rng(1))
    found = preferred(t, sd, noise)
    best = log_likelihood(found)
    # Twice the lead over the truth is χ² with 3 degrees of freedom.
    assert 0 < 2 * (best - log_likelihood(TRUE_SHAPE)) < stats.chi2.ppf(0.9999, 3)
    for name, value in found._asdict().items():
        assert all(log_likelihood(found._replace(**{name: value * factor})) < best for factor in (0.8, 1.25))


def test_noise_that_is_as_quoted_but_for_a_factor_keeps_its_shape():
    rng = np.random.default_rng(2)
    samples = (sample(200, rng, AS_QUOTED) for _ in range(100))
    changes = sum(preferred(t, sd, 3 * noise) != AS_QUOTED for t, sd, noise in samples)
    # Jitter must gain log n and 2 more, where twice the gain is 0 or χ² with even odds. Serial noise must gain more.
    assert changes <= stats.binom.ppf(0.9999, 100, stats.chi2.sf(np.log(200) + 2, 1))


def test_slow_and_faint_serial_noise_is_found_in_a_long_curve():
    t, rng = np.arange(20_000.0), np.random.default_rng(3)
    slow = symmetry.truth(serial_noise=np.exp(-1 / 200)).violations.noise(t, rng)
    found = preferred(t, np.ones(len(t)), rng.normal(size=len(t)) + 0.2 * slow)
    # The curve spans 100 correlation times, so the log of either has an error of about √(2/100), or more.
    assert within(np.log([found.serial_time, found.serial_sd**2]), np.log([200, 0.04]), errors=4, error=0.2)


def test_a_period_is_found_under_a_drift_that_misleads_independent_noise():
    rng = np.random.default_rng(0)
    t = np.sort(rng.choice(400, 200, replace=False) + rng.normal(0, 0.05, 200))
    drift = np.linalg.cholesky(covariance(t, np.full(200, 0.1), NoiseShape(serial_sd=2.0, serial_time=300.0)))
    data = period.data(t, 0.2 * wave(t / 0.731) + drift @ rng.normal(size=200), (0.6, 1.4))
    assert period.exact_posterior(data, SeriesProcess(2, n_terms=17, scale="learn"), robust=False).quantile(
        0.5
    ) == pytest.approx(1, abs=0.01)
    gaussian = period.efficient_gaussian(data)
    for centre in (period.exact_posterior(data).quantile(0.5), gaussian.mean):
        assert within(centre, 0.731, errors=4, error=gaussian.robust_sd)
    assert gaussian.robust_sd < 1e-3


@pytest.mark.parametrize("module", MODULES)
def test_answers_do_not_depend_on_units_or_on_the_order_of_rows(module):
    data, unit = serial_data(module), 86_400.0
    order = np.random.default_rng(1).permutation(data.sizes["y_point"])
    t, y, sd = (data[name].values[order] for name in ("y_t", "y", "y_sd"))
    given, options = (unit * t, 1e-6 * (y + 100)), {"noise": 1e-6 * sd}
    if module is period:
        moved = period.data(*given, (unit, 1.6 * unit), **options)
    elif module is symmetry:
        moved = symmetry.data(*given, period=unit, **options)
    else:
        second = {"t_z": unit * data["z_t"], "noise_z": 1e4 * data["z_sd"]}
        moved = alignment.data(*given, 1e4 * data["z"], period=unit, **options, **second)
    for law in (module.exact_posterior, lambda x: module.efficient_gaussian(x).robust):
        expected, found = law(data), law(moved)
        assert abs(found.mean / unit - expected.mean) < 0.01 * expected.sd
        assert float(found.sd) / unit == pytest.approx(float(expected.sd), rel=0.01)


def test_data_with_no_noise_are_refused_with_the_remedy():
    t = np.linspace(0, 3, 100)
    data = symmetry.data(t, wave(t - 0.1), noise=0.1)
    with pytest.raises(ValueError, match="Pass robust=False"):
        symmetry.model(data)
    assert symmetry.exact_posterior(data, robust=False).mean == pytest.approx(0.1, abs=1e-4)
