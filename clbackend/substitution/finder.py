"""The import hook that gives our modules under other runtimes' names.

Python processes load this file as they start, so it imports only the standard library. NumPy must wait until
the program asks for it, since programs set its thread counts first.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from types import ModuleType

VARIABLE = "CLBACKEND_SUBSTITUTE"  # The packages, with commas between them.

# By package: each of its modules that is replaced, and ours that replaces it.
REPLACEMENTS = {
    "ai_edge_litert": {"ai_edge_litert.interpreter": "clbackend.interpreter"},
    "onnxruntime": {"onnxruntime": "clbackend.onnxruntime"},
    "tflite_runtime": {"tflite_runtime.interpreter": "clbackend.interpreter"},
}
# What a package that is not installed reports: the release whose interface ours has.
_VERSIONS = {"ai_edge_litert": "2.4.1", "tflite_runtime": "2.14.0"}

replaced: dict[str, str] = {}


def install(packages: Iterable[str]) -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    for package in packages:
        for name, ours in REPLACEMENTS.get(package, {}).items():
            replaced[name] = ours
            if sys.modules.pop(name, None):
                import_module(name)  # This also rebinds the package's attribute.


def import_original(name: str) -> ModuleType:
    """The installed module, even if ours has taken its name."""
    return _hidden(name) if name in replaced else import_module(name)


@cache
def _hidden(name: str) -> ModuleType:
    package = name.rpartition(".")[0]
    spec = _installed(name, import_module(package).__path__ if package else None)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


def _installed(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    others = (it for it in sys.meta_path if it is not _Finder and hasattr(it, "find_spec"))
    return next(filter(None, (it.find_spec(name, path) for it in others)), None)


class _Finder:
    """Also the loader, both of a replaced module and of a package for it where none is installed."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_package = any(it.startswith(f"{name}.") for it in replaced)
        if name not in replaced and (not is_package or _installed(name, path)):
            return None
        if find_spec("clbackend") is None:  # A child process may be another environment's Python.
            print(f"clbackend: not installed for {sys.executable}, so {name} stays as it is", file=sys.stderr)
            return None
        return ModuleSpec(name, cls, origin="clbackend", is_package=is_package)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        """Asks for an ordinary, empty module."""

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        name = module.__name__
        if name in replaced:
            sys.modules[name] = import_module(replaced[name])
        elif name in _VERSIONS:
            vars(module)["__version__"] = _VERSIONS[name]
