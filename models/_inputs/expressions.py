"""The expressions inside a formula, such as log(nodes) or I(age > 50).

They are computed here, one node of the syntax tree at a time, and are never handed to Python's `eval`. So
neither a formula nor a saved fit can call anything but the functions that this module lists.
"""

import ast
import inspect
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bvmzoo.models import checks
from bvmzoo.models._inputs import quoting

_NUMPY = "abs clip cos exp floor log log10 log1p log2 maximum minimum sin sqrt".split()  # noqa: SIM905
_BASES = ("bs", "cc", "cr", "poly")
_LEARNING = (*_BASES, "center", "scale", "standardize")
_FORMULAIC = ("C", "I", *_LEARNING, "Sum", "Treatment")
_CONTRASTS = ("SAS", "diff", "helmert", "poly", "sum", "treatment")

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: np.float_power,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}

# What users of R type, and what to write here.
_SPELLINGS = {
    ("strata",): "Pass strata= instead.",
    ("offset",): "Pass offset= instead.",
    ("Surv",): "Pass time= and event= instead.",
    ("factor", "as.factor", "ordered", "as.character"): "Write C(column).",
    ("as.numeric", "as.integer"): "Write the column alone, after converting it with pandas.to_numeric.",
    ("relevel",): "Write C(column, Treatment(reference)).",
    ("ns", "rcs", "pspline", "s"): "Write cr(column, df=4) for a natural cubic spline.",
    ("ifelse",): "Write a comparison, such as I(age > 50).",
    ("pmin", "min"): "Write minimum(a, b).",
    ("pmax", "max"): "Write maximum(a, b).",
    ("c",): "Write a list in square brackets, such as [1, 2].",
    ("cluster",): "Pass cluster= instead.",
    ("frailty",): "There are no frailties. Pass cluster= for intervals that allow for the groups.",
}


@cache
def _functions() -> dict[str, Callable[..., Any]]:
    """All that a formula can call."""
    from formulaic.transforms import TRANSFORMS

    return {
        **{prefix + name: getattr(np, name) for name in _NUMPY for prefix in ("", "np.")},
        **{name: TRANSFORMS[name] for name in _FORMULAIC},
        **{f"contr.{name}": getattr(TRANSFORMS["contr"], name) for name in _CONTRASTS},
    }


def function(name: str) -> Callable[..., Any]:
    """The function of that name, or an error that gives the spelling that works."""
    if name not in _functions():
        general = f"Make a column of it, or use {', '.join([*_FORMULAIC, *_NUMPY])}."
        remedy = next((text for names, text in _SPELLINGS.items() if name in names), general)
        raise ValueError(f"A formula cannot call {quoting.restore(name)}(). {remedy}")
    return _functions()[name]


def _refusal(node: ast.AST, remedy: str) -> ValueError:
    return ValueError(f"A formula cannot hold {quoting.restore(ast.unparse(node))!r}. {remedy}")


def column_name(node: ast.AST) -> str | None:
    """The column that a node names, if it does. A name may have dots, as R's ph.ecog has."""
    if not isinstance(node, ast.Name | ast.Attribute):
        return None
    text = ast.unparse(node)
    is_contrast = text.startswith("contr.") and text in _functions()
    return quoting.name(text) if re.fullmatch(r"[\w.]+", text) and not is_contrast else None


def _arguments(node: ast.AST) -> list[ast.expr]:
    """The expressions that a node combines. A node that a formula cannot hold is refused."""
    match node:
        case ast.Name(id="TRUE" | "FALSE"):
            raise _refusal(node, "Write True or False.")
        case ast.Constant(value=str() | int() | float() | None):
            return []
        case ast.Name() | ast.Attribute() if column_name(node) or ast.unparse(node) in _functions():
            return []
        case ast.List() | ast.Tuple():
            return node.elts
        case ast.UnaryOp() if type(node.op) in _OPERATORS:
            return [node.operand]
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return [node.left, node.right]
        case ast.Compare() if all(type(op) in _OPERATORS for op in node.ops):
            return [node.left, *node.comparators]
        case ast.Call() if all(keyword.arg and keyword.arg[0] != "_" for keyword in node.keywords):
            function(ast.unparse(node.func))
            return [*node.args, *(keyword.value for keyword in node.keywords)]
        case ast.BoolOp() | ast.Compare():
            raise _refusal(node, "Join comparisons with & or |, as in I((grade == 2) | (grade == 3)).")
    raise _refusal(node, "If it is a column, put it in backticks.")


def uses(node: ast.AST) -> Iterator[tuple[str, bool]]:
    """Each column that an expression reads, and whether it does so as C(column) alone."""
    arguments = _arguments(node)
    if name := column_name(node):
        yield name, False
    is_factor = isinstance(node, ast.Call) and ast.unparse(node.func) == "C" and len(arguments) == 1
    for argument in arguments:
        for name, declared in uses(argument):
            yield name, declared or (is_factor and column_name(argument) is not None)


