"""Formulas, through formulaic. A saved fit holds its formula as text, so only listed functions may run."""

import ast
import re
from typing import Any

import numpy as np
import pandas as pd

from bvmzoo.models._core import checks

_NUMPY = [
    "abs",
    "clip",
    "cos",
    "exp",
    "floor",
    "log",
    "log10",
    "log1p",
    "log2",
    "maximum",
    "minimum",
    "sin",
    "sqrt",
]
_FORMULAIC = ["C", "I", "bs", "cc", "center", "cr", "poly", "scale", "standardize", "Sum", "Treatment"]
_CONTRASTS = ["SAS", "diff", "helmert", "poly", "sum", "treatment"]
_FUNCTIONS = {
    *_NUMPY,
    *_FORMULAIC,
    *(f"np.{name}" for name in _NUMPY),
    *(f"contr.{name}" for name in _CONTRASTS),
}
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.Constant, ast.keyword)
_OPERATORS = (ast.operator, ast.unaryop, ast.cmpop, ast.Load)
_HINTS = {"strata": "Pass strata= instead.", "offset": "Pass offset= instead.", "factor": "Write C(column)."}


def _parse(formula: str) -> Any:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        # The intercept makes each factor drop its first level. The model's function absorbs it.
        parsed = Formula(f"{formula.strip().removeprefix('~')} + 1")
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"Cannot read the formula {formula!r}: {str(error).splitlines()[0]}") from None
    if not isinstance(parsed, SimpleFormula):
        raise ValueError(
            f"Give only the right-hand side as the formula, such as 'age + C(grade)', not {formula!r}."
        )
    return parsed


def _names(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Call):
        if (function := ast.unparse(node.func)) not in _FUNCTIONS:
            hint = _HINTS.get(function, f"Make a column of it, or use {', '.join(_FORMULAIC + _NUMPY)}.")
            raise ValueError(f"A formula cannot call {function}(). {hint}")
        return [name for child in (*node.args, *node.keywords) for name in _names(child)]
    if isinstance(node, ast.Name):
        return [node.id]
    if isinstance(node, ast.Attribute) and ast.unparse(node) in _FUNCTIONS:
        return []
    if not isinstance(node, _SYNTAX + _OPERATORS):
        raise ValueError(
            f"A formula cannot hold {ast.unparse(node)!r}. If it is a column, put it in backticks."
        )
    return [name for child in ast.iter_child_nodes(node) for name in _names(child)]


def columns(formula: str) -> list[str]:
    """The columns that a formula reads."""
    found = []
    for factor in (factor for term in _parse(formula) for factor in term.factors):
        if factor.eval_method.value == "lookup":
            found.append(factor.expr)
        elif factor.eval_method.value == "python":
            found += re.findall(r"`([^`]*)`", factor.expr)
            found += _names(ast.parse(re.sub(r"`[^`]*`", " 0 ", factor.expr).strip(), mode="eval").body)
    return list(dict.fromkeys(found))


def is_factor(formula: str | None, name: str) -> bool:
    """Whether the formula reads the column only as C(column), which declares its text to be labels."""
    uses = re.findall(rf"(\bC\(\s*)?`?(?<![\w.]){re.escape(name)}(?![\w.])`?(\s*\))?", formula or "")
    return bool(uses) and all(all(use) for use in uses)


def _to_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {"pairs": [[key, _to_json(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray):
        return {"array": value.tolist()}
    if isinstance(value, list | tuple | pd.Index):
        return [_to_json(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return (
            np.array(value["array"])
            if "array" in value
            else {key: _from_json(item) for key, item in value["pairs"]}
        )
    return [_from_json(item) for item in value] if isinstance(value, list) else value


def evaluate(
    formula: str, frame: pd.DataFrame, index: pd.Index, state: Any
) -> tuple[np.ndarray, list[str], Any]:
    """The formula's matrix with no intercept, its labels, and what it learned (knots, centres, levels)."""
    import warnings

    from formulaic import ModelSpec
    from formulaic.errors import DataMismatchWarning, FormulaicError
    from formulaic.parser.types import Factor

    columns(formula)
    transforms, levels = _from_json(state) if state else ({}, {})
    encoders = {name: (Factor.Kind.CATEGORICAL, {"categories": known}) for name, known in levels.items()}
    spec = ModelSpec(_parse(formula), na_action="ignore", transform_state=transforms, encoder_state=encoders)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="error", category=DataMismatchWarning):
            result = spec.get_model_matrix(frame, context={name: getattr(np, name) for name in _NUMPY})
    except (FormulaicError, DataMismatchWarning) as error:
        raise ValueError(f"Cannot evaluate the formula {formula!r}: {str(error).splitlines()[0]}") from None
    spec = result.model_spec
    matrix, names = result.to_numpy(dtype=float)[:, 1:], list(spec.column_names)[1:]
    for name, values in zip(names, matrix.T, strict=True):
        remedy = "Change the term, as log(x) to log(1 + x), or leave those rows out."
        checks.refuse_rows(~np.isfinite(values), index, f"The formula's term {name!r} is not finite", remedy)
    levels = {
        name: kept["categories"] for name, (_, kept) in spec.encoder_state.items() if "categories" in kept
    }
    return matrix, names, _to_json([spec.transform_state, levels])
