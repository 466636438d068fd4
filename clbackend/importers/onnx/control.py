"""If, Loop and Scan, as the branches and loops of a Module."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from clbackend.errors import ModelError, ShapeError
from clbackend.importers.onnx.file import OnnxOperator
from clbackend.importers.onnx.node import OnnxNode, Reader, expansion
from clbackend.ir.constants import Constant
from clbackend.ir.module import Branches, Declaration, Function, Loop, Operation
from clbackend.ir.values import BOOL, INT64, DType, Value
from clbackend.ops.builder import as_value
from clbackend.ops.movement.gather import Gather
from clbackend.ops.movement.slice import Reverse

# With the attributes that are graphs. A false condition is 0, and so chooses the first.
CONTROL_FLOW = {"If": ("else_branch", "then_branch"), "Loop": ("body",), "Scan": ("body",)}


@dataclass
class _Writer:
    """Adds tensors and operations to a function, on behalf of one operator."""

    operator: OnnxOperator
    tensors: list[Declaration]
    operations: list[Operation] = field(default_factory=list)

    def declare(self, dtype: DType | None) -> int:
        self.tensors.append(Declaration(self.operator.label, (), dtype, has_rank=False))
        return len(self.tensors) - 1

    def like(self, others: Sequence[Declaration]) -> list[int]:
        self.tensors += [replace(it, contents=None) for it in others]
        return list(range(len(self.tensors) - len(others), len(self.tensors)))

    def add(
        self, read: Reader, inputs: Sequence[int | None], dtype: DType | None, output: int | None = None
    ) -> int:
        output = self.declare(dtype) if output is None else output
        action = expansion(read, self.operator, [dtype], is_final=False)
        self.operations.append(Operation(self.operator.label, tuple(inputs), (output,), action))
        return output


class ControlFlow:
    """A loop carries its count of turns, its limit and its body's other inputs.

    Each of the body's scan outputs is a stack.
    """

    def __init__(self, functions: dict[int, Function], first_number: int) -> None:
        self._functions, self._next_number = functions, first_number

    def operations(self, operator: OnnxOperator, tensors: list[Declaration]) -> list[Operation]:
        writer = _Writer(operator, tensors)
        bodies = tuple(operator.options[it] for it in CONTROL_FLOW[operator.name])
        own = len(operator.inputs) - operator.captured
        required = operator.inputs[2:] if operator.name == "Loop" else operator.inputs
        if None in required or own < 1 or (operator.name == "If" and own > 1):
            raise ModelError(f"operator {operator.label}: an input is missing, or one too many")
        if operator.name == "If":
            self._check_outputs(operator, len(self._functions[bodies[0]].outputs))
            return [Operation(operator.label, operator.inputs, operator.outputs, Branches(bodies, True))]
        if operator.name == "Loop":
            self._loop(writer, self._functions[bodies[0]], own)
        else:
            self._scan(writer, self._functions[bodies[0]], own)
        return writer.operations

    def _loop(self, outer: _Writer, body: Function, own: int) -> None:
        operator = outer.operator
        self._check_outputs(operator, len(body.outputs) - 1, own - 2)
        limit = outer.add(_limit, operator.inputs[:1], INT64)
        self._repeat(outer, body, limit, operator.inputs[1], operator.inputs[2:], own - 2, operator.outputs)

    def _scan(self, outer: _Writer, body: Function, own: int) -> None:
        operator = outer.operator
        scanned = operator.options.get("num_scan_inputs")
        if not isinstance(scanned, int) or not 1 <= scanned <= own:
            raise ModelError(f"operator {operator.label}: num_scan_inputs must be from 1 to {own}")
        states = own - scanned
        self._check_outputs(operator, len(body.outputs), states)
        sequences = [
            outer.add(partial(_as_sequence, at), [it], outer.tensors[it or 0].dtype)
            for at, it in enumerate(operator.inputs[states:own])
        ]
        inner = _Writer(operator, list(body.tensors))
        turn, goes_on, whole = inner.declare(INT64), inner.declare(BOOL), []
        for element in body.inputs[states:own]:
            whole.append(inner.declare(dtype := body.tensors[element].dtype))
            inner.add(_row, [whole[-1], turn], dtype, element)
        inputs = turn, goes_on, *body.inputs[:states], *whole, *body.inputs[own:]
        body = Function(
            inner.tensors, [*inner.operations, *body.operations], inputs, (goes_on, *body.outputs)
        )
        stacks = outer.like([outer.tensors[it] for it in operator.outputs[states:]])
        self._repeat(
            outer,
            body,
            outer.add(_common_length, sequences, INT64),
            None,
            [*operator.inputs[:states], *sequences, *operator.inputs[own:]],
            states,
            [*operator.outputs[:states], *stacks],
        )
        for at, (stack, output) in enumerate(zip(stacks, operator.outputs[states:], strict=True)):
            outer.add(partial(_from_stack, at), [stack], outer.tensors[output].dtype, output)

    def _repeat(
        self,
        outer: _Writer,
        body: Function,
        limit: int,
        condition: int | None,
        given: Sequence[int | None],
        changing: int,
        outputs: Sequence[int],
    ) -> None:
        """`body` is as Loop's. It gives new values for the first `changing` of what it is `given`."""
        inner = _Writer(outer.operator, list(body.tensors), list(body.operations))
        turn, was_going_on, *carried = body.inputs
        goes_on, *results = body.outputs
        rows, own_limit = results[changing:], inner.declare(INT64)
        inner.tensors[was_going_on] = replace(
            body.tensors[was_going_on], shape=(), dtype=BOOL, contents=Constant.of(np.array(True))
        )
        counters = inner.add(lambda node: node.compute("add", node.input(0), 1), [turn], INT64), own_limit
        # A sequence's length costs a turn less than one more input does.
        is_scan = outer.operator.name == "Scan"
        bound = inner.add(_common_length, [carried[changing]], INT64) if is_scan else own_limit
        verdict = inner.add(_goes_on, [counters[0], bound, goes_on], BOOL)
        takes = turn, own_limit, *carried
        gives = verdict, *counters, *results[:changing], *carried[changing:], *rows
        action = Loop(self._add(Function(inner.tensors, inner.operations, takes, gives)), len(takes), limit=1)

        first_turn = outer.add(
            lambda _: Value.constant(np.zeros(body.tensors[turn].shape[:1], INT64)), [], INT64
        )
        empty = [
            outer.add(partial(_empty_stack, body.tensors[it]), [], body.tensors[it].dtype) for it in rows
        ]
        starts = outer.add(_goes_on, [first_turn, limit, condition], BOOL), first_turn, limit, *given, *empty
        ends = (
            *outer.like([inner.tensors[it] for it in counters]),
            *outputs[:changing],
            *outer.like([inner.tensors[it] for it in carried[changing:]]),
            *outputs[changing:],
        )
        outer.operations.append(Operation(outer.operator.label, starts, ends, action))

    def _add(self, function: Function) -> int:
        self._functions[number := self._next_number] = function
        self._next_number += 1
        return number

    @staticmethod
    def _check_outputs(operator: OnnxOperator, count: int, least: int = 0) -> None:
        if not len(operator.outputs) == count >= least >= 0:
            raise ModelError(f"operator {operator.label}: its outputs are not those of its graph")


