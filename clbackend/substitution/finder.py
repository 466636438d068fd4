"""The import hook that gives our modules under other runtimes' names.

Python processes load this file as they start, so it imports only the standard library. NumPy must wait until
the program asks for it, since programs set its thread counts first.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

VARIABLE = "CLBACKEND_SUBSTITUTE"  # The packages, with commas between them.

_INTERPRETER = ["clbackend.interpreter"]
_COMPILED_MODEL = ["clbackend.compiled_model"]
_SESSION = ["clbackend.onnxruntime"]
_SESSION_AND_ERRORS = [*_SESSION, "clbackend.onnxruntime.capi.onnxruntime_pybind11_state"]

# By package: each of its modules that is replaced, and ours whose names it gets.
REPLACEMENTS: dict[str, dict[str, list[str]]] = {
    "ai_edge_litert": {
        "ai_edge_litert.compiled_model": _COMPILED_MODEL,
        "ai_edge_litert.cpu_kernel_mode": _COMPILED_MODEL,
        "ai_edge_litert.cpu_options": _COMPILED_MODEL,
        "ai_edge_litert.environment": _COMPILED_MODEL,
        "ai_edge_litert.gpu_options": _COMPILED_MODEL,
        "ai_edge_litert.hardware_accelerator": _COMPILED_MODEL,
        "ai_edge_litert.interpreter": _INTERPRETER,
        "ai_edge_litert.options": _COMPILED_MODEL,
        "ai_edge_litert.tensor_buffer": _COMPILED_MODEL,
    },
    "onnxruntime": {
        "onnxruntime": _SESSION,
        "onnxruntime.capi": [],
        "onnxruntime.capi._pybind_state": _SESSION_AND_ERRORS,
        "onnxruntime.capi.onnxruntime_inference_collection": _SESSION,
        "onnxruntime.capi.onnxruntime_pybind11_state": _SESSION_AND_ERRORS,
    },
    "tensorflow": {"tensorflow.lite.python.interpreter": _INTERPRETER},
    "tflite_runtime": {"tflite_runtime.interpreter": _INTERPRETER},
}
# The packages that need not be installed, and the release whose interface ours has. Programs that find
# TensorFlow expect all of it.
VERSIONS = {"ai_edge_litert": "2.4.1", "onnxruntime": "1.32.0", "tflite_runtime": "2.14.0"}

replaced: dict[str, list[str]] = {}
_originals: dict[str, ModuleType] = {}  # The installed modules of those names that have been imported.


def install(packages: Iterable[str]) -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    for package in packages:
        added = {name: ours for name, ours in REPLACEMENTS.get(package, {}).items() if name not in replaced}
        replaced.update(added)
        _originals.update(imported := _exchange(added, {}))
        for name in imported:
            import_module(name)


def import_original(name: str) -> ModuleType:
    """The installed module, even if ours has taken its name."""
    if name not in replaced:
        return import_module(name)
    if name not in _originals:
        # It imports others of its package, and must get the installed ones of those too.
        hidden = {it: replaced.pop(it) for it in list(replaced) if _package_of(it) == _package_of(name)}
        ours = _exchange(hidden, _originals)
        try:
            import_module(name)
        finally:
            _originals.update(_exchange(hidden, ours))
            replaced.update(hidden)
    return _originals[name]


def _exchange(names: Mapping[str, object], modules: Mapping[str, ModuleType]) -> dict[str, ModuleType]:
    """Give these names to `modules`, or to none. Returns the modules that had them."""
    taken = {name: sys.modules.pop(name) for name in names if sys.modules.get(name)}
    for name in names:
        parent, _, child = name.rpartition(".")
        attributes = vars(sys.modules[parent]) if parent not in names and sys.modules.get(parent) else {}
        if name in modules:
            sys.modules[name] = attributes[child] = modules[name]
        else:
            attributes.pop(child, None)
    return taken


def _package_of(name: str) -> str:
    return name.partition(".")[0]


def _installed(name: str, path: Sequence[str] | None = None) -> ModuleSpec | None:
    others = (it for it in sys.meta_path if it is not _Finder and hasattr(it, "find_spec"))
    return next(filter(None, (it.find_spec(name, path) for it in others)), None)


def _original_attribute(module: str, name: str) -> object:
    """What ours lacks, such as the functions that ONNX Runtime's quantizer calls."""
    if not name.startswith("_") and _installed(_package_of(module)):
        try:
            return getattr(import_original(module), name)
        except (AttributeError, ImportError):
            pass
    raise AttributeError(f"module {module!r} has no attribute {name!r} under clbackend")


class _Finder:
    """Also the loader, both of a replaced module and of a package for it where none is installed."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_package = any(it.startswith(f"{name}.") for it in replaced)
        if name not in replaced and not (is_package and name in VERSIONS and not _installed(name)):
            return None
        if find_spec("clbackend") is None:  # A child process may be another environment's Python.
            print(f"clbackend: not installed for {sys.executable}, so {name} stays as it is", file=sys.stderr)
            return None
        original = _installed(name, path)
        origin = (original and original.origin) or __file__
        spec = ModuleSpec(name, cls, origin=origin, is_package=is_package)  # type: ignore[arg-type]
        spec.has_location = True
        if is_package and original:  # Its other modules stay its own.
            spec.submodule_search_locations = original.submodule_search_locations
        return spec

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        """Asks for an ordinary, empty module."""

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        name, attributes = module.__name__, vars(module)
        if name in VERSIONS:
            attributes["__version__"] = VERSIONS[name]
        if name not in replaced:
            return
        for ours in map(import_module, replaced[name]):
            attributes.update({it: getattr(ours, it) for it in ours.__all__})
        for child in [it for it in replaced if it.rpartition(".")[0] == name]:
            import_module(child)
        attributes["__getattr__"] = partial(_original_attribute, name)

    @staticmethod
    def find_distributions(context: Any = None) -> Iterator[Any]:
        """For `importlib.metadata`. Installers ask about one folder at a time, and are told of none."""
        if getattr(context, "path", sys.path) is not sys.path:
            return
        wanted = (getattr(context, "name", None) or "").lower().replace("-", "_")
        for package in sorted({*map(_package_of, replaced)} & VERSIONS.keys()):
            if wanted in ("", package) and not _installed(package) and find_spec("clbackend"):
                from clbackend.substitution.metadata import StandIn

                yield StandIn(package, VERSIONS[package])
