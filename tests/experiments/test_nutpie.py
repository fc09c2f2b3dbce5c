"""Each assumption about nutpie's private interface, the public one that replaces it, and errors in a model."""

import ctypes
import dataclasses
import inspect
import warnings
from types import SimpleNamespace

import numba
import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from nutpie import compile_pymc
from pytensor.graph import Apply, Op
from pytensor.raise_op import CheckAndRaise
from support import assert_matches, assert_probability, fit, run_python
from toy_models import Sampled

from bvmzoo.experiments import SamplingWarning, coverage
from bvmzoo.experiments.sampling import SlowSamplingWarning, nutpie_private, sample_plan
from bvmzoo.experiments.sampling.interface import has_fast_interface
from bvmzoo.experiments.sampling.nutpie_private import DIVERGENCE, SUCCESS, failed_assumption
from bvmzoo.experiments.sampling.settings import Settings
from bvmzoo.models import partially_linear

SETTINGS = Settings(draws=2000, tune=100, chains=2, seed=1, target_accept=0.8, cores=1)


def run_normal(code=lambda x: SUCCESS, settings=SETTINGS, raise_any_error=lambda: None):
    """Sample N(0, I₂) through the private record, storing x₁, x₂ and x₁ + x₂. Also return each call's arguments."""
    table, calls = np.zeros(1, dtype=np.int64), []
    size, doubles = ctypes.c_uint64, ctypes.POINTER(ctypes.c_double)

    @ctypes.CFUNCTYPE(ctypes.c_int64, size, doubles, doubles, doubles, ctypes.c_void_p)
    def density(dim, x, out, logp, address):
        calls.append(("density", dim, address - table.ctypes.data, x[:2]))
        logp[0], out[0], out[1] = -(x[0] ** 2 + x[1] ** 2) / 2, -x[0], -x[1]
        return code(x[0])

    @ctypes.CFUNCTYPE(ctypes.c_int64, size, size, doubles, doubles, ctypes.c_void_p)
    def stored(dim, expanded, x, out, address):
        calls.append(("stored", (dim, expanded), address - table.ctypes.data, x[:2]))
        out[0], out[1], out[2] = x[0], x[1], x[0] + x[1]
        return SUCCESS

    target = nutpie_private.NativeTarget(
        density=SimpleNamespace(address=ctypes.cast(density, ctypes.c_void_p).value),
        stored=SimpleNamespace(address=ctypes.cast(stored, ctypes.c_void_p).value),
        table=table,
        owners=(density, stored),
        start=lambda seed: np.array([-0.5, 0.25]),
        n_free=2,
        n_stored=3,
        raise_any_error=raise_any_error,
    )
    return nutpie_private.run(target, settings), calls


class TestAssumptions:
    def test_the_installed_nutpie_passes_the_check(self):
        assert failed_assumption() is None

    def test_the_record_has_these_fields(self):
        fields = dataclasses.fields(compile_pymc.CompiledPyMCModel)
        assert {field.name for field in fields if field.default is dataclasses.MISSING} == {
            *("compiled_logp_func", "compiled_expand_func", "initial_point_func", "shared_data", "user_data"),
            *("n_expanded", "shape_info", "_n_dim"),
            *("dims", "shared_var_keys", "logp_func", "expand_func", "_shapes", "_coords"),
        }

    def test_the_callbacks_get_the_sizes_the_table_and_the_start(self):
        _, calls = run_normal()
        assert {call[:3] for call in calls} == {("density", 2, 0), ("stored", (2, 3), 0)}
        assert calls[0][3] == [-0.5, 0.25]

    def test_the_raw_trace_has_each_chain_in_order_with_its_tuning_first(self):
        (values, statistics), calls = run_normal()
        positions = np.reshape([x for name, *_, x in calls if name == "stored"], (2, 2100, 2))[:, 100:]
        if not np.array_equal(positions[0], values[0, :, :2]):  # The chains may run in either order.
            positions = positions[::-1]
        np.testing.assert_array_equal(values, np.dstack([positions, positions.sum(axis=2)]))
        np.testing.assert_allclose(statistics.logp, -np.sum(positions**2, axis=2) / 2)
        assert_probability(values[..., 0] < 1, 0.8413447)

    def test_the_code_of_a_divergence_rejects_the_position(self):
        (values, statistics), _ = run_normal(code=lambda x: DIVERGENCE if x > 0 else SUCCESS)
        assert not (values[..., 0] > 0).any()
        assert statistics.diverging.any()
        assert_probability(values[..., 0] < -1, 2 * 0.1586553)

    def test_a_running_sampler_can_be_stopped(self):
        def stop():
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            run_normal(settings=dataclasses.replace(SETTINGS, draws=10**6), raise_any_error=stop)


