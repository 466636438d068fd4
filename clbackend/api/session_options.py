"""ONNX Runtime's options. Programs may set and read them, and few change anything here."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, NoReturn

from clbackend.api.session_errors import BadCallError, RefusedError

# The one that every program expects to find, whatever device it then runs on.
PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass
class _Options:
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise BadCallError(f"{type(self).__name__} has no entry {key!r}")
        return self._entries[key]


@dataclass
class SessionOptions(_Options):
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _lengths: dict[str, int] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entry(key)

    def add_free_dimension_override_by_name(self, name: str, length: int) -> None:
        """The session's inputs and outputs then show this length."""
        self._lengths[name] = length

    def add_free_dimension_override_by_denotation(self, denotation: str, length: int) -> None:
        """Changes nothing."""

    def register_custom_ops_library(self, path: str) -> None:
        """Loads nothing, so its operators must be defined with `clb.custom_operator`."""

    def add_provider(self, provider_name: str, provider_options: Any) -> None:
        """Changes nothing."""

    def add_provider_for_devices(self, ep_devices: Any, provider_options: Any) -> None:
        """Changes nothing."""

    def set_provider_selection_policy(self, policy: Any) -> None:
        """Changes nothing."""

    def has_providers(self) -> bool:
        return False

    def add_initializer(self, name: str, ort_value: Any) -> NoReturn:
        self.add_external_initializers([name], [ort_value])

    def add_external_initializers(self, names: Any, ort_values: Any) -> NoReturn:
        raise RefusedError("an initializer cannot be overridden; store its contents in the model")


@dataclass
class RunOptions(_Options):
    terminate: bool = False  # A run that starts with it set is refused.
    only_execute_path_to_fetches: bool = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entry(key)


def own_options(given: Any) -> SessionOptions:
    """A program may have made ONNX Runtime's, or none."""
    if isinstance(given, SessionOptions):
        return given
    names = [it.name for it in fields(SessionOptions)]
    return SessionOptions(**{name: getattr(given, name) for name in names if hasattr(given, name)})
