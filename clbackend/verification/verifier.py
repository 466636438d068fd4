"""Running a model beside the reference, and finding the first operator that differs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from clbackend import tolerance
from clbackend.api.context import Context
from clbackend.api.network import Network
from clbackend.errors import UnsupportedError
from clbackend.execution.model import CompiledModel
from clbackend.importers.model_file import FileOperator, Subgraph
from clbackend.importers.tflite.structure import label_of
from clbackend.ir.dtypes import kind_of
from clbackend.ir.values import Array
from clbackend.text import printable
from clbackend.verification.isolation import isolated
from clbackend.verification.oracle import Oracle, OracleDiedError, fatal_operator
from clbackend.verification.reference import for_litert

Tensors = Mapping[int, Array]  # By the file's index.

# For outputs of models that quantize computed floats again, where one flipped rounding grows.
_REQUANTIZED_ERROR = 2e-2
# A model that is ill-conditioned for XNNPACK is so for us too.
_TIMES_XNNPACK = 4


@dataclass(frozen=True)
class Difference:
    operator: str  # Its position and name: "12 CONV_2D".
    tensor: int
    name: str
    problem: str

    def __str__(self) -> str:
        return f"operator {self.operator} differs in tensor {self.tensor} ({self.name}): {self.problem}"


@dataclass(frozen=True)
class Report:
    differences: Sequence[Difference]  # In the order that operators run; empty if the model agrees.
    tensors: int  # How many were compared.
    output_error: float  # The largest in a float output, as `tolerance.relative_error` measures it.
    # Whether rounding errors grew along the model, so that operators were judged on the reference's inputs.
    is_isolated: bool


class Verifier:
    """Compares every tensor of an unfused plan, and the outputs of the usual one. State carries over."""

    def __init__(self, network: Network, context: Context) -> None:
        self._network, self._context = network, context
        main = self._main = network.file.subgraphs[0]
        read = {*main.outputs, *(index for operator in main.operators for index in operator.inputs)}
        self._writers = {
            index: label_of(position, operator)
            for position, operator in enumerate(main.operators)
            for index in operator.outputs
            # LiteRT does not compute those results of a loop that nothing reads.
            if main.tensors[index].dtype is not None and (operator.name != "WHILE" or index in read)
        }
        self._tolerances = {
            index: tolerance.of_operator(operator.name)
            for operator in main.operators
            for index in operator.outputs
        }
        # Complex numbers are exact, unless a transform may have made them.
        has_spectra = any(it.name == "RFFT2D" for graph in network.file.subgraphs for it in graph.operators)
        self._general = tolerance.SPECTRUM if has_spectra else tolerance.GENERAL
        content = self._content = for_litert(network.file)
        self._reference = Oracle(content)
        self._fused = network.on(context)
        self._unfused = network.on(context, keeps_every_tensor=True)
        self._isolated: CompiledModel | None = None
        kinds = {_kind(main, index) for index in self._writers}
        self._has_floats = "float" in kinds
        self._requantizes = any(
            _quantizes_floats(main, operator, self._writers) for operator in main.operators
        )
        has_peer = self._has_floats and (self._requantizes or "quantized" not in kinds)
        self._xnnpack = Oracle(content, xnnpack=True) if has_peer else None

    def close(self) -> None:
        """End LiteRT's processes."""
        for oracle in filter(None, (self._reference, self._xnnpack)):
            oracle.close()

    def compare(self, inputs: Sequence[Array]) -> Report:
        """One inference of the main graph."""
        # Ours run first, since they say what is wrong with bad inputs.
        outputs = dict(zip(self._main.outputs, self._fused.run(0, inputs).arrays, strict=True))
        ours, computed = _run(self._unfused, inputs)
        computed = [it for it in computed if it in self._writers]
        expected = self._run_reference(inputs)
        differences = list(self._differences(ours, expected, {}))
        is_isolated = bool(differences) and self._has_floats
        # An elementwise operator can answer for each element only if it has the reference's own inputs.
        if self._has_floats:
            alone = self._run_isolated(inputs, {index: expected[index] for index in computed})
            differences = list(self._differences(alone, expected, self._tolerances))

        peer = self._run_xnnpack(inputs)
        errors = [0.0]
        for index, actual in outputs.items():
            allowed = self._general
            if kind_of(actual.dtype) == "f" and actual.shape == expected[index].shape:
                errors.append(tolerance.relative_error(actual, expected[index]))
                allowed = self._output_tolerance(index, expected, peer, is_isolated)
            if not differences and (problem := tolerance.mismatch(actual, expected[index], allowed)):
                differences.append(self._difference(index, f"in the optimized plan, {problem}"))
        return Report(differences, len(expected), max(errors), is_isolated)

    def _output_tolerance(
        self, index: int, expected: Tensors, peer: Tensors, has_drifted: bool
    ) -> tolerance.Tolerance:
        allowed = tolerance.GENERAL.through(expected[index].dtype)
        if has_drifted and self._requantizes:
            allowed = allowed.at_least(_REQUANTIZED_ERROR)
        elif has_drifted:  # A float32 output is no closer than the halves that it comes from.
            allowed = allowed.through(*(it.dtype for it in expected.values()))
        if index in peer and (has_drifted or not self._requantizes):
            peer_error = tolerance.relative_error(peer[index], expected[index])
            if math.isfinite(peer_error):
                allowed = allowed.at_least(_TIMES_XNNPACK * peer_error)
        return allowed

    def _differences(
        self, ours: Tensors, expected: Tensors, tolerances: Mapping[int, tolerance.Tolerance]
    ) -> Iterator[Difference]:
        for index in self._writers:
            allowed = tolerances.get(index, self._general).through(expected[index].dtype)
            if problem := tolerance.mismatch(ours[index], expected[index], allowed):
                yield self._difference(index, problem)

    def _difference(self, index: int, problem: str) -> Difference:
        name = printable(self._main.tensors[index].name)
        return Difference(self._writers.get(index, "(none)"), index, name, problem)

    def _run_reference(self, inputs: Sequence[Array]) -> Tensors:
        try:
            return self._reference.run(inputs, {*self._writers, *self._main.outputs})
        except OracleDiedError as error:
            operators = self._main.operators
            position = fatal_operator(self._content, len(operators), inputs)
            where = "" if position is None else f" in operator {label_of(position, operators[position])}"
            raise UnsupportedError(
                f"clbackend ran the model, but there is nothing to compare with: LiteRT {error}{where}"
            ) from error

    def _run_isolated(self, inputs: Sequence[Array], given: Tensors) -> Tensors:
        if self._isolated is None:
            file = isolated(self._network.file, {index: array.shape for index, array in given.items()})
            self._isolated = Network(file).on(self._context, keeps_every_tensor=True)
        return _run(self._isolated, [*inputs, *given.values()])[0]

    def _run_xnnpack(self, inputs: Sequence[Array]) -> Tensors:
        with suppress(UnsupportedError):
            if self._xnnpack is not None:
                return self._xnnpack.run(inputs, self._main.outputs)
        return {}


def _run(compiled: CompiledModel, inputs: Sequence[Array]) -> tuple[Tensors, list[int]]:
    """Every tensor, and the indices of those that the device computed."""
    arrays, indices, calls = compiled.run(0, inputs)
    function = compiled.graphs.functions[0]
    folded = {index: it.data for call in calls for index, it in call.graph.values.items() if it.is_constant}
    computed = [it for it in dict.fromkeys(indices) if it not in folded and it not in function.inputs]
    return folded | dict(zip(indices, arrays, strict=True)), computed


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
