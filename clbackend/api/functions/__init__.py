"""The eager functions. `clbackend` exports each public function that a module here defines."""

from __future__ import annotations

import builtins
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def export_if_wanted(name: str, package: dict[str, Any]) -> None:
    """Add them to the package's namespace, unless the missing `name` is private or one of its modules."""
    if name != "__all__" and (
        name.startswith("_") or not name.isidentifier() or find_spec(f"clbackend.{name}")
    ):
        return
    from inspect import getmembers, isfunction
    from pkgutil import iter_modules

    for module in (import_module(f"{__name__}.{it.name}") for it in iter_modules(__path__)):
        for export, function in getmembers(module, isfunction):
            if function.__module__ == module.__name__ and not export.startswith("_"):
                package[export] = function
    # `clb.sum` and the like are left out: a star import must not replace Python's own.
    public = (it for it in list(package) if not it.startswith("_") and not hasattr(builtins, it))
    package["__all__"] = [
        "fixedpoint",
        "shapes",
        *(it for it in public if not isinstance(package[it], ModuleType)),
    ]
