"""All that bvmzoo assumes about nutpie beyond its public interface, and the check that it still holds.

nutpie samples fastest from two C functions in its private record `CompiledPyMCModel`. This module holds their
signatures and return codes, that record's fields, and the layout of the raw trace.
"""

import ctypes
import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple, Protocol

import numba
import numpy as np
import pyarrow

from bvmzoo.experiments.sampling import nutpie_public
from bvmzoo.experiments.sampling.settings import Settings, Statistics, Trace

# The callbacks' return codes. A negative one would end the run, but with a panic that can leave it hanging.
SUCCESS, DIVERGENCE = 0, 1


class Callback(NamedTuple):
    """A C function that nutpie calls. `callbacks.compile_callback` supplies the names in its source."""

    signature: numba.core.typing.Signature
    source: str


_DOUBLES = numba.types.CPointer(numba.float64)
_TABLE = numba.types.CPointer(numba.int64)

DENSITY = Callback(
    signature=numba.int64(numba.uint64, _DOUBLES, _DOUBLES, _DOUBLES, _TABLE),
    source=f"""
def entry(dim, x, out, logp, table):
    arguments = ARGUMENTS
    try:
        value, gradient = inner(*arguments)
    except Exception:
        repeat_in_python(table[0], x)
        return {DIVERGENCE}
    if len(gradient) != dim:  # An error in an Op that runs as Python escapes `except`, and leaves this empty.
        repeat_in_python(table[0], x)
        return {DIVERGENCE}
    logp[0] = total = value.item()
    for i in range(dim):
        out[i] = gradient[i]
        total += gradient[i]
    return {SUCCESS} if np.isfinite(total) else {DIVERGENCE}
""",
)
STORED = Callback(
    signature=numba.int64(numba.uint64, numba.uint64, _DOUBLES, _DOUBLES, _TABLE),
    source=f"""
def entry(dim, expanded, x, out, table):
    arguments = ARGUMENTS
    try:
        _, values = inner(*arguments)
    except Exception:
        repeat_in_python(table[1], x)
        return {SUCCESS}
    if len(values) != expanded:
        repeat_in_python(table[1], x)
        return {SUCCESS}
    for i in range(expanded):
        out[i] = values[i]
    return {SUCCESS}
""",
)


class CFunction(Protocol):
    """Machine code at an address."""

    address: int


class NativeTarget(NamedTuple):
    """A posterior as C functions. Each call gets `table`, and `owners` keeps alive what that points to."""

    density: CFunction
    stored: CFunction
    table: np.ndarray
    owners: object
    start: Callable[[int], np.ndarray]
    n_free: int
    n_stored: int
    raise_any_error: Callable[[], None] = lambda: None


def run(target: NativeTarget, settings: Settings) -> Trace:
    """Run the chains on the C functions. Call it only if there is no `failed_assumption()`."""
    from nutpie.compile_pymc import CompiledPyMCModel

    compiled = CompiledPyMCModel(
        compiled_logp_func=target.density,
        compiled_expand_func=target.stored,
        initial_point_func=target.start,
        shared_data={"owners": target.owners},
        user_data=target.table,
        n_expanded=target.n_stored,
        shape_info=(["flat"], [slice(0, target.n_stored)], [(target.n_stored,)]),
        _n_dim=target.n_free,
        **dict.fromkeys(["dims", "shared_var_keys", "logp_func", "expand_func", "_shapes", "_coords"]),
    )
    raw = nutpie_public.sample(compiled, settings, target.raise_any_error, return_raw_trace=True)
    # There is one batch for each chain, with a row for each transition. Tuning comes first.
    draws, statistics = raw.get_arrow_trace()
    kept = slice(settings.tune, None)
    values = np.array([pyarrow.array(batch.column("flat")).flatten().to_numpy() for batch in draws])
    columns = (
        np.array([batch.column(name).to_numpy()[kept] for batch in statistics]) for name in Statistics._fields
    )
    return Trace(
        values=values.reshape(len(draws), -1, target.n_stored)[:, kept], statistics=Statistics._make(columns)
    )


def failed_assumption() -> str | None:
    """Why `run` cannot be used with the installed nutpie, or None if it can."""
    try:
        # A call with the wrong signature could crash the process, so nothing is called until these agree.
        _check_signatures()
        _check_trial_run()
    except KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A panic in nutpie's Rust code is not an `Exception`.
        return f"{type(error).__name__}: {error}"
    return None


def _check_signatures() -> None:
    """Compare with the callbacks that nutpie makes for itself. That compiles nothing."""
    from nutpie.compile_pymc import _make_c_expand_func, _make_c_logp_func

    no_data: tuple = (None, np.zeros(1), [], {})
    for ours, parameters, (function, signature) in (
        (DENSITY, ["dim", "x_", "out_", "logp_", "user_data_"], _make_c_logp_func(1, *no_data)),
        (STORED, ["dim", "expanded", "x_", "out_", "user_data_"], _make_c_expand_func(1, 1, *no_data)),
    ):
        expected = ours.signature.return_type(*ours.signature.args[:-1], numba.types.voidptr)
        found = list(inspect.signature(function).parameters)
        if signature != expected or found != parameters:
            raise TypeError(f"a callback now takes {', '.join(found)}, with the signature {signature}")


def _check_trial_run() -> None:
    """Take a few draws of a standard normal x, with divergences where x > 0, and store x and 2x.

    The callbacks are Python functions. They need no compile, and never read the table.
    """
    table = np.zeros(1, dtype=np.int64)
    size, doubles = ctypes.c_uint64, ctypes.POINTER(ctypes.c_double)

    @ctypes.CFUNCTYPE(ctypes.c_int64, size, doubles, doubles, doubles, ctypes.c_void_p)
    def density(dim: int, x: ctypes.Array, out: ctypes.Array, logp: ctypes.Array, address: int) -> int:
        if (dim, address) != (1, table.ctypes.data):
            return DIVERGENCE
        logp[0], out[0] = -(x[0] ** 2) / 2, -x[0]
        return DIVERGENCE if x[0] > 0 else SUCCESS

    @ctypes.CFUNCTYPE(ctypes.c_int64, size, size, doubles, doubles, ctypes.c_void_p)
    def stored(dim: int, expanded: int, x: ctypes.Array, out: ctypes.Array, address: int) -> int:
        if (dim, expanded, address) == (1, 2, table.ctypes.data):
            out[0], out[1] = x[0], 2 * x[0]
        return SUCCESS

    target = NativeTarget(
        density=SimpleNamespace(address=ctypes.cast(density, ctypes.c_void_p).value),
        stored=SimpleNamespace(address=ctypes.cast(stored, ctypes.c_void_p).value),
        table=table,
        owners=(density, stored),
        start=lambda seed: np.array([-1.0]),
        n_free=1,
        n_stored=2,
    )
    values, statistics = run(
        target, Settings(draws=12, tune=10, chains=2, seed=0, target_accept=0.8, cores=1)
    )
    if values.shape != (2, 12, 2) or {column.shape for column in statistics} != {(2, 12)}:
        raise ValueError("the raw trace has another shape")
    x, doubled = values[..., 0], values[..., 1]
    if not (np.array_equal(doubled, 2 * x) and np.allclose(statistics.logp, -(x**2) / 2) and np.ptp(x) > 0):
        raise ValueError("the raw trace does not hold what the callbacks returned")
    if (x > 0).any() or not statistics.diverging.any():
        raise ValueError("the return code of a divergence has changed")
