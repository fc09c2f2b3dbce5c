"""From a formula to a matrix. formulaic expands the terms and codes the factors, and evaluates nothing."""

import ast
import math
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bvmzoo.models import checks
from bvmzoo.models._inputs import expressions, quoting

_MOST_PRODUCTS = 200_000


class Factor(NamedTuple):
    """One factor of a term: a column, or an expression in columns.

    Attributes:
        label: How it is shown in a covariate's name.
        expression: Its syntax tree.
    """

    label: str
    expression: ast.expr


class Matrix(NamedTuple):
    """A formula's covariates, their labels, and what was learned (knots, centres, levels) as plain JSON."""

    values: np.ndarray
    labels: list[str]
    learned: Any


class Formula:
    """A right-hand side, parsed. `terms` are in the order typed, and each lists positions in `factors`."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ValueError(f"formula must be text, such as 'age + C(grade)', not {type(text).__name__}.")
        self.text = text
        with self._explained("read"):
            terms = [term.factors for term in _expand(text) if term != "1"]
            found = list(dict.fromkeys(factor for term in terms for factor in term))
            self.factors = list(map(_factor, found))
        self.terms = [tuple(map(found.index, term)) for term in terms]

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        """Report the many kinds of error from parsers and transforms as one, which names the formula."""
        from formulaic.errors import DataMismatchWarning

        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("error", DataMismatchWarning)
                yield
        except Exception as error:
            cause = quoting.restore(str(error).partition("\n")[0])
            raise ValueError(f"Cannot {verb} the formula {self.text!r}: {cause}") from error

    def _uses(self, factors: Sequence[Factor]) -> list[tuple[str, bool]]:
        with self._explained("read"):
            return [use for factor in factors for use in expressions.uses(factor.expression)]

    def columns(self) -> list[str]:
        """The columns that it reads."""
        uses = self._uses(self.factors)
        if self.factors and not uses:
            raise ValueError(f"The formula {self.text!r} names no column.")
        return list(dict.fromkeys(name for name, _ in uses))

    def declared_labels(self) -> set[str]:
        """The columns that it reads only as C(column), which declares their values to be labels."""
        uses = self._uses(self.factors)
        return {name for name, _ in uses} - {name for name, declared in uses if not declared}

    def _absorbed(self, strata: Collection[str]) -> list[tuple[int, ...]]:
        """The strata's own effects, where they interact with a covariate. Each stratum's baseline holds them."""
        of_strata = {
            position
            for position, factor in enumerate(self.factors)
            if (uses := self._uses([factor])) and all(name in strata for name, _ in uses)
        }
        interacting = [sorted(of_strata & set(term)) for term in self.terms if set(term) - of_strata]
        return list(dict.fromkeys(subset for own in interacting for subset in _subsets(own) if subset))

    def matrix(self, columns: Mapping[str, pd.Series], learned: Any, strata: Collection[str]) -> Matrix:
        """The covariates, in the order typed and with no constant.

        Args:
            columns: The columns that it reads.
            learned: That of the fitted rows' `Matrix`, or None if these are the fitted rows.
            strata: The columns whose every value has a baseline of its own.
        """
        transforms, levels = _from_json(learned) if learned else ({}, {})
        evaluator = expressions.Evaluator(columns, transforms, fitting=not learned)
        n_rows, absorbed = len(next(iter(columns.values()))), self._absorbed(strata)
        terms = [term for term in self.terms if tuple(sorted(term)) not in absorbed]
        with self._explained("evaluate"):
            values, widths = [], []
            for factor in self.factors:
                values.append(evaluator.value(factor.expression))
                widths.append(_width(values[-1], factor.label))
                checks.covariates_fit(sum(width.columns for width in widths) // 2, rows=n_rows)
            checks.covariates_fit(_count_columns(terms, absorbed, widths), rows=n_rows)
            matrix, labels = self._encode(values, terms, absorbed, levels, n_rows)
        return Matrix(matrix, labels, _to_json([transforms, levels]))

    def _encode(
        self,
        values: Sequence[Any],
        terms: Sequence[tuple[int, ...]],
        absorbed: Sequence[tuple[int, ...]],
        levels: dict[str, list[Any]],
        n_rows: int,
    ) -> tuple[np.ndarray, list[str]]:
        """The terms' columns and their labels. Each categorical factor's levels are added to `levels`."""
        from formulaic import ModelSpec, SimpleFormula
        from formulaic.parser import types

        # formulaic sees only these keys, and looks their values up.
        keys = [f"\0{position}\0" for position in range(len(values))]
        label_of = {key: factor.label for key, factor in zip(keys, self.factors, strict=True)}

        def factor_of(position: int) -> Any:
            # A number scales its term, as in 2:dose.
            if isinstance(self.factors[position].expression, ast.Constant):
                return types.Factor(self.factors[position].label, eval_method="literal")
            return types.Factor(keys[position], eval_method="lookup")

        def term_of(term: tuple[int, ...]) -> Any:
            return types.Term(map(factor_of, term))

        # The constant makes each factor drop its first level. Main effects are coded before interactions.
        constant = types.Term([types.Factor("1", eval_method="literal")])
        spec = ModelSpec(
            SimpleFormula([constant, *map(term_of, [*absorbed, *terms])], _ordering="degree"),
            na_action="ignore",
            output="numpy",
            encoder_state={
                key: (types.Factor.Kind.CATEGORICAL, {"categories": levels[label]})
                for key, label in label_of.items()
                if label in levels
            },
        )
        result = spec.get_model_matrix(
            pd.DataFrame(index=range(n_rows)), context=dict(zip(keys, values, strict=True))
        )
        spec = result.model_spec
        for key, (_, state) in spec.encoder_state.items():
            if "categories" in state:
                levels[label_of[key]] = state["categories"]
        chosen = [index for term in terms for index in spec.term_indices[term_of(term)]]
        labels = [re.sub("\0\\d+\0", lambda key: label_of[key[0]], spec.column_names[at]) for at in chosen]
        return np.asarray(result, dtype=float)[:, chosen], labels


def _expand(text: str) -> Any:
    """formulaic's terms, with products and powers multiplied out."""
    import formulaic
    from formulaic.parser import DefaultFormulaParser

    plain = quoting.hide(text).strip().removeprefix("~")
    bare = re.sub(r"""(["']).*?\1""", "", plain)
    if re.search(r"(?<![\w.)])\.(?![\w.])", bare):
        raise ValueError("The dot of R is not read. Name the columns, or pass covariates=[...].")
    try:
        if _count_products(DefaultFormulaParser().get_ast(f"{plain} + 1")) > _MOST_PRODUCTS:
            raise ValueError(f"It has too many terms: the limit is {checks.MAX_COVARIATES:,} covariates.")
        parsed = formulaic.Formula(f"{plain} + 1", _ordering="none")
    except SyntaxError as error:
        for name in re.findall(r"([\w.]+)\(", bare):
            expressions.function(name)
        raise ValueError(f"{error.msg}. Put odd names in backticks, and write 'not' as ~.") from None
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise ValueError("Give only the right-hand side, such as 'age + C(grade)'.")
    return parsed


