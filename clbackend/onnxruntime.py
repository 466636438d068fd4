"""What the package `onnxruntime` exports."""

from __future__ import annotations

from clbackend.api.session import InferenceSession, ModelMetadata, NodeArg
from clbackend.api.session_options import (
    PROVIDER,
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
__version__ = "1.32.0"  # The release whose interface this has.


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


def disable_telemetry_events() -> None:
    """There are none."""
