"""Each row's pull on θ̂, against leaving the row out and against R's sandwich."""

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline
from support import reference

from bvmzoo.models import AdditiveModel, GroupEffect, Linear, contract, cox, dataset, partially_linear


@pytest.mark.parametrize("oracle", [True, False])
# In white noise, θ reads only a few coefficients, so no law of large numbers applies.
@pytest.mark.parametrize("name", sorted(set(contract.names()) - {"white_noise"}))
def test_squared_pulls_add_up_to_the_variance_when_the_model_is_right(name, oracle):
    module = contract.by_name(name)
    truth = module.truth()
    found = module.influence(module.simulate(truth, 20_000, seed=1), truth if oracle else None)
    squares = found.pulls[:, 0] ** 2
    assert abs(squares.sum() - np.ravel(found.covariance)[0]) < 4 * np.sqrt(len(squares) * squares.var())


def test_cox_pulls_give_the_robust_errors_of_r():
    known = reference("values")["robust_cox"]
    data = cox.data(dataset("gbsg"), "rfstime", "status", list(known["se"]))
    np.testing.assert_allclose(
        np.linalg.norm(cox.influence(data).pulls, axis=0), [*known["se"].values()], atol=1e-6
    )


def test_a_cox_pull_is_the_slope_of_the_estimate_in_the_rows_weight():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"a": rng.normal(size=80), "b": rng.normal(5, 3, 80), "d": rng.random(80) < 0.7})
    df = df.assign(start=rng.integers(3, size=80), site=rng.integers(2, size=80), o=rng.normal(0, 0.3, 80))
    df = df.assign(t=df["start"] + np.ceil(rng.exponential(3, 80)), w=1.5)

    def influence(weights):
        options = {"entry": "start", "strata": "site", "offset": "o", "weights": "w"}
        return cox.influence(cox.data(df.assign(w=weights), "t", "d", ["a", "b"], **options))

    pulls = influence(1.5).pulls
    for row in range(0, 80, 7):
        above, below = (influence(1.5 * (1 + step * (df.index == row))).centre for step in (1e-3, -1e-3))
        np.testing.assert_allclose(pulls[row], (above - below) / 2e-3, atol=1e-4 * np.abs(pulls).max())


def test_regression_pulls_are_those_of_least_squares():
    data = partially_linear.simulate(partially_linear.truth(theta=[0.5, -1]), 300, seed=1)
    x, y, z = (data[name].values for name in ("x", "y", "covariates"))
    knots = np.pad(np.quantile(x, np.linspace(0, 1, round(2 * 300**0.4) - 2)), 3, "edge")
    design = np.c_[z, BSpline.design_matrix(x, knots, 3).toarray()]
    inverse = np.linalg.pinv(design)
    expected = inverse[:2].T * (y - design @ inverse @ y)[:, None]
    np.testing.assert_allclose(partially_linear.influence(data).pulls, expected, atol=1e-7)


def test_a_groups_pull_is_that_of_generalised_least_squares():
    rng, model = (
        np.random.default_rng(0),
        AdditiveModel("y", [Linear(["within", "between"]), GroupEffect("g")]),
    )
    g = rng.integers(300, size=1500)
    z = np.c_[rng.normal(size=1500), rng.normal(size=300)[g]]
    y = z @ [1, -1] + rng.normal(0, 0.8, 300)[g] + rng.normal(size=1500)
    data = model.data({"y": y, "within": z[:, 0], "between": z[:, 1], "g": g})
    found, variances = model.influence(data), model.plan(data).approximation

    # The two sds are estimated. Those of the posterior differ from the estimate's own by under 1%.
    noise, spread = np.exp([variances.noise[0].loc, variances.scales[-1].loc])
    precision = np.linalg.inv(noise**2 * np.eye(1500) + spread**2 * (g[:, None] == g))
    design = np.c_[z, np.ones(1500)]
    covariance = np.linalg.inv(design.T @ precision @ design)
    estimate = covariance @ design.T @ precision @ y
    pulls = (design * (precision @ (y - design @ estimate))[:, None] @ covariance)[:, :2]
    sd = np.sqrt(np.diag(covariance))[:2]
    np.testing.assert_allclose((found.centre - estimate[:2]) / sd, 0, atol=0.02)
    np.testing.assert_allclose(np.sqrt(np.diag(found.covariance)), sd, rtol=0.01)
    by_group = np.eye(300)[g].T
    np.testing.assert_allclose(by_group @ found.pulls / sd, by_group @ pulls / sd, atol=0.005)
