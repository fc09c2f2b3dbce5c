"""A digest of a model, truth or prior that is the same in every process, and changes when they do.

Values count by their content, and the user's functions and classes by their code as it is loaded, which is all
that a notebook has. The source of the user's modules is digested beside this.
"""

import copyreg
import dataclasses
import hashlib
import pickle
from collections.abc import Mapping
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from bvmzoo.experiments.studies import user_code
from bvmzoo.experiments.studies.user_code import is_installed


class _Reader:
    """Digests values. `modules` gathers the user's modules that their code lies in or imports."""

    def __init__(self, *, as_first_release: bool = False) -> None:
        self._rounds_complex = not as_first_release
        self.modules: set[str] = set()
        # It holds each object too, so that no id is used twice.
        self._seen: dict[int, tuple[object, bytes]] = {}

    def digest(self, item: object) -> bytes:
        if isinstance(item, np.generic):
            item = item.item()
        if isinstance(item, int) and abs(item) < 2**53:
            item = float(item)
        if isinstance(item, bytes):
            return item
        if item is None or isinstance(item, int | float | complex | str):
            return repr(item).encode()
        if id(item) not in self._seen:
            self._seen[id(item)] = item, b"cycle"
            parts = item if isinstance(item, list | tuple) else [self._parts(item)]
            self._seen[id(item)] = item, hashlib.sha256(b";".join(map(self.digest, parts))).digest()
        return self._seen[id(item)][1]

    def _is_users(self, module: str | None) -> bool:
        if is_installed(module):
            return False
        self.modules.add(module or "__main__")
        return True

    def _parts(self, value: Any) -> object:
        """The simpler values that determine `value`."""
        match value:
            case np.ndarray() if value.dtype.kind == "f":
                # The last bits of a computed array vary with the BLAS and its threads.
                mantissa, exponent = np.frexp(value)
                return [value.shape, np.ldexp(mantissa.astype(np.float32).astype(float), exponent).tobytes()]
            case np.ndarray() if value.dtype.kind == "c" and self._rounds_complex:
                return [value.real, value.imag]
            case np.ndarray():
                return value.tolist()
            case Mapping():
                return sorted(value.items(), key=lambda item: self.digest([item[0]]).hex())
            case set() | frozenset():
                return sorted(self.digest([member]).hex() for member in value)
            case CodeType():
                return [value.co_code, value.co_names, value.co_consts]
            case FunctionType():
                return self._function(value)
            case MethodType():
                return [value.__func__, value.__self__]
            case partial():
                return [value.func, value.args, value.keywords]
            case property():
                return value.fget
            case cached_property():
                return value.func
            case ModuleType():
                return _members(value) if self._is_users(value.__name__) else value.__name__
            case type():
                return (
                    [value.__bases__, _members(value)]
                    if self._is_users(value.__module__)
                    else value.__qualname__
                )
            case np.random.RandomState() | np.random.Generator():
                return None
        if self._is_users(type(value).__module__) and hasattr(value, "__dict__"):
            return [type(value), _members(value)]
        if dataclasses.is_dataclass(value):
            # A truth that breaks no assumption keeps the digest that stored studies hold for it.
            fields = [(field, getattr(value, field.name)) for field in dataclasses.fields(value)]
            kept = [own for field, own in fields if field.name != "violations" or own != field.default]
            return [type(value), kept]
        if type(value).__module__.startswith("pytensor.compile") and hasattr(value, "maker"):
            # Its machine code differs in each process.
            return [output.variable for output in value.maker.outputs]
        if hasattr(value, "__wrapped__"):
            return value.__wrapped__
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            reduced = reducer(value) if reducer else value.__reduce_ex__(4)
        except TypeError, ValueError, RuntimeError, pickle.PicklingError:
            # A lock or an open file has no content.
            return type(value)
        return [type(value), reduced if isinstance(reduced, str) else reduced[1:3]]

    def _function(self, function: FunctionType) -> list[object]:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        # A wrapper takes the name and the module of what it wraps, but keeps its own globals.
        if not self._is_users(function.__globals__.get("__name__")):
            return [function.__module__, function.__qualname__, cells, function.__defaults__]
        self.modules |= user_code.imports(function.__code__)
        names = {name for code in user_code.nested(function.__code__) for name in code.co_names}
        used = {
            name: value for name, value in function.__globals__.items() if name in names and name[:2] != "__"
        }
        return [function.__code__, cells, function.__defaults__, function.__kwdefaults__, used]


def _members(owner: object) -> dict[str, object]:
    """What a module, class or instance holds, without Python's own bookkeeping or a property's cached value."""
    return {
        name: value
        for name, value in vars(owner).items()
        if not _is_bookkeeping(name, value)
        and not isinstance(getattr(type(owner), name, None), cached_property)
    }


def _is_bookkeeping(name: str, value: object) -> bool:
    is_method = isinstance(value, FunctionType | staticmethod | classmethod) and not name.startswith(
        "__annotate"
    )
    return name.startswith("__") and name != "__wrapped__" and not is_method


def fingerprint(value: object, *, as_first_release: bool = False) -> str:
    """Digest a value. bvmzoo 0.1.0 kept the last bits of complex arrays, which depend on the processor."""
    return _Reader(as_first_release=as_first_release).digest([value]).hex()[:20]


def modules_of(value: object) -> set[str]:
    """The user's modules that a value's code lies in, and those that this code imports."""
    reader = _Reader()
    reader.digest(value)
    return reader.modules
