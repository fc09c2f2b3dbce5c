"""What a formula means: the order of its terms, labels that are numbers, and the habits of R."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from support import assert_moments, fit

from bvmzoo.experiments import load, save
from bvmzoo.models import cox, dataset, partially_linear

TRIAL = dataset("gbsg").assign(arm=lambda df: np.where(df["hormon"], "treated", "control"))
GRADED = TRIAL.astype({"grade": "category"})


def encoded(formula, frame=TRIAL, **options):
    return cox.data(frame, "rfstime", "status", formula=formula, **options)


def labels(data):
    return data["covariate"].values.tolist()


@pytest.mark.long
def test_terms_keep_the_order_typed_and_a_vector_prior_follows_it():
    formula = "hormon:meno + log(nodes) + hormon"
    data = encoded(formula)
    assert labels(data) == ["hormon:meno", "log(nodes)", "hormon"]
    assert labels(partially_linear.data(TRIAL, "size", formula=formula, smooth="age")) == labels(data)
    prior = pm.Normal.dist([1, 0, 0], [1e-3, 10, 10])
    theta = fit(cox.model(data, theta_prior=prior))["posterior"]["theta"].sel(covariate="hormon:meno")
    # So narrow a prior is all but the posterior.
    assert_moments(theta, 1, 1e-3)


def test_the_order_does_not_change_how_factors_are_coded():
    first, second = encoded("arm:C(grade) + arm + C(grade)"), encoded("arm * C(grade)")
    xr.testing.assert_equal(first.sel(covariate=labels(second)), second)
    assert labels(first)[0] == "arm[T.treated]:C(grade)[T.2]"


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(grade == 2)", TRIAL["grade"] == 2),
        ("I(grade == '2')", TRIAL["grade"] == 2),
        ("I(age * (grade != 3))", TRIAL["age"] * (TRIAL["grade"] != 3)),
        ("I(1 < grade <= 2)", TRIAL["grade"] == 2),
        ("log(grade)", np.log(TRIAL["grade"])),
        ("C(grade, Treatment(3))", TRIAL["grade"] == 1),
    ],
)
def test_labels_that_are_numbers_stay_numbers(term, expected):
    np.testing.assert_allclose(encoded(term, GRADED)["covariates"][:, 0], expected)


def test_numeric_labels_survive_a_save(tmp_path):
    save(fit(cox.model(encoded("grade + I(age * (grade == 2))", GRADED))), tmp_path / "fit.nc")
    plain = TRIAL.assign(two=TRIAL["grade"] == 2, three=TRIAL["grade"] == 3)
    plain = plain.assign(slope=plain["age"] * plain["two"])
    reference = fit(cox.model(cox.data(plain, "rfstime", "status", ["two", "three", "slope"])))
    idata = load(tmp_path / "fit.nc")
    xr.testing.assert_allclose(cox.predict(idata, TRIAL[:20], 900), cox.predict(reference, plain[:20], 900))
    groups = cox.check_survival(idata, TRIAL["grade"].to_numpy(), replications=5)["group"]
    assert groups.values.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match=r"not seen 4 .* knows 1, 2, 3"):
        cox.predict(idata, TRIAL[:1].assign(grade=4))


@pytest.mark.parametrize(
    "formula",
    [
        "bs(`age now`, df=4) + `age now`:hormon",
        "I(`age now` * scale(`age now`))",
        "bs(`age now`, df=3) + scale(age_now)",
    ],
)
def test_a_backticked_column_used_twice_keeps_its_state(formula):
    frame = TRIAL.assign(**{"age now": TRIAL["age"], "age_now": TRIAL["size"]})
    idata = fit(cox.model(encoded(formula, frame)))
    together = cox.predict(idata, frame, 900)
    xr.testing.assert_allclose(cox.predict(idata, frame[5:8], 900), together.isel(row=[5, 6, 7]))


@pytest.mark.parametrize("formula", ["arm:C(grade)", "C(grade):arm", "arm * C(grade)"])
@pytest.mark.long
def test_an_effect_in_each_stratum(formula):
    data = encoded(formula, strata="grade")
    apart = [cox.efficient_gaussian(encoded("arm", rows)).mean.item() for _, rows in TRIAL.groupby("grade")]
    found = cox.efficient_gaussian(data).mean.values
    np.testing.assert_allclose(found + found[0] * np.array([0, 1, 1]) * ("*" in formula), apart, rtol=1e-5)
    idata = fit(cox.model(data))
    xr.testing.assert_allclose(
        cox.predict(idata, TRIAL[3:4], 900), cox.predict(idata, TRIAL[:9], 900).isel(row=[3])
    )


@pytest.mark.parametrize(
    ("formula", "spelling"),
    [
        ("I(age^2)", r"I\(x\*\*2\)"),
        ("as.factor(grade)", r"Write C\(column\)"),
        (".", "covariates="),
        (". - pid", "covariates="),
        ("age + cluster(meno)", "Pass cluster="),
        ("age + strata(meno)", "Pass strata="),
        ("ns(age, df=3)", r"cr\(column"),
        ("log(age, 2)", "takes 1 unnamed argument"),
        ("poly(age, 2, raw=TRUE)", "Write True"),
        ("I(arm == 'Treated')", "never holds 'Treated': it holds 'control', 'treated'"),
        ("I((age > 50) + (size > 20))", "to count"),
        ("I(age > 50 and size > 20)", "with & or"),
        ("Surv(rfstime, status) ~ age", "right-hand side"),
    ],
)
def test_the_habits_of_r_get_the_spelling_that_works(formula, spelling):
    with pytest.raises(ValueError, match=spelling):
        encoded(formula)


@pytest.mark.parametrize("spline", ["cr", "cc"])
def test_cubic_regression_splines_fit_and_predict(spline):
    idata = fit(cox.model(encoded(f"{spline}(age, df=3)")))
    assert idata["posterior"].sizes["covariate"] == 3
    xr.testing.assert_allclose(
        cox.predict(idata, TRIAL[3:4], 900), cox.predict(idata, TRIAL[:9], 900).isel(row=[3])
    )


def test_dotted_names_and_names_of_functions_are_columns():
    frame = TRIAL.assign(**{"ph.ecog": TRIAL["nodes"], "log": TRIAL["age"], "C": TRIAL["size"]})
    data = encoded("log(ph.ecog) + log(log) + 2:C", frame)
    assert labels(data) == ["log(ph.ecog)", "log(log)", "C"]
    np.testing.assert_allclose(data["covariates"], np.c_[np.log(TRIAL[["nodes", "age"]]), 2 * TRIAL["size"]])


def test_two_covariates_cannot_share_a_label():
    frame = pd.concat([TRIAL, TRIAL["age"].rename("arm[T.treated]")], axis=1)
    with pytest.raises(ValueError, match="both be called"):
        cox.data(frame, "rfstime", "status", ["arm", "arm[T.treated]"])
