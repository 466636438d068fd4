"""ONNX Runtime as the judge of ONNX models, with its graph optimization off. With it on, it is the peer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clbackend.api.network import Network
from clbackend.child import Child, ChildError
from clbackend.errors import UnsupportedError
from clbackend.importers.onnx.file import OnnxFile
from clbackend.ir.dtypes import kind_of
from clbackend.ir.values import FLOAT16, INT8, Array
from clbackend.substitution.originals import import_onnx_runtime
from clbackend.verification.judge import Reference, Tensors

_DRAWING = ("Bernoulli", "Multinomial", "Random")
# The positions of the weights and of their zero points.
_BYTE_PRODUCTS = {
    **dict.fromkeys(("QGemm", "QLinearConv", "QLinearMatMul"), (3, 5)),
    "DynamicQuantizeLSTM": (1, 9, 2, 11),
    "DynamicQuantizeMatMul": (1, 3),
    "MatMulInteger": (1, 3),
    "MatMulIntegerToFloat": (1, 5),
    "QAttention": (1, 7),
}
_QUANTIZING = ("DynamicQuantizeLSTM", "DynamicQuantizeMatMul", "QuantizeLinear", "Round")


@dataclass(frozen=True, eq=False)
class _Run:
    names: Mapping[int, str]  # Of the tensors that it gives, whether or not the model has them as outputs.
    rounded: frozenset[str] = frozenset()  # The halves that operators must read as they are given.
    optimizes: bool = False


class OnnxReference(Reference):
    def __init__(self, network: Network) -> None:
        onnx_runtime()  # If it is missing, say so before any kernel is built.
        file = network.file
        assert isinstance(file, OnnxFile)
        self._file, main, function = file, file.subgraphs[0], network.graphs.module.functions[0]
        drawn = {at for it in main.operators if it.name.startswith(_DRAWING) for at in it.outputs}
        self.writers = {
            index: operation.label
            for operation in function.operations
            for index in operation.outputs
            if index < len(main.tensors) and main.tensors[index].name and index not in drawn
        }
        self.tolerances = {}
        self.has_floats = any(it.dtype and kind_of(it.dtype) == "f" for it in main.tensors)
        self.requantizes = any(
            it.name.endswith(_QUANTIZING) or it.options.get("accuracy_level") == 4
            for graph in file.subgraphs
            for it in graph.operators
        )
        outputs = {at: it.name for at, it in zip(main.outputs, file.interface.outputs, strict=True)}
        everything = {it: main.tensors[it].name for it in self.writers} | outputs
        halves = frozenset(name for it, name in everything.items() if main.tensors[it].dtype == FLOAT16)
        self._by_operator = _Run(everything, halves)
        self._whole, self._peer = _Run(outputs), _Run(outputs, optimizes=True)
        self._mixed = [
            main.tensors[it.outputs[0]].name
            for it in main.operators
            if (positions := _BYTE_PRODUCTS.get(it.name.rpartition(".")[2]))
            and main.tensors[it.inputs[0] or 0].dtype != INT8  # Floats are quantized to uint8.
            and main.tensors[it.inputs[positions[0]] or 0].dtype == INT8
        ]
        self._children: dict[_Run, Child] = {}

    def run(self, inputs: Sequence[Array]) -> Tensors:
        return self._run(inputs, self._by_operator)

    def run_whole(self, inputs: Sequence[Array]) -> Tensors:
        return self._run(inputs, self._whole) if self._by_operator.rounded else {}

    def run_peer(self, inputs: Sequence[Array]) -> Tensors:
        with suppress(UnsupportedError):
            return self._run(inputs, self._peer)
        return {}

    def close(self) -> None:
        for it in self._children.values():
            it.close()

    def _run(self, inputs: Sequence[Array], run: _Run) -> Tensors:
        """In a process of its own, since some models make it crash."""
        try:
            if run not in self._children:
                child = self._children[run] = Child()
                child.keep(_Session, bytes(self._file.content), self._file.path, self._mixed, run)
            return dict(zip(run.names, self._children[run].call(_Session.run, inputs), strict=True))
        except ChildError as error:
            self._children.pop(run).close()
            raise UnsupportedError(
                f"clbackend ran the model, but there is nothing to compare with: ONNX Runtime {error}"
            ) from error


def onnx_runtime() -> Any:
    try:
        return import_onnx_runtime()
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
    options.add_session_config_entry("session.x64quantprecision", "1")  # See `make_weights_unsigned`.
    if path is not None:
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(path.parent)
        )
    if not optimizes:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(content, options, ["CPUExecutionProvider"])


class _Session:
    def __init__(self, content: bytes, path: Path | None, mixed: Sequence[str], run: _Run) -> None:
        import onnx

        from clbackend.verification import onnx_edits

        model = onnx.ModelProto.FromString(content)
        for node in [it for it in model.graph.node if set(it.output) & set(mixed)]:
            onnx_edits.make_weights_unsigned(model.graph, node, _BYTE_PRODUCTS[node.op_type])
        for graph in (model.graph, *model.functions):
            onnx_edits.make_sigmoids_accurate(graph)
        onnx_edits.round_halves(model.graph, run.rounded)
        self._wanted = list(run.names.values())
        onnx_edits.add_outputs(model.graph, self._wanted)
        self._session = session_for(model.SerializeToString(), path, optimizes=run.optimizes)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        feed = {port.name: it for port, it in zip(self._session.get_inputs(), inputs, strict=True)}
        return list(self._session.run(self._wanted, feed))
