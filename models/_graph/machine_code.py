"""The disk cache of compiled kernels: a key that covers all their code, and tolerance of damaged files."""

import ast
import functools
import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable

import numba
import pytensor
from numba.core.caching import IndexDataCacheFile
from numba.core.dispatcher import Dispatcher
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS


@functools.cache
def source_key(module: str) -> str:
    """A digest of a module's source, and of that of every bvmzoo module that it imports from."""
    source = inspect.getsource(sys.modules[module])
    imported = {
        whole if (whole := f"{node.module}.{alias.name}") in sys.modules else str(node.module)
        for node in ast.parse(source).body
        if isinstance(node, ast.ImportFrom) and str(node.module).startswith("bvmzoo")
        for alias in node.names
    }
    return hashlib.sha256("".join([source, *map(source_key, sorted(imported))]).encode()).hexdigest()


def key(function: Callable[..., object]) -> str:
    """The name under which a function's machine code is kept.

    Numba's own key sees only the function's file, though the code holds helpers and constants from others.
    """
    return hashlib.sha256(f"{function.__qualname__} {source_key(function.__module__)}".encode()).hexdigest()


def jit(function: Callable) -> Dispatcher:
    """Compile a kernel, and keep it in PyTensor's cache.

    Sums may be reordered, which vectorises them. Infinities and NaNs keep their meaning.
    """
    CACHED_SRC_FUNCTIONS[function] = key(function)
    return numba.njit(
        function,
        cache=pytensor.config.numba__cache,
        nogil=True,
        error_model="numpy",
        fastmath={"reassoc", "contract", "nsz", "arcp"},
    )


def _tolerant(method: Callable[..., object], nothing: Callable[[], object]) -> Callable[..., object]:
    @functools.wraps(method)
    def call(*arguments: object) -> object:
        try:
            return method(*arguments)
        except OSError, EOFError, pickle.UnpicklingError:
            return nothing()

    return call


# A cache file that is cut short, or cannot be written, should cost one compile. Numba would fail on it for ever.
# It has no setting for this, and PyTensor's own functions in every model's graph use the same files.
IndexDataCacheFile._load_index = _tolerant(IndexDataCacheFile._load_index, dict)
IndexDataCacheFile.load = _tolerant(IndexDataCacheFile.load, lambda: None)
IndexDataCacheFile.save = _tolerant(IndexDataCacheFile.save, lambda: None)
