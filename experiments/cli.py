"""The `bvmzoo` command. Nothing heavy is imported until the options have been read."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from inspect import signature
from operator import attrgetter
from pathlib import Path
from traceback import extract_tb
from typing import Any, NoReturn, cast

from bvmzoo import experiments
from bvmzoo.models.contract import Indexed, Model, by_name, names

_STUDIES = {
    "coverage": "coverage and length of credible intervals, bias and efficiency",
    "convergence": "total variation distance against n",
    "phase": "total variation, bias and coverage over a grid of (beta, alpha)",
    "rates": "contraction of the posterior around the true function",
    "calibration": "simulation-based calibration of the sampler",
}


class _Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, naming the nearest option."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(allow_abbrev=False, **kwargs)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bvmzoo: error: {' '.join(message.split())}\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self.get_default("run"):  # Before argparse, which would report `--modle` as a missing `--model`.
            known = list(self._option_string_actions)
            for word in (word.partition("=")[0] for word in args if word.startswith("--")):
                if word not in known:
                    hint = "".join(
                        f" Did you mean {near}?" for near in get_close_matches(word, known, 1, 0.7)
                    )
                    self.error(f"There is no option {word}.{hint}")
        return super().parse_known_args(args, namespace)


def _keyword(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    with suppress(json.JSONDecodeError):  # Any other value is text.
        return name, json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    return name, value


def _load(name: str) -> object:
    """A bundled model, or `module:object`, or a whole module as `module:`."""
    module, colon, attribute = name.partition(":")
    if not colon:
        return by_name(name)
    sys.path.insert(0, os.getcwd())
    try:
        found = import_module(module)
        return attrgetter(attribute)(found) if attribute else found
    except (ImportError, AttributeError, SyntaxError) as error:
        raise ValueError(f"Cannot load the model {name}: {error}{_place(error)}") from error


def _place(error: Exception) -> str:
    """The line of a module that raised the error as it was imported, if one did."""
    frames = [frame for frame in extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""


def _family(model: object, keywords: dict[str, object]) -> Callable[[float], object]:
    """The model's `paper_prior`, with some keywords set."""
    if not isinstance(model, Indexed):
        raise ValueError("Options for the prior need paper_prior, which this model does not have.")
    family: Callable[..., object] = model.paper_prior
    try:
        signature(family).bind(1.0, **keywords)
    except TypeError as error:
        raise ValueError(f"This model's paper_prior {error}.") from None
    return partial(family, **keywords)


def _study(
    study: str,
    model: str,
    prior_option: Sequence[tuple[str, object]] = (),
    truth_option: Sequence[tuple[str, object]] = (),
    **options: Any,
) -> int:
    subject = _load(model)
    if prior_option:
        options["prior"] = _family(subject, dict(prior_option))
    for name in ("alpha", "beta", "theta"):
        if len(options.get(name, ())) == 1:
            (options[name],) = options[name]
    if truth_option:
        keywords: dict[str, Any] = dict(truth_option) | (
            {"theta": options.pop("theta")} if "theta" in options else {}
        )
        if keywords.get("functional") == "SquaredNorm":
            keywords["functional"] = import_module("bvmzoo.models.white_noise").SquaredNorm()
        truths = partial(cast(Model, subject).truth, **keywords)
        options["truth"] = truths if "beta" in options or study == "phase" else truths()
    result = getattr(experiments, study)(subject, **options)
    print(result)
    print(f"\nSaved summary.csv, results.nc and {study}.png in {options['out']}")
    if failed := int(result["failed"].sum()):
        total, causes = int(result["reps"].sum()), options["out"] / "problems.csv"
        print(f"{failed} of {total} replications failed. Their causes are in {causes}", file=sys.stderr)
        return int(failed == total)
    return 0


def _demo(out: Path) -> int:
    import_module("bvmzoo.experiments.demo").demo(out)
    return 0


def _parser() -> _Parser:
    parser = _Parser(
        prog="bvmzoo", description="Check Bayesian models against the Bernstein-von Mises theorem."
    )
    commands = parser.add_subparsers(required=True, metavar="{demo,study}")
    demo = commands.add_parser("demo", help="fit three simulated models and a real trial")
    demo.add_argument("--out", type=Path, default="bvmzoo-demo", metavar="DIR", help="folder for the figures")
    demo.set_defaults(run=_demo)

    study = commands.add_parser(
        "study",
        help="run or resume a simulation study",
        argument_default=argparse.SUPPRESS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="studies:\n" + "\n".join(f"  {name:13}{text}" for name, text in _STUDIES.items()),
    )
    study.set_defaults(run=_study)
    add = study.add_argument
    add("study", choices=list(_STUDIES), metavar="STUDY", help="one of the studies below")
    add("--model", required=True, help=f"{', '.join(names())}, or your own as MODULE:OBJECT")
    add("--n", required=True, nargs="+", type=float, help="sample sizes, such as 200 1e4")
    add("--out", required=True, type=Path, metavar="DIR", help="folder to save into and resume from")
    add("--reps", type=int, help="replications of each setting; a larger number extends a study")
    add(
        "--alpha",
        nargs="+",
        type=float,
        help="regularities of the paper's prior (default: the model's prior)",
    )
    add("--beta", nargs="+", type=float, help="regularities of the truth")
    add("--theta", nargs="+", type=float, help="the true theta, one number for each component")
    add(
        "--prior-option", action="append", type=_keyword, metavar="NAME=VALUE", help="keyword for paper_prior"
    )
    add(
        "--truth-option",
        action="append",
        type=_keyword,
        metavar="NAME=VALUE",
        help="keyword for the model's truth",
    )
    add(
        "--robust",
        action=argparse.BooleanOptionalAction,
        help="calibrate the posterior (default: the model's rule)",
    )
    add("--power", type=float, help="below 1, tempers the likelihood (default: 1)")
    add("--untied", action="append_const", dest="prior_option", const=("tied", False), help="tied=false")
    add("--method", choices=["auto", "exact", "nuts"], help="default: exact if the model has it")
    add("--draws", type=int, help="draws in each chain (default: 500)")
    add("--chains", type=int, help="chains in each fit (default: 2)")
    add("--ci-prob", type=float, metavar="P", help="probability of the intervals (default: 0.95)")
    add("--seed", type=int, help="default: 0")
    add("--workers", type=int, help="local processes (default: one for each core)")
    add("--scheduler", dest="client", metavar="ADDRESS", help="run on this Dask scheduler")
    add("--quiet", dest="progressbar", action="store_false", help="show no progress")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = _parser()
    options = vars(parser.parse_args(argv))
    os.environ.setdefault("MPLBACKEND", "agg")
    try:
        return int(options.pop("run")(**options))
    except (ValueError, OSError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        parser.exit(130, "bvmzoo: interrupted. A study resumes when you run the same command again.\n")