def _is_labels(value: Any) -> bool:
    return isinstance(value, pd.Series) and isinstance(value.dtype, pd.CategoricalDtype)


def _is_condition(value: Any) -> bool:
    return isinstance(value, pd.Series) and value.dtype == bool


def _as_numbers(value: Any) -> Any:
    """A column whose labels are numbers as those numbers. Anything else stays as it is."""
    if _is_labels(value) and not any(isinstance(level, str) for level in value.cat.categories):
        return value.astype(object).infer_objects()
    return value


@dataclass(frozen=True)
class Evaluator:
    """Computes expressions on a frame's columns.

    Attributes:
        columns: Each column, as floats or as a categorical.
        learned: What each transform has learned from the fitted rows, such as a spline's knots.
        fitting: Whether these are the fitted rows. Then `learned` is filled in, and likely slips are refused.
    """

    columns: Mapping[str, pd.Series]
    learned: dict[str, Any]
    fitting: bool

    def value(self, node: ast.AST) -> Any:
        """The value of an expression."""
        arguments = [self.value(argument) for argument in _arguments(node)]
        if name := column_name(node):
            return self.columns[name]
        match node:
            case ast.Constant():
                return node.value
            case ast.List() | ast.Tuple():
                return arguments
            case ast.UnaryOp() | ast.BinOp():
                return self._arithmetic(node, list(map(_as_numbers, arguments)))
            case ast.Compare():
                pairs = zip(node.ops, pairwise(arguments), strict=True)
                return reduce(operator.and_, (self._comparison(node, op, *pair) for op, pair in pairs))
            case ast.Call():
                return self._call(node, arguments)
        return function(ast.unparse(node))

    def _arithmetic(self, node: ast.UnaryOp | ast.BinOp, operands: list[Any]) -> Any:
        if any(isinstance(operand, str | list) or _is_labels(operand) for operand in operands):
            raise _refusal(node, "Arithmetic needs numbers, not text or lists.")
        conditions = all(map(_is_condition, operands))
        if isinstance(node.op, ast.BitXor) and not conditions:
            raise _refusal(node, "Write a power with **, as in I(x**2).")
        if isinstance(node.op, ast.Add) and conditions and self.fitting:
            raise _refusal(node, "Write (a > 0) | (b > 0) for either, or 1 * (a > 0) + 1 * (b > 0) to count.")
        return _OPERATORS[type(node.op)](*operands)

    def _comparison(self, node: ast.Compare, op: ast.cmpop, left: Any, right: Any) -> Any:
        sides = [left, right]
        for column, position in ((left, 1), (right, 0)):
            constant = sides[position]
            if not isinstance(column, pd.Series) or not isinstance(constant, str | int | float):
                continue
            levels = {str(level): level for level in column.cat.categories} if _is_labels(column) else {}
            if isinstance(constant, str) and constant in levels:
                sides[position] = levels[constant]
            elif self.fitting and (isinstance(constant, str) or _is_labels(_as_numbers(column))):
                held = checks.listed(map(repr, levels.values()), 12) or "numbers"
                raise _refusal(node, f"The column never holds {constant!r}: it holds {held}.")
        return _OPERATORS[type(op)](*map(_as_numbers, sides))

    def _call(self, node: ast.Call, arguments: list[Any]) -> Any:
        name = ast.unparse(node.func)
        called = function(name)
        if name not in ("C", "I"):
            arguments = list(map(_as_numbers, arguments))
        positional = arguments[: len(node.args)]
        keywords = {
            str(keyword.arg): value
            for keyword, value in zip(node.keywords, arguments[len(node.args) :], strict=True)
        }
        # NumPy would take one more argument as the place for the result.
        if isinstance(called, np.ufunc) and (keywords or len(positional) != called.nin):
            raise _refusal(node, f"{name}() takes {called.nin} unnamed argument{'s' * (called.nin > 1)}.")
        if name in _BASES:
            given = inspect.signature(called).bind(*positional, **keywords).arguments
            for size in filter(None, (given.get("df"), given.get("degree"), len(given.get("knots") or ()))):
                checks.covariates_fit(size, rows=len(positional[0]))
        if name in ("cc", "cr") and len(positional) < 6:
            # Uncentred, these splines sum to 1, and the model has a constant already.
            keywords.setdefault("constraints", "center")
        if name in _LEARNING:
            keywords["_state"] = self._state(ast.unparse(node))
        return called(*positional, **keywords)

    def _state(self, call: str) -> dict[str, Any]:
        if self.fitting or call in self.learned:
            return self.learned.setdefault(call, {})
        for key, state in self.learned.items():
            if quoting.is_spelling_of_first_release(key, call):
                return state
        raise ValueError(f"The fit does not hold what {quoting.restore(call)} learned from its data.")
