"""Running a model beside the reference, and finding the first operator that differs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from clbackend import tolerance
from clbackend.api.context import Context
from clbackend.api.network import Network
from clbackend.execution.model import CompiledModel
from clbackend.ir.dtypes import kind_of
from clbackend.ir.values import Array
from clbackend.text import printable
from clbackend.verification.isolation import isolated
from clbackend.verification.judge import Tensors
from clbackend.verification.litert_reference import LiteRTReference
from clbackend.verification.onnx_reference import OnnxReference

# For outputs of models that quantize computed floats again, where one flipped rounding grows.
_REQUANTIZED_ERROR = 2e-2
# A model that is ill-conditioned for the reference's own fast path is so for us too.
_TIMES_PEER = 4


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
        self._main = network.file.subgraphs[0]
        self._reference = reference = (OnnxReference if network.file.format == "onnx" else LiteRTReference)(
            network
        )
        self._writers, self._general = reference.writers, reference.general
        self._fused = network.on(context)
        self._unfused = network.on(context, keeps_every_tensor=True)
        self._isolated: CompiledModel | None = None

    def close(self) -> None:
        """End the reference's processes."""
        self._reference.close()

    def compare(self, inputs: Sequence[Array]) -> Report:
        """One inference of the main graph."""
        # Ours run first, since they say what is wrong with bad inputs.
        outputs = dict(zip(self._main.outputs, self._fused.run(0, inputs).arrays, strict=True))
        ours, computed = _run(self._unfused, inputs)
        computed = [it for it in computed if it in self._writers]
        expected = self._reference.run(inputs)
        floors = dict(self._floors({**dict(zip(self._main.inputs, inputs, strict=True)), **expected}))
        differences = list(self._differences(ours, expected, {}, floors))
        is_isolated = bool(differences) and self._reference.has_floats
        # An elementwise operator can answer for each element only if it has the reference's own inputs.
        if self._reference.has_floats:
            alone = self._run_isolated(inputs, {index: expected[index] for index in computed})
            differences = list(self._differences(alone, expected, self._reference.tolerances, floors))

        peer = self._reference.run_peer(inputs)
        expected = {**expected, **self._reference.run_whole(inputs)}
        errors = [0.0]
        for index, actual in outputs.items():
            allowed = self._general
            if kind_of(actual.dtype) == "f" and actual.shape == expected[index].shape:
                errors.append(tolerance.relative_error(actual, expected[index]))
                allowed = self._output_tolerance(index, expected, peer, is_isolated)
                allowed = allowed.with_floor(floors.get(index, 0))
            if not differences and (problem := tolerance.mismatch(actual, expected[index], allowed)):
                differences.append(self._difference(index, f"in the optimized plan, {problem}"))
        return Report(differences, len(expected), max(errors), is_isolated)

    def _output_tolerance(
        self, index: int, expected: Tensors, peer: Tensors, has_drifted: bool
    ) -> tolerance.Tolerance:
        allowed = tolerance.GENERAL.through(expected[index].dtype)
        if has_drifted and self._reference.requantizes:
            allowed = allowed.at_least(_REQUANTIZED_ERROR)
        elif has_drifted:  # A float32 output is no closer than the halves that it comes from.
            allowed = allowed.through(*(it.dtype for it in expected.values()))
        if index in peer and (has_drifted or not self._reference.requantizes):
            peer_error = tolerance.relative_error(peer[index], expected[index])
            if math.isfinite(peer_error):
                allowed = allowed.at_least(_TIMES_PEER * peer_error)
        return allowed

    def _floors(self, known: Tensors) -> Iterator[tuple[int, float]]:
        """For the results in which terms may cancel: the error that no runtime can avoid."""
        for operator in self._main.operators:
            for source, result in zip(operator.inputs[:1], operator.outputs, strict=False):
                if source is not None and source in known and result in known:
                    yield result, tolerance.floor_of(operator.name, known[source], known[result])

    def _differences(
        self,
        ours: Tensors,
        expected: Tensors,
        tolerances: Mapping[int, tolerance.Tolerance],
        floors: Mapping[int, float],
    ) -> Iterator[Difference]:
        for index in self._writers:
            allowed = tolerances.get(index, self._general).through(expected[index].dtype)
            allowed = allowed.with_floor(floors.get(index, 0))
            if problem := tolerance.mismatch(ours[index], expected[index], allowed):
                yield self._difference(index, problem)

    def _difference(self, index: int, problem: str) -> Difference:
        name = printable(self._main.tensors[index].name)
        return Difference(self._writers.get(index, "(none)"), index, name, problem)

    def _run_isolated(self, inputs: Sequence[Array], given: Tensors) -> Tensors:
        if self._isolated is None:
            file = isolated(self._network.file, {index: array.shape for index, array in given.items()})
            self._isolated = Network(file).on(self._context, keeps_every_tensor=True)
        return _run(self._isolated, [*inputs, *given.values()])[0]


def _run(compiled: CompiledModel, inputs: Sequence[Array]) -> tuple[Tensors, list[int]]:
    """Every tensor, and the indices of those that the device computed."""
    arrays, indices, calls = compiled.run(0, inputs)
    function = compiled.outline.functions[0]
    folded = {
        index: it.data
        for call in calls
        for index, it in compiled.graph_of(call).values.items()
        if it.is_constant
    }
    computed = [it for it in dict.fromkeys(indices) if it not in folded and it not in function.inputs]
    return folded | dict(zip(indices, arrays, strict=True)), computed
