"""The options of a session that promise a file."""

from __future__ import annotations

import warnings
from typing import Any

from clbackend.api.session_errors import FailedError
from clbackend.api.session_options import PROVIDER, GraphOptimizationLevel, SessionOptions
from clbackend.substitution.originals import import_onnx_runtime


def write_promised_files(source: object, options: SessionOptions, **more: Any) -> None:
    """`more` is what else the session was given."""
    if options.enable_profiling:
        _warn("enable_profiling", "use `clbackend bench --profile` instead")
    if options._entries.get("ep.context_enable") == "1":
        _warn("ep.context_enable", "compiled kernels are kept in clbackend's own cache")
    if options.optimized_model_filepath:
        try:
            runtime = import_onnx_runtime()
        except ImportError:
            _warn("optimized_model_filepath", "that takes ONNX Runtime's optimizer, which is not installed")
        else:
            _optimize(runtime, source, options, **more)


def _optimize(runtime: Any, source: object, options: SessionOptions, **more: Any) -> None:
    theirs = runtime.SessionOptions()
    theirs.optimized_model_filepath = options.optimized_model_filepath
    # The levels above write operators that only their CPU provider has, and programs load this file next.
    level = min(int(options.graph_optimization_level), GraphOptimizationLevel.ORT_ENABLE_EXTENDED.value)
    theirs.graph_optimization_level = runtime.GraphOptimizationLevel(level)
    for key, value in options._entries.items():
        theirs.add_session_config_entry(key, value)
    for name, length in options._lengths.items():
        theirs.add_free_dimension_override_by_name(name, length)
    try:
        runtime.InferenceSession(source, theirs, [PROVIDER], **more)
    except Exception as error:  # Its classes have no other base, and are not those that the program knows.
        raise FailedError(f"ONNX Runtime could not write the optimized model: {error}") from error


def _warn(option: str, reason: str) -> None:
    warnings.warn(f"clbackend writes no file for {option}: {reason}", RuntimeWarning, stacklevel=4)
