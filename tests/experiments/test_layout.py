"""The direction of imports between and within the packages, and the size of their folders."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
LAYERS = ["priors", "models", "experiments"]  # Each may import those before it.
MOST_MODULES = 15


def module_name(path):
    return ".".join(["bvmzoo", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__")


def imported_names(source, package):
    """The full name of all that some source imports from bvmzoo, at its top or within functions."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names |= {f"{module}.{alias.name}" for alias in node.names}
    return {name for name in names if name.startswith("bvmzoo.")}


def imports_of(layer):
    """What each module of a package imports. A stub's lazy imports count as those of its package."""
    imports = {}
    for path in [*(ROOT / layer).rglob("*.py"), *(ROOT / layer).rglob("*.pyi")]:
        found = imported_names(path.read_text("utf-8"), package=module_name(path.with_name("__init__.py")))
        imports.setdefault(module_name(path), set()).update(found)
    return imports


def test_every_form_of_import_is_seen():
    source = """
import numpy, bvmzoo.models.cox as cox
from . import sibling
def later():
    from ..rl import RLProcess
    from bvmzoo import experiments
"""
    assert imported_names(source, package="bvmzoo.priors._theory") == {
        "bvmzoo.models.cox",
        "bvmzoo.priors._theory.sibling",
        "bvmzoo.priors.rl.RLProcess",
        "bvmzoo.experiments",
    }


def test_the_priors_have_no_import_cycle():
    imports = imports_of("priors")
    graph = {
        module: {name if name in imports else name.rpartition(".")[0] for name in names}
        for module, names in imports.items()
    }
    order = list(TopologicalSorter(graph).static_order())  # A cycle raises an error that lists its modules.
    assert order.index("bvmzoo.priors._distributions.coefficients") < order.index("bvmzoo.priors._expansion")


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_from_experiments_to_models_to_priors(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    pairs = [(module, name) for module, names in imports_of(layer).items() for name in names]
    assert pairs
    assert [(module, name) for module, name in pairs if name.split(".")[1] not in allowed] == []


def test_experiments_import_nothing_private_from_models():
    pairs = [(module, name) for module, names in imports_of("experiments").items() for name in names]
    from_models = [(module, name) for module, name in pairs if name.startswith("bvmzoo.models.")]
    assert from_models
    assert [(module, name) for module, name in from_models if "._" in name] == []


@pytest.mark.parametrize("layer", [*LAYERS, "tests"])
def test_no_folder_is_crowded(layer):
    counts = Counter(path.parent for path in (ROOT / layer).rglob("*.py"))
    assert counts
    assert {folder: count for folder, count in counts.items() if count > MOST_MODULES} == {}
