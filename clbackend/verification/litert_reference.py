"""LiteRT's reference kernels as the judge of .tflite and .circle models, with XNNPACK as their peer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress

from clbackend import tolerance
from clbackend.api.network import Network
from clbackend.errors import UnsupportedError
from clbackend.importers.model_file import FileOperator, Subgraph
from clbackend.importers.tflite.structure import label_of
from clbackend.ir.values import Array
from clbackend.verification.judge import Reference, Tensors
from clbackend.verification.oracle import Oracle, OracleDiedError, fatal_operator
from clbackend.verification.reference import for_litert


class LiteRTReference(Reference):
    def __init__(self, network: Network) -> None:
        main = self._main = network.file.subgraphs[0]
        read = {*main.outputs, *(index for operator in main.operators for index in operator.inputs)}
        self.writers = {
            index: label_of(position, operator)
            for position, operator in enumerate(main.operators)
            for index in operator.outputs
            # LiteRT does not compute those results of a loop that nothing reads.
            if main.tensors[index].dtype is not None and (operator.name != "WHILE" or index in read)
        }
        self.tolerances = {
            index: tolerance.of_operator(operator.name)
            for operator in main.operators
            for index in operator.outputs
        }
        # Complex numbers are exact, unless a transform may have made them.
        has_spectra = any(it.name == "RFFT2D" for graph in network.file.subgraphs for it in graph.operators)
        self.general = tolerance.SPECTRUM if has_spectra else tolerance.GENERAL
        content = self._content = for_litert(network.file)
        self._oracle = Oracle(content)
        kinds = {_kind(main, index) for index in self.writers}
        self.has_floats = "float" in kinds
        self.requantizes = any(_quantizes_floats(main, operator, self.writers) for operator in main.operators)
        has_peer = self.has_floats and (self.requantizes or "quantized" not in kinds)
        self._xnnpack = Oracle(content, xnnpack=True) if has_peer else None

    def run(self, inputs: Sequence[Array]) -> Tensors:
        try:
            return self._oracle.run(inputs, {*self.writers, *self._main.outputs})
        except OracleDiedError as error:
            operators = self._main.operators
            position = fatal_operator(self._content, len(operators), inputs)
            where = "" if position is None else f" in operator {label_of(position, operators[position])}"
            raise UnsupportedError(
                f"clbackend ran the model, but there is nothing to compare with: LiteRT {error}{where}"
            ) from error

    def run_peer(self, inputs: Sequence[Array]) -> Tensors:
        with suppress(UnsupportedError):
            if self._xnnpack is not None:
                return self._xnnpack.run(inputs, self._main.outputs)
        return {}

    def close(self) -> None:
        for oracle in filter(None, (self._oracle, self._xnnpack)):
            oracle.close()


def _kind(subgraph: Subgraph, index: int) -> str:
    tensor = subgraph.tensors[index]
    if tensor.quant:
        return "quantized"
    return "float" if "FLOAT" in tensor.type_name or "COMPLEX" in tensor.type_name else "plain"


def _quantizes_floats(subgraph: Subgraph, operator: FileOperator, computed: Mapping[int, str]) -> bool:
    """QUANTIZE does so openly; a hybrid operator, which has quantized weights, does so within."""
    inputs = [index for index in operator.inputs if index is not None]
    takes_floats = any(_kind(subgraph, it) == "float" and not subgraph.tensors[it].contents for it in inputs)
    if operator.name == "QUANTIZE":
        return takes_floats and inputs[0] in computed
    return takes_floats and any(_kind(subgraph, it) == "quantized" for it in inputs)
