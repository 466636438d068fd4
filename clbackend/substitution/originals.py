"""The installed ONNX Runtime, for our own ends."""

from __future__ import annotations

from types import ModuleType

from clbackend.runtime.process import default_environment
from clbackend.substitution.finder import import_original


def import_onnx_runtime() -> ModuleType:
    """Without its telemetry, since the user has not chosen to run it."""
    with default_environment({"ORT_DISABLE_TELEMETRY": "1"}):
        return import_original("onnxruntime")
