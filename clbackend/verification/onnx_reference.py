"""ONNX Runtime as the judge of ONNX models, with its graph optimization off. With it on, it is the peer."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from clbackend.api.network import Network
from clbackend.child import Child, ChildError
from clbackend.errors import UnsupportedError
from clbackend.importers.onnx.file import OnnxFile
from clbackend.ir.dtypes import kind_of
from clbackend.ir.values import INT8, UINT8, Array
from clbackend.substitution.finder import import_original
from clbackend.verification.judge import Reference, Tensors

_DRAWING = ("Bernoulli", "Multinomial", "Random")
# The positions of the weights and of their zero point.
_BYTE_PRODUCTS = {"MatMulInteger": (1, 3), "QGemm": (3, 5), "QLinearConv": (3, 5), "QLinearMatMul": (3, 5)}
_QUANTIZING = ("QuantizeLinear", "Round")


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
            it.name.endswith(_QUANTIZING) for graph in file.subgraphs for it in graph.operators
        )
        outputs = {at: it.name for at, it in zip(main.outputs, file.outputs, strict=True)}
        self._names = {False: {it: main.tensors[it].name for it in self.writers} | outputs, True: outputs}
        self._mixed = [
            main.tensors[it.outputs[0]].name
            for it in main.operators
            if (positions := _BYTE_PRODUCTS.get(it.name.rpartition(".")[2]))
            and [main.tensors[it.inputs[at] or 0].dtype for at in (0, positions[0])] == [UINT8, INT8]
        ]
        self._children: dict[bool, Child] = {}

    def run(self, inputs: Sequence[Array]) -> Tensors:
        return self._run(inputs, optimizes=False)

    def run_peer(self, inputs: Sequence[Array]) -> Tensors:
        with suppress(UnsupportedError):
            return self._run(inputs, optimizes=True)
        return {}

    def close(self) -> None:
        for it in self._children.values():
            it.close()

    def _run(self, inputs: Sequence[Array], optimizes: bool) -> Tensors:
        """In a process of its own, since some models make it crash."""
        names = self._names[optimizes]
        try:
            if optimizes not in self._children:
                child = self._children[optimizes] = Child()
                child.keep(
                    _Session,
                    bytes(self._file.content),
                    self._file.path,
                    [*names.values()],
                    self._mixed,
                    optimizes,
                )
            return dict(zip(names, self._children[optimizes].call(_Session.run, inputs), strict=True))
        except ChildError as error:
            self._children.pop(optimizes).close()
            raise UnsupportedError(
                f"clbackend ran the model, but there is nothing to compare with: ONNX Runtime {error}"
            ) from error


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
    options.add_session_config_entry("session.x64quantprecision", "1")  # See `_make_weights_unsigned`.
    if path is not None:
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(path.parent)
        )
    if not optimizes:
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(content, options, ["CPUExecutionProvider"])


class _Session:
    """Gives the tensors that are `wanted`, by name, whether or not the model has them as outputs."""

    def __init__(
        self, content: bytes, path: Path | None, wanted: Sequence[str], mixed: Sequence[str], optimizes: bool
    ) -> None:
        import onnx

        model = onnx.ModelProto.FromString(content)
        for node in [it for it in model.graph.node if set(it.output) & set(mixed)]:
            _make_weights_unsigned(model.graph, node)
        inner = set(wanted) - {it.name for it in model.graph.output}
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, sorted(inner)))
        self._wanted, self._session = (
            list(wanted),
            session_for(model.SerializeToString(), path, optimizes=optimizes),
        )

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        feed = {port.name: it for port, it in zip(self._session.get_inputs(), inputs, strict=True)}
        return list(self._session.run(self._wanted, feed))


def _make_weights_unsigned(graph: Any, node: Any) -> None:
    """Without VNNI, ONNX Runtime's sums of uint8 times int8 saturate. Those of two uint8 are exact."""
    from onnx import TensorProto, helper

    prefix = f"{node.output[0]} unsigned"
    graph.initializer.append(helper.make_tensor(half := f"{prefix} 128", TensorProto.INT32, (), [128]))
    node.input.extend([""] * (4 - len(node.input)))
    for position in _BYTE_PRODUCTS[node.op_type]:
        wide, moved, unsigned = (f"{prefix} {position} {step}" for step in range(3))
        if given := node.input[position]:
            graph.node.append(helper.make_node("Cast", [given], [wide], to=TensorProto.INT32))
            graph.node.append(helper.make_node("Add", [wide, half], [moved]))
        graph.node.append(
            helper.make_node("Cast", [moved if given else half], [unsigned], to=TensorProto.UINT8)
        )
        node.input[position] = unsigned
