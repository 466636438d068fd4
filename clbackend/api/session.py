"""ONNX Runtime's `InferenceSession`, on a model of ours."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clbackend.api.context import Context, resolve
from clbackend.api.model import Model
from clbackend.api.network import Network
from clbackend.api.session_options import PROVIDER, RunOptions, SessionOptions
from clbackend.errors import DeviceError, ModelError, ShapeError
from clbackend.importers.onnx.file import OnnxFile, Port
from clbackend.importers.reader import PathOrBytes, read_model
from clbackend.ir.values import Array
from clbackend.text import printable


@dataclass(frozen=True)
class NodeArg:
    """An input or output. In `shape`, a free length is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """Runs an ONNX model on an OpenCL device, whatever `providers` are asked for. Threads may share it."""

    def __init__(
        self,
        path_or_bytes: PathOrBytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        context: Context | None = None,
        **_: Any,
    ) -> None:
        if not isinstance(file := read_model(path_or_bytes), OnnxFile):
            raise ModelError(f"this is a .{file.format} model; use clb.load, or clb.Interpreter")
        self._file, self._options, network = file, sess_options or SessionOptions(), Network(file)
        self._model = Model(network, resolve(context))
        self._positions = {it.name: position for position, it in enumerate(file.outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """Gives new arrays for those outputs, or with None for all."""
        if run_options is not None and run_options.terminate:
            raise DeviceError("the run was refused, since its RunOptions has `terminate` set")
        inputs = self._file.inputs
        if len(input_feed) != len(inputs) or not all(it.name in input_feed for it in inputs):
            raise ShapeError(f"the inputs are {_listed(it.name for it in inputs)}, not {_listed(input_feed)}")
        if unknown := [it for it in output_names or () if it not in self._positions]:
            raise ShapeError(f"the outputs are {_listed(self._positions)}, not {_listed(unknown)}")
        results = self._model(*[_checked(input_feed[it.name], it) for it in inputs])
        positions = [self._positions[it] for it in output_names] if output_names else range(len(results))
        return [np.asarray(results[it]) for it in positions]

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg(it.name, it.type, list(it.shape)) for it in self._file.inputs]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg(it.name, it.type, list(it.shape)) for it in self._file.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return []

    def get_modelmeta(self) -> ModelMetadata:
        about = self._file.about
        return ModelMetadata(**{**about, "custom_metadata_map": dict(about["custom_metadata_map"])})

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {}}

    def set_providers(self, providers: Sequence[Any] | None = None, provider_options: Any = None) -> None:
        """Changes nothing."""

    def disable_fallback(self) -> None:
        """Changes nothing."""

    def enable_fallback(self) -> None:
        """Changes nothing."""


def _checked(given: Any, port: Port) -> Any:
    """`clb.load` lets any length change, but ONNX Runtime only a symbolic one."""
    shape = np.shape(given)
    if any(type(fixed) is int and fixed != it for fixed, it in zip(port.shape, shape, strict=False)):
        raise ShapeError(
            f"input '{printable(port.name)}' must have shape {list(port.shape)}, not {list(shape)}"
        )
    return given


def _listed(names: Any) -> str:
    return ", ".join(f"'{printable(str(it))}'" for it in names) or "none"
