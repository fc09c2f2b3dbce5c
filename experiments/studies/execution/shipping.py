"""A setting on its way to a worker, with the user's code, so that the worker runs what the caller has.

The modules of the model, the truth and the prior travel as they are loaded. All that they import travel as
source, with the present values of their plain variables. A worker may have served an earlier study, so it first
forgets its own copies.
"""

import os
import socket
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import cloudpickle
import numpy as np

from bvmzoo.experiments.studies import user_code
from bvmzoo.experiments.studies.design import Setting
from bvmzoo.experiments.studies.fingerprint import modules_of
from bvmzoo.experiments.studies.user_code import Source


class _Importer(NamedTuple):
    """Imports the user's modules from what was sent. It is both a finder and a loader for `sys.meta_path`."""

    sources: Mapping[str, Source]
    variables: Mapping[str, Mapping[str, object]]

    def holds(self, name: str) -> bool:
        """Whether this is one of the modules, or a folder of them that has no __init__.py."""
        return name in self.sources or any(module.startswith(f"{name}.") for module in self.sources)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.sources:
            return ModuleSpec(name, None, is_package=True) if self.holds(name) else None
        file, loader = Path(self.sources[name].path), self
        folders = [str(file.parent)] if file.name == "__init__.py" else None
        return spec_from_file_location(name, file, loader=loader, submodule_search_locations=folders)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(self.sources[module.__name__].code(), vars(module))
        vars(module).update(self.variables.get(module.__name__, {}))


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return type(value) is dict and _is_plain(list(value.items()))
    if type(value) is list or type(value) is tuple:
        return all(map(_is_plain, value))
    return type(value) in (bool, int, float, str) or (
        isinstance(value, np.ndarray | np.number) and value.dtype != object
    )


def pack(setting: Setting) -> bytes:
    """Pickle a setting with the user's code."""
    owners = (setting.model, setting.truth, setting.prior)
    sources = user_code.sources(modules_of(owners))
    variables = {
        name: {
            key: value
            for key, value in vars(sys.modules[name]).items()
            if key[:2] != "__" and _is_plain(value)
        }
        for name in sources.keys() & sys.modules.keys()
    }
    importer = cloudpickle.dumps(_Importer(sources, variables))
    return bytes(cloudpickle.dumps((_process(), importer, _by_value(setting, owners))))


def _by_value(setting: Setting, owners: tuple[object, ...]) -> bytes:
    names = {
        own.__name__ if isinstance(own, ModuleType) else getattr(own, "__module__", "") for own in owners
    }
    names -= cloudpickle.list_registry_pickle_by_value()
    modules = [
        sys.modules[name] for name in names if name in sys.modules and not user_code.is_installed(name)
    ]
    try:
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        with suppress(TypeError):  # The module holds a lock or a file, so it travels as source alone.
            return bytes(cloudpickle.dumps(setting))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return bytes(cloudpickle.dumps(setting))


@lru_cache(maxsize=1)
def _install(packed: bytes) -> None:
    """Replace the user's modules in this process, unless these are the ones that it has."""
    importer = cloudpickle.loads(packed)
    earlier = [finder for finder in sys.meta_path if isinstance(finder, _Importer)]
    sys.meta_path[:] = [importer, *(finder for finder in sys.meta_path if not isinstance(finder, _Importer))]
    packages = {name.partition(".")[0] for finder in (importer, *earlier) for name in finder.sources}
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


# A worker keeps the setting that it is on, and with it whatever the truth and the prior have cached.
@lru_cache(maxsize=1)
def unpack(packed: bytes) -> Setting:
    """The setting, ready to run on the code that came with it."""
    sender, importer, setting = cloudpickle.loads(packed)
    # A Dask worker may be a thread of the caller, whose modules are the right ones already.
    if sender != _process():
        _install(importer)
    return cloudpickle.loads(setting)
