"""No formula, column name or saved fit runs code."""

import builtins
import json
import sys
import warnings
from contextlib import contextmanager, suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from oracles import description
from support import STORED

from bvmzoo.experiments import load, save
from bvmzoo.models import cox, partially_linear

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"t": RNG.exponential(size=30), "d": 1, "z": 1 + RNG.random(30), "x": RNG.random(30)})
SMUGGLED = "' != canary('RAN') != '"
ESCAPE = f"I(z + ('`{SMUGGLED}`'))"

# What formulaic's `eval` and everything dangerous must pass through. Python reports each, whoever asks for it.
WATCHED = ("exec", "open", "import", "os.", "subprocess.", "socket.", "builtins.input", "ctypes.")
events = None


def audit(event, arguments):
    if events is not None and event.startswith(WATCHED):
        events.append(event)


sys.addaudithook(audit)


@contextmanager
def watching():
    """Collect the watched events, and the calls of `canary`, which any evaluated text could reach."""
    global events
    events = seen = []
    builtins.canary = lambda *arguments, **keywords: seen.append("canary") or 0
    try:
        with warnings.catch_warnings(action="ignore"):
            yield seen
    finally:
        events = None
        del builtins.canary


@pytest.fixture(scope="module", autouse=True)
def imported():
    """Libraries import some of their parts on first use, which must not count."""
    cox.data(FRAME, "t", "d", formula="bs(z, df=3) + poly(z * x, 2) + C(x > 0.5, contr.sum)")


def test_backticks_inside_quotes_hide_no_call():
    frame = FRAME.assign(**{SMUGGLED: 1.0})
    for read in (
        cox.data,
        lambda *given, formula: partially_linear.data(*given[:2], smooth="x", formula=formula),
    ):
        with watching() as seen, pytest.raises(ValueError, match="cannot call canary"):
            read(frame, "t", "d", formula=ESCAPE)
        assert "canary" not in seen


def test_a_tampered_fit_runs_nothing(tmp_path):
    idata = load(STORED / "format-1/cox.nc")
    recipe = description(idata)
    recipe["source"]["encoding"] |= {"formula": ESCAPE, "columns": ["z", SMUGGLED]}
    idata["constant_data"] = idata["constant_data"].to_dataset().assign_coords(recipe=[json.dumps(recipe)])
    save(idata, tmp_path / "fit.nc")
    with watching() as seen, pytest.raises(ValueError, match="cannot call canary"):
        cox.predict(load(tmp_path / "fit.nc"), {"z": 1.0, SMUGGLED: 1.0})
    assert "canary" not in seen


@pytest.mark.parametrize(
    "term", ["I(z * 9**9**9**9)", "I(z + [0] * 10**12)", "I(z == 'a' * 10**12)", "(z + x)**99"]
)
def test_a_formula_cannot_hang_or_exhaust_the_memory(term):
    with pytest.raises(ValueError, match=r"not finite|needs numbers|too many terms"):
        cox.data(FRAME, "t", "d", formula=term)


payloads = st.sampled_from(
    [
        "canary()",
        "canary(z)",
        "__import__('os').getcwd()",
        "z.__class__",
        "z.apply(canary)",
        "np.frompyfunc(canary, 1, 1)(z)",
        "(lambda: canary())()",
        "[canary() for _ in z]",
        "{canary(): 1}",
        "f'{canary()}'",
        "(y := canary())",
        "canary() if z else 0",
        "z[canary()]",
        "scale(z, _state=canary())",
        "log(*[canary()])",
        "C(z, **canary())",
        "log.__self__",
        "Q('z')",
        "ｃanary()",
    ]
)
noise = st.lists(st.sampled_from([*"'\"`{}()[]\\ #%\n", "'''", "__", "!=", "+", "z"]), max_size=3).map(
    "".join
)
hostile = st.tuples(noise, payloads, noise).map("".join)
names = st.one_of(
    hostile, noise.filter(bool), st.builds("{0} != {1} != {0}".format, st.sampled_from("'\""), payloads)
)
SHAPES = [
    "I({})",
    "{{{}}}",
    "log(z + {})",
    "C({})",
    "bs({}, df=3)",
    "({}):x",
    "z + ({})",
    "'{}'",
    "('`{}`')",
    "`{}`",
]


@st.composite
def attempts(draw):
    """A formula that nests odd text in the ways that the syntax allows, and a column named by that text."""
    name = draw(names)
    text = draw(st.sampled_from([name, f"`{name}`", f"z + ('`{name}`')", f'z + ("`{name}`")', "z"]))
    for shape in draw(st.lists(st.sampled_from(SHAPES), min_size=1, max_size=2)):
        text = shape.format(text)
    return text, name


@settings(
    max_examples=1500, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
@given(attempts())
def test_generated_formulas_and_names_call_nothing_outside_the_transforms(attempt):
    formula, name = attempt
    frame = FRAME.assign(**{name: FRAME["x"] ** 2 + 1})
    with watching() as seen, suppress(ValueError):
        cox.data(frame, "t", "d", formula=formula)
    # Python opens a file named <unknown> when it looks for the line of a syntax error.
    assert set(seen) <= {"open"}
    assert "canary" not in seen


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(names.filter(lambda name: "`" not in name and name != "z"))
def test_any_name_in_backticks_is_only_a_name(name):
    with watching() as seen:
        data = cox.data(FRAME.assign(**{name: FRAME["z"]}), "t", "d", formula=f"`{name}` + log(`{name}`)")
    assert seen == []
    np.testing.assert_allclose(data["covariates"], np.column_stack([FRAME["z"], np.log(FRAME["z"])]))
    assert data["covariate"].values[0] == name
