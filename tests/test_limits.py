"""Large requests are refused at once or run in bounded memory. Each runs in a process that is capped at 4 GB."""

import numpy as np
import pytest
from support import STORED, run_python

pytestmark = pytest.mark.long

REFUSAL = """
def refusal(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except ValueError as error:
        print(error)
"""


def capped(script, tmp_path):
    return run_python(REFUSAL + script, cwd=tmp_path, memory=4 * 10**9, MALLOC_ARENA_MAX="2").splitlines()


def test_a_formula_that_is_too_wide_is_refused_before_its_matrix_is_made(tmp_path):
    script = """
import numpy as np, pandas as pd
from bvmzoo.models import cox, partially_linear
rng = np.random.default_rng(0)
df = pd.DataFrame({"t": rng.random(10**6), "d": 1, "x": rng.random(10**6), "y": rng.random(10**6)})
df = df.assign(**{name: pd.Categorical(rng.integers(200, size=10**6)) for name in "abc"})
for formula in ("a*b", "a:b:c", "a:bs(x, df=9)", "bs(x, df=10**9)", "poly(x, 900)", "C(x)", "C(floor(900 * x))"):
    refusal(cox.data, df, "t", "d", formula=formula)
refusal(partially_linear.data, df, "y", formula="a*b", smooth="x")
"""
    messages = capped(script, tmp_path)
    assert len(messages) == 8
    assert all("limit is" in message or "identifier" in message for message in messages)
    assert "39,999 covariates" in messages[0]


def test_a_million_times_are_predicted_in_batches(tmp_path):
    script = f"""
import numpy as np, xarray as xr
from bvmzoo.experiments import load
from bvmzoo.models import cox
idata = load({str(STORED / "format-1/cox.nc")!r}).isel(draw=np.arange(300) % 20, missing_dims="ignore")
times = np.linspace(0, 1, 10**6)
for call, arguments in [(cox.predict, [{{"z1": 0.5}}]), (cox.contrast, [{{"z1": [0.5]}}, "z1", (0, 1)])]:
    many, few = (xr.Dataset(call(idata, *arguments, at).data_vars) for at in (times, times[::111_111]))
    xr.testing.assert_allclose(many.isel(time=slice(None, None, 111_111)), few)
    print(many.sizes["time"])
"""
    assert capped(script, tmp_path) == ["1000000"] * 2


def test_an_exact_posterior_of_a_thousand_covariates(tmp_path):
    script = """
from bvmzoo.models import partially_linear
from bvmzoo.priors import RLProcess
data = partially_linear.simulate(partially_linear.truth(theta=[0.1] * 1000), 5000, seed=1)
exact = partially_linear.exact_posterior(data, RLProcess(1, scale="learn", n_terms=16))
print(*((exact.mean - 0.1) / exact.sd).values)
"""
    scores = np.array(capped(script, tmp_path)[0].split(), dtype=float)
    assert scores.var() == pytest.approx(1, abs=4 * np.sqrt(2 / 1000))


def test_fifty_thousand_groups_are_never_a_dense_matrix(tmp_path):
    script = """
import numpy as np
from bvmzoo.models import AdditiveModel, GroupEffect, Linear
rng = np.random.default_rng(0)
g, z = np.arange(200_000) // 4, rng.normal(size=200_000)
regression = AdditiveModel("y", [Linear("z"), GroupEffect("g")])
data = regression.data({"y": z + rng.normal(0, 0.5, 50_000)[g] + rng.normal(size=200_000), "z": z, "g": g})
found = regression.plan(data).approximation
print(*found.theta, *found.theta_sd, *found.scales[-1])
"""
    theta, sd, log_spread, its_sd = map(float, capped(script, tmp_path)[0].split())
    # A covariate has 3/4 of its variance within groups, and 1/4 between them, where the noise is twice as large.
    assert sd == pytest.approx((200_000 * (3 / 4 + 1 / 8)) ** -0.5, rel=0.01)
    assert theta == pytest.approx(1, abs=4 * sd)
    assert log_spread == pytest.approx(np.log(0.5), abs=4 * its_sd)


def test_impossible_settings_of_the_sampler_are_refused(tmp_path):
    script = """
import faulthandler
from bvmzoo.experiments import coverage, sample
from bvmzoo.models import cox
faulthandler.dump_traceback_later(120, exit=True)
model = cox.model(cox.simulate(cox.truth(), 100, seed=1))
for settings in ({"tune": 10**8}, {"cores": 0}, {"cores": -1}, {"draws": 10**8}, {"chains": 10**6}):
    refusal(sample, model, progressbar=False, **settings)
refusal(coverage, cox, 100, reps=10**12)
"""
    named = [message.split()[0] for message in capped(script, tmp_path)]
    assert named == ["tune", "cores", "cores", "draws", "chains", "1,000,000,000,000"]