def remove_the_record(patch):
    patch.delattr(compile_pymc, "CompiledPyMCModel")


def add_a_field(patch):
    fields = [("workspace", int, dataclasses.field(kw_only=True))]
    record = dataclasses.make_dataclass(
        "Record", fields, bases=(compile_pymc.CompiledPyMCModel,), frozen=True
    )
    patch.setattr(compile_pymc, "CompiledPyMCModel", record)


def change_a_type(patch):
    function, signature = compile_pymc._make_c_logp_func(1, None, np.zeros(1), [], {})
    patch.setattr(compile_pymc, "_make_c_logp_func", lambda *_: (function, numba.int32(*signature.args)))


def swap_two_parameters(patch):
    _, signature = compile_pymc._make_c_expand_func(1, 1, None, np.zeros(1), [], {})

    def swapped(dim, expanded, out_, x_, user_data_):
        return SUCCESS

    patch.setattr(compile_pymc, "_make_c_expand_func", lambda *_: (swapped, signature))


def change_the_raw_trace(patch, change):
    sampler = inspect.getmodule(nutpie.sample)._BackgroundSampler
    extract = sampler._extract

    def changed(self, results):
        if not self._return_raw_trace:
            return extract(self, results)
        return SimpleNamespace(get_arrow_trace=lambda: change(*results.get_arrow_trace()))

    patch.setattr(sampler, "_extract", changed)


def drop_the_tuning(patch):
    change_the_raw_trace(patch, lambda *groups: [[batch.slice(10) for batch in group] for group in groups])


def reverse_the_chains_statistics(patch):
    change_the_raw_trace(patch, lambda draws, statistics: (draws, statistics[::-1]))


def take_the_divergence_code_for_success(patch):
    patch.setattr(nutpie_private, "DIVERGENCE", SUCCESS)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (remove_the_record, "cannot import name 'CompiledPyMCModel'"),
        (add_a_field, "workspace"),
        (change_a_type, "-> int32"),
        (swap_two_parameters, "out_, x_"),
        (drop_the_tuning, "another shape"),
        (reverse_the_chains_statistics, "does not hold"),
        (take_the_divergence_code_for_success, "return code"),
    ],
)
def test_the_check_finds_a_change(monkeypatch, change, reason):
    change(monkeypatch)
    assert reason in failed_assumption()


def test_nothing_is_called_through_a_changed_signature(monkeypatch):
    change_a_type(monkeypatch)
    calls = []
    monkeypatch.setattr(nutpie, "sample", lambda *arguments, **keywords: calls.append(arguments))
    assert "signature" in failed_assumption()
    assert calls == []


@pytest.fixture
def upgrade(monkeypatch):
    """A function that makes nutpie one without the private record, as if in a new process."""

    def change():
        remove_the_record(monkeypatch)
        has_fast_interface.cache_clear()

    yield change
    has_fast_interface.cache_clear()


def regression(n, theta):
    return partially_linear.simulate(partially_linear.truth(theta=theta), n, seed=1)


def test_the_public_interface_gives_the_same_fit_and_one_warning(upgrade):
    data = regression(300, [0.5])
    model = partially_linear.model(data)
    fast = fit(model, log_likelihood=True)
    upgrade()
    with pytest.warns(SlowSamplingWarning, match="slower.*CompiledPyMCModel") as caught:
        slow, other = fit(model, log_likelihood=True), fit(model, seed=2)
    assert [warning.filename for warning in caught] == [inspect.getfile(fit)]
    assert_matches(slow, partially_linear.exact_posterior(data))
    assert not other["posterior"]["theta"].equals(slow["posterior"]["theta"])
    for idata in (fast, slow):
        for group in (idata, idata["posterior"], idata["sample_stats"]):
            del group.attrs["sampling_time"]
    xr.testing.assert_identical(slow, fast)