def _limit(node: OnnxNode) -> Value:
    return node.reshape(node.optional(0) or as_value(np.iinfo(INT64).max, INT64), ())


def _goes_on(node: OnnxNode) -> Value:
    """Of the count of turns, the limit, and the condition, which may be left out."""
    is_below = node.compute("is_less", node.input(0), node.input(1))
    return node.compute("both", is_below, node.reshape(node.input(2), ())) if node.optional(2) else is_below


def _empty_stack(element: Declaration, node: OnnxNode) -> Value:
    """What a loop of no turns gives. As in ONNX Runtime, a length that the file leaves open is 0."""
    lengths = [0 if axis in element.free_axes else length for axis, length in enumerate(element.shape)]
    return Value.constant(np.zeros((0, *lengths) if element.has_rank else 0, node.out_dtype))


def _setting(node: OnnxNode, name: str, position: int) -> int:
    return int(node.option(name)[position]) if node.option(name) else 0


def _reversed_if(node: OnnxNode, x: Value, is_backward: int) -> Value:
    return node.apply(Reverse((0,)), x) if is_backward else x


def _as_sequence(position: int, node: OnnxNode) -> Value:
    x = node.moved(node.input(0), _setting(node, "scan_input_axes", position), 0)
    return _reversed_if(node, x, _setting(node, "scan_input_directions", position))


def _from_stack(position: int, node: OnnxNode) -> Value:
    x = _reversed_if(node, node.input(0), _setting(node, "scan_output_directions", position))
    return node.moved(x, 0, _setting(node, "scan_output_axes", position))


def _row(node: OnnxNode) -> Value:
    return node.apply(Gather(is_in_range=True), *node.inputs)


def _common_length(node: OnnxNode) -> Value:
    first, *others = (it.shape[0] for it in node.inputs if it)
    if any(it != first for it in others):
        raise ShapeError(f"the scanned inputs have different lengths, {[first, *others]}")
    return node.length(first, INT64)
