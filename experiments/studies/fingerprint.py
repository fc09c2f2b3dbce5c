"""A digest of a model, truth or prior that is the same in every process, and changes when they do."""

import copyreg
import dataclasses
import hashlib
import pickle
import sys
import sysconfig
from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_installed(module: str | None) -> bool:
    """Whether a module is a library, which has a version and is on every worker, or the user's own code."""
    if module is None or module == "__main__":
        return False
    root = module.partition(".")[0]
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return root == "bvmzoo" or root in sys.builtin_module_names or path.startswith(_LIBRARIES)


def _names(code: CodeType) -> set[str]:
    nested = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*nested)


def _function(function: FunctionType) -> list[Any]:
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    if is_installed(function.__module__):
        return [function.__module__, function.__qualname__, cells, function.__defaults__]
    names = _names(function.__code__) & function.__globals__.keys()
    used = _lasting({name: function.__globals__[name] for name in names})
    return [function.__code__, cells, function.__defaults__, function.__kwdefaults__, used]


def _lasting(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """A namespace without Python's own entries, or the private containers that so often are caches."""
    return {
        name: value
        for name, value in namespace.items()
        if name[0] != "_"
        or (isinstance(value, float | int | str | FunctionType) and (name[:2] != "__" or name == "__call__"))
    }


def _parts(value: Any) -> Any:
    """The simpler values that determine `value`."""
    match value:
        case np.ndarray() if value.dtype.kind == "f":
            # The last bits of a computed array vary with the BLAS and its threads.
            mantissa, exponent = np.frexp(value)
            return [value.shape, np.ldexp(mantissa.astype(np.float32).astype(float), exponent).tobytes()]
        case np.ndarray():
            return value.tolist()
        case Mapping():
            return sorted(value.items(), key=lambda item: fingerprint(item[0]))
        case set() | frozenset():
            return sorted(map(fingerprint, value))
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case FunctionType():
            return _function(value)
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, value.keywords]
        case staticmethod() | classmethod():
            return value.__func__
        case property():
            return value.fget
        case ModuleType():
            return value.__name__ if is_installed(value.__name__) else _lasting(vars(value))
        case type():
            installed = is_installed(value.__module__)
            return value.__qualname__ if installed else [value.__bases__, _lasting(vars(value))]
        case np.random.RandomState() | np.random.Generator():
            return None
    if dataclasses.is_dataclass(value):
        return [type(value), [getattr(value, field.name) for field in dataclasses.fields(value)]]
    if hasattr(value, "__wrapped__"):
        return value.__wrapped__
    if not is_installed(type(value).__module__) and hasattr(value, "__dict__"):
        return [type(value), _lasting(vars(value))]
    try:
        reducer = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except (TypeError, pickle.PicklingError):
        return type(value)
    return [type(value), reduced if isinstance(reduced, str) else reduced[1:3]]


def fingerprint(value: Any) -> str:
    """Digest a value by its content: numbers, arrays, fields, and the code of the user's own functions."""
    seen: dict[int, tuple[Any, bytes]] = {}  # It holds each object too, so that no id is used twice.

    def digest(item: Any) -> bytes:
        if isinstance(item, np.generic):
            item = item.item()
        if isinstance(item, int) and abs(item) < 2**53:
            item = float(item)
        if isinstance(item, bytes):
            return item
        if item is None or isinstance(item, int | float | complex | str):
            return repr(item).encode()
        if id(item) not in seen:
            seen[id(item)] = item, b"cycle"
            parts = item if isinstance(item, list | tuple) else [_parts(item)]
            seen[id(item)] = item, hashlib.sha256(b";".join(map(digest, parts))).digest()
        return seen[id(item)][1]

    return digest([value]).hex()[:20]
