"""What the package `onnxruntime` exports."""

from __future__ import annotations

from typing import Any

from clbackend.api.session import InferenceSession, ModelMetadata, NodeArg
from clbackend.api.session_binding import IOBinding
from clbackend.api.session_options import (
    PROVIDER,
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from clbackend.api.session_values import OrtValue
from clbackend.onnxruntime import capi as capi
from clbackend.substitution.finder import VERSIONS

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
__version__ = VERSIONS["onnxruntime"]


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"clbackend, with the interface of ONNX Runtime {__version__}"


def get_available_providers() -> list[str]:
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    """Whatever the device: to programs, "GPU" promises CUDA."""
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Changes nothing. Our messages go to the logger `clbackend`."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Changes nothing."""


def set_seed(seed: int) -> None:
    """Changes nothing: a random operator takes its seed from the file."""


def preload_dlls(*_: Any, **__: Any) -> None:
    """We need none of CUDA's libraries."""


def disable_telemetry_events() -> None:
    """There are none."""


def enable_telemetry_events() -> None:
    """There are none."""
