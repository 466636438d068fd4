"""ONNX Runtime as the reference for ONNX models."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clbackend.errors import UnsupportedError
from clbackend.ir.values import Array
from clbackend.substitution.finder import import_original


def onnx_runtime() -> Any:
    try:
        return import_original("onnxruntime")
    except ImportError as error:
        raise UnsupportedError(
            "comparing needs ONNX Runtime: run pip install '.[verify]' in a clone of clbackend"
        ) from error


def session_for(content: bytes, path: Path | None = None, *, optimizes: bool = False) -> Any:
    """`path` is that of the model's file, beside which its external data lies."""
    runtime = onnx_runtime()
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # Without VNNI, its faster product of bytes saturates.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if path is not None:
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(path.parent)
        )
    if not optimizes:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(content, options, ["CPUExecutionProvider"])


class OnnxSession:
    """Gives the tensors that are `wanted`, by name, whether or not the model has them as outputs."""

    def __init__(self, content: bytes, path: Path | None, wanted: Sequence[str], optimizes: bool) -> None:
        import onnx

        model = onnx.ModelProto.FromString(content)
        inner = set(wanted) - {it.name for it in model.graph.output}
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, sorted(inner)))
        self._wanted, self._session = (
            list(wanted),
            session_for(model.SerializeToString(), path, optimizes=optimizes),
        )

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        feed = {port.name: it for port, it in zip(self._session.get_inputs(), inputs, strict=True)}
        return list(self._session.run(self._wanted, feed))