def test_the_public_interface_follows_a_plan_of_another_size(upgrade):
    upgrade()
    datasets = [regression(300, [0.5]), regression(900, [-2, 1, 3])]
    with pytest.warns(SlowSamplingWarning):
        fits = [sample_plan(partially_linear.plan(data), chains=2, seed=1) for data in datasets]
    for idata, data in zip(fits, datasets, strict=True):
        exact = partially_linear.exact_posterior(data)
        assert idata["posterior"]["covariate"].values.tolist() == exact.mean["covariate"].values.tolist()
        assert_matches(idata, exact)


def test_a_study_on_the_public_interface_warns_once_and_gives_the_same_results(upgrade):
    options = {"reps": 3, "workers": 1, "progressbar": False}
    fast = coverage(Sampled(), 5, **options)
    upgrade()
    with pytest.warns(SlowSamplingWarning) as caught:
        slow = coverage(Sampled(), 5, **options)
    assert [warning.filename for warning in caught] == [__file__]
    assert slow["failed"] == 0
    assert slow.identical(fast)


def test_an_exact_study_does_not_import_nutpie():
    script = """
    import sys, toy_models
    from bvmzoo.experiments import coverage
    print(coverage(toy_models.location, 10, reps=2, workers=1)["failed"].item(), "nutpie" in sys.modules)
    """
    folder = inspect.getfile(Sampled).removesuffix("toy_models.py")
    assert run_python(script, cwd=folder).split() == ["0", "False"]


@pytest.fixture(params=["private", "public"])
def either_interface(request, upgrade):
    if request.param == "public":
        upgrade()
        with pytest.warns(SlowSamplingWarning):
            has_fast_interface()


def raising_model(error, *, above, stored=False):
    """θ ~ N(0, 1), in a model whose density, or else a Deterministic, raises the error where θ > `above`."""
    with pm.Model() as model:
        theta = pm.Normal("theta")
        checked = CheckAndRaise(error, "The dose is too high.")(
            theta, theta <= pm.Data("limit", float(above))
        )
        if stored:
            pm.Deterministic("dose", checked)
        else:
            pm.Potential("extra", pt.switch(checked > 100, -1.0, 0.0))
    return model


class Lookup(Op):
    """A user's operation in plain Python, which is 0 below 2 and has a mistake above."""

    __props__ = ()

    def make_node(self, x):
        return Apply(self, [x], [x.type()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.array({"low": 0.0}["low" if inputs[0] < 2 else "high"])

    def pullback(self, inputs, outputs, cotangents):
        return [pt.zeros_like(inputs[0])]


@pytest.mark.usefixtures("either_interface")
class TestErrors:
    @pytest.mark.parametrize(("above", "stored"), [(-50, False), (2, False), (2, True)])
    def test_an_error_is_raised_as_it_is(self, above, stored):
        with pytest.raises(ValueError, match="The dose is too high"):
            fit(raising_model(ValueError, above=above, stored=stored))

    def test_an_error_in_a_python_operation_keeps_its_traceback(self):
        with pm.Model() as model:
            pm.Potential("extra", Lookup()(pm.Normal("theta")))
        with warnings.catch_warnings(), pytest.raises(KeyError, match="high") as caught:
            warnings.filterwarnings("ignore", "Numba will use object mode")
            fit(model)
        assert caught.traceback[-1].name == "perform"

    def test_a_numerical_error_is_a_divergence_that_the_warning_names(self):
        with pytest.warns(SamplingWarning, match="diverged; the density raised LinAlgError.*dose"):
            idata = fit(raising_model(np.linalg.LinAlgError, above=1.5))
        assert_probability(idata["posterior"]["theta"].values < 0, 0.5 / 0.9331928)

    def test_a_numerical_error_that_leaves_no_start_is_raised(self):
        with pytest.raises(np.linalg.LinAlgError, match="The dose is too high"):
            fit(raising_model(np.linalg.LinAlgError, above=-50))

    def test_a_stored_variable_must_keep_its_shape(self):
        with pm.Model() as model:
            pm.Deterministic("ragged", pt.ones(1 + (pm.Normal("theta") > 1).astype("int64")))
        with pytest.raises(ValueError, match="shape changes from draw to draw"):
            fit(model)
