"""Generated flatbuffer bindings, loaded module by module.

The usual import of one imports its whole package: some two hundred modules, of which a model needs a dozen.
These copies stay out of `sys.modules`, so a program's own import of the package is not affected.
"""

from __future__ import annotations

import builtins
import importlib.util
from collections.abc import Sequence
from functools import cached_property
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any


class Bindings:
    def __init__(self, package: str) -> None:
        self._package = package
        self._modules: dict[str, ModuleType] = {}
        self._builtins = vars(builtins) | {"__import__": self._import}

    def __getitem__(self, name: str) -> Any:
        """The generated class of a table or enumeration."""
        return getattr(self._module(f"{self._package}.{name}"), name)

    @cached_property
    def _folders(self) -> list[str]:
        top, *inner = self._package.split(".")
        package = importlib.util.find_spec(top)
        return [str(Path(it, *inner)) for it in (package and package.submodule_search_locations) or ()]

    def _module(self, name: str) -> ModuleType:
        if name not in self._modules:
            spec = PathFinder.find_spec(name, self._folders)
            if spec is None or spec.loader is None:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            module = importlib.util.module_from_spec(spec)
            vars(module)["__builtins__"] = self._builtins
            spec.loader.exec_module(module)
            self._modules[name] = module
        return self._modules[name]

    def _import(self, name: str, scope: Any, names: Any, wanted: Sequence[str] | None, level: int) -> Any:
        if not name.startswith(f"{self._package}."):
            return __import__(name, scope, names, wanted or (), level)
        # Accessors import by `from`. A plain `import` serves the object API alone, which we do not use.
        return self._module(name) if wanted else None
