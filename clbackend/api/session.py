"""ONNX Runtime's `InferenceSession`, on a model of ours."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from clbackend.api.context import Context, Opening
from clbackend.api.model import Model, let_scalars_have_any_shape, start_donating
from clbackend.api.network import Network
from clbackend.api.session_binding import IOBinding
from clbackend.api.session_errors import BadCallError, FailedError, MissingModelError, as_onnx_runtimes
from clbackend.api.session_files import write_promised_files
from clbackend.api.session_options import PROVIDER, RunOptions, SessionOptions, own_options
from clbackend.api.session_ports import Ports
from clbackend.api.session_values import OrtValue
from clbackend.api.tensor import Tensor, inherited_checks, settle
from clbackend.errors import ModelError
from clbackend.importers.onnx.interface import DeclaredValue
from clbackend.importers.source import ModelSource, PathOrBytes
from clbackend.ir.values import Array
from clbackend.text import printable
from clbackend.threads import cached_property

if TYPE_CHECKING:
    from concurrent.futures import Executor

log = logging.getLogger("clbackend")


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
        **more: Any,
    ) -> None:
        # Programs read these, private as they are, and the other names of ONNX Runtime's below.
        self._model_path = (
            os.fsdecode(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        )
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._sess_options = self._sess_options_initial = own_options(sess_options)
        if self._model_path is not None and not os.path.exists(self._model_path):
            path = printable(self._model_path, limit=400)
            raise MissingModelError(f"{path}: cannot be read: No such file or directory")
        with as_onnx_runtimes:
            if (source := ModelSource(path_or_bytes)).format != "onnx":
                raise ModelError(f"this is a .{source.format} model; use clb.load, or clb.Interpreter")
            opening, network = Opening(context), Network(source)
            assert network.interface is not None
            file = self._file = network.interface
            self._model = opening.make(lambda opened: Model(network, opened))
        write_promised_files(path_or_bytes, self._sess_options, **more)
        let_scalars_have_any_shape(self._model)
        self._ports = Ports(file.inputs, file.outputs, self._model)
        self._inputs_meta, self._outputs_meta = self._described(file.inputs), self._described(file.outputs)
        self._providers, self._provider_options = self.get_providers(), self.get_provider_options()
        self._model_meta, self._enable_fallback = self.get_modelmeta(), True

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Array]:
        """Gives new arrays for those outputs, or with None for all."""
        _check_not_terminated(run_options)
        positions = self._ports.positions(output_names)
        with as_onnx_runtimes:
            results = self._model(*self._ports.arguments(input_feed))
            return [np.asarray(results[it]) for it in positions]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback` with the outputs, `user_data`, and an error's message or ""."""
        self._ports.check_feed(feed := dict(input_feed))

        def run_and_report() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, message)
            except Exception:
                log.exception("the callback of run_async has raised")

        self._workers.submit(run_and_report)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """The outputs stay on the device."""
        _check_not_terminated(run_options)
        with as_onnx_runtimes:
            return [OrtValue(it) for it in self._start(output_names, input_dict_ort_values)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        _check_not_terminated(run_options)
        if iobinding._session is not self:
            raise BadCallError("the IOBinding belongs to another session")
        with as_onnx_runtimes:
            iobinding._run()

    def get_inputs(self) -> list[NodeArg]:
        return self._described(self._file.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return self._described(self._file.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return []

    def get_modelmeta(self) -> ModelMetadata:
        about = self._file.about
        return ModelMetadata(**{**about, "custom_metadata_map": dict(about["custom_metadata_map"])})

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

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

    def end_profiling(self) -> str:
        """No file's name, since none is written."""
        return ""

    @cached_property
    def _workers(self) -> Executor:
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(thread_name_prefix="clbackend")

    def _described(self, ports: Sequence[DeclaredValue]) -> list[NodeArg]:
        lengths: Mapping[Any, int] = self._sess_options._lengths
        return [NodeArg(port.name, port.type, [lengths.get(it, it) for it in port.shape]) for port in ports]

    def _start(
        self, output_names: Sequence[str] | None, feed: Mapping[str, Any], donated: Iterable[str] = ()
    ) -> list[Tensor]:
        """The `donated` inputs may be overwritten.

        It waits only for a model that can meet bad data, since programs expect that error from the run.
        """
        ports, context = self._ports, self._model.context
        positions = ports.positions(output_names)
        results = start_donating(self._model, ports.arguments(feed), ports.input_positions(donated))
        wanted = [results[it] for it in positions]
        if checks := inherited_checks(context, wanted):
            settle(context, checks)
        return wanted


def _check_not_terminated(run_options: RunOptions | None) -> None:
    if run_options is not None and run_options.terminate:
        raise FailedError("the run was refused, since its RunOptions has `terminate` set")
