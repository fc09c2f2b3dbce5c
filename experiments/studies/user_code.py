"""The user's own modules: which they are, and their source."""

import dis
import sys
from collections.abc import Iterable, Iterator
from importlib.util import decode_source
from pathlib import Path
from types import CodeType
from typing import NamedTuple


class Source(NamedTuple):
    """A module's file, its text, and whether that is valid Python."""

    path: str
    text: str
    compiles: bool = True

    def code(self) -> CodeType:
        return compile(self.text, self.path, "exec")


def _is_library(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def _files(package: str) -> dict[str, Path]:
    """The files of a top-level module or package by their modules' names, without importing it. A library has none."""
    if package in ("bvmzoo", "__main__") or package in sys.stdlib_module_names:
        return {}
    spec = getattr(sys.modules.get(package), "__spec__", None) or next(
        filter(None, (finder.find_spec(package, None) for finder in sys.meta_path)), None
    )
    if spec is None:
        return {}
    roots = list(spec.submodule_search_locations or [spec.origin or ""])
    if any(map(_is_library, roots)):
        return {}
    if spec.submodule_search_locations is None:
        return {package: Path(roots[0])} if roots[0].endswith(".py") else {}
    return {
        ".".join([package, *path.relative_to(root).with_suffix("").parts]).removesuffix(".__init__"): path
        for root in roots
        for path in Path(root).rglob("*.py")
        if all(part.isidentifier() for part in path.relative_to(root).with_suffix("").parts)
    }


def is_installed(module: str | None) -> bool:
    """Whether a module is a library, which has a version and is on every worker, or the user's own code."""
    if module is None or module == "__main__":
        return False
    root = module.partition(".")[0]
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return root == "bvmzoo" or root in sys.stdlib_module_names or _is_library(path)


def nested(code: CodeType) -> Iterator[CodeType]:
    """Some code, and that of every function and class within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def imports(code: CodeType) -> set[str]:
    """The modules that some code may import, at its top or inside its functions."""
    names = set()
    for inner in nested(code):
        names |= {step.argval for step in dis.get_instructions(inner) if step.opname == "IMPORT_NAME"}
        if {"import_module", "__import__"} & set(inner.co_names):
            names |= {constant for constant in inner.co_consts if isinstance(constant, str)}
    return names


def sources(modules: Iterable[str]) -> dict[str, Source]:
    """The source of those modules that are the user's, of their whole packages, and of all that these import."""
    found: dict[str, Source] = {}
    waiting, seen = list(modules), set()
    while waiting:
        package = waiting.pop().partition(".")[0]
        if package in seen or not package.isidentifier():
            continue
        seen.add(package)
        for name, path in _files(package).items():
            source = Source(str(path), decode_source(path.read_bytes()))
            try:
                waiting += imports(source.code())
            except SyntaxError:
                # It may never be imported. It is sent all the same, so that an import raises the real error.
                source = source._replace(compiles=False)
            found[name] = source
    return found