def _count_products(tree: Any) -> float:
    """A bound on the number of products that formulaic forms as it expands the tree."""
    counts = [_count_products(argument) for argument in getattr(tree, "args", ())]
    match tree.operator.symbol if counts else None:
        case ":":
            return math.prod(counts)
        case "*":
            return math.prod(counts) + sum(counts)
        case "**" | "^":
            power = float(str(tree.args[1])) if str(tree.args[1]).isdecimal() else 1.0
            return max(power, np.float_power(counts[0], power))
    return max(sum(counts), 1.0)


def _factor(factor: Any) -> Factor:
    if factor.eval_method.value == "lookup":
        return Factor(
            quoting.name(factor.expr), ast.Name(quoting.hide(f"`{quoting.name(factor.expr)}`").strip())
        )
    return Factor(quoting.restore(factor.expr), ast.parse(factor.expr, mode="eval").body)


class _Width(NamedTuple):
    """The columns that a factor gives beside a constant, and whether it is categorical."""

    columns: int
    categorical: bool


def _width(value: Any, label: str) -> _Width:
    """Count a factor's columns without making them."""
    kind = getattr(getattr(value, "__formulaic_metadata__", None), "kind", None)
    if getattr(kind, "value", None) == "categorical" or getattr(value, "dtype", None) == "category":
        column = pd.Series(getattr(value, "__wrapped__", value))
        count = len(column.cat.categories) if column.dtype == "category" else column.nunique()
        checks.at_most(count, checks.MAX_COVARIATES, f"categories of {label}")
        return _Width(count - 1, categorical=True)
    if isinstance(value, dict):
        return _Width(len(value), categorical=False)
    return _Width(math.prod(np.shape(value)[1:]), categorical=False)


def _subsets(items: Sequence[int]) -> Iterator[tuple[int, ...]]:
    checks.at_most(len(items), 10, "categorical factors in one interaction")
    return (subset for size in range(len(items) + 1) for subset in combinations(items, size))


def _count_columns(
    terms: Sequence[tuple[int, ...]], absorbed: Sequence[tuple[int, ...]], widths: Sequence[_Width]
) -> int:
    """The matrix's width. A term also spans those that leave out some of its categorical factors."""
    spanned: set[frozenset[int]] = set()
    for term in terms:
        categorical = [position for position in term if widths[position].categorical]
        spanned |= {frozenset(term) - set(left_out) for left_out in _subsets(categorical)}
    spanned -= {frozenset(), *map(frozenset, absorbed)}
    return sum(math.prod(widths[position].columns for position in term) for term in spanned)


def _to_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {"pairs": [[key, _to_json(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray):
        return {"array": value.tolist()}
    if isinstance(value, list | tuple | pd.Index):
        return [_to_json(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _from_json(value: Any) -> Any:
    if isinstance(value, dict) and "array" in value:
        return np.array(value["array"])
    if isinstance(value, dict):
        return {key: _from_json(item) for key, item in value["pairs"]}
    return [_from_json(item) for item in value] if isinstance(value, list) else value
