"""LSTM's basic kernel: one matrix for all gates, and no options. It is the only form with uint8 input."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from clbackend.errors import QuantizationError, ShapeError, UnsupportedError
from clbackend.ir.quant import Quant
from clbackend.ir.state import State
from clbackend.ir.values import FLOAT32, INT16, INT32, UINT8, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.expression import Result, primitive
from clbackend.kernels.products import Products
from clbackend.kernels.work import Work, launch
from clbackend.limits import check_indexable
from clbackend.ops.elementwise.add import exact_log2
from clbackend.ops.helpers import checks
from clbackend.ops.helpers.accumulation import add_bias
from clbackend.ops.helpers.requantize import rescale, saturate
from clbackend.ops.helpers.weighted import sum_products
from clbackend.ops.nn.fully_connected import FullyConnected, matrix_product
from clbackend.ops.operator import Node, Operator
from clbackend.ops.recurrent.base import scale_of
from clbackend.ops.recurrent.gates import GATES, by_name
from clbackend.ops.recurrent.lstm import LSTM
from clbackend.ops.recurrent.lstm_integer import GATE_SCALE
from clbackend.ops.recurrent.sigmoids import logistic_table, tanh_table

_ROW_ORDER = ("input", "update", "forget", "output")
_LARGEST_SUM = 2**30


class BasicLSTM(Operator):
    """Gives the output, the new cell, the input joined to the old output, and the gates' sums.

    The first two also overwrite the states, where those are variables.
    """

    name = "lstm"

    def configure(
        self, x: TensorType, state: TensorType, weights: TensorType, bias: TensorType, cell: TensorType
    ) -> tuple[TensorType, ...]:
        checks.require_dtype(self.name, "the basic kernel's input", x, [FLOAT32, UINT8])
        checks.require_rank(self.name, "the input", x, 2)
        checks.require_rank(self.name, "the output state", state, 2)
        (batch, depth), cells = x.shape, state.shape[1]
        rows, is_real = len(GATES) * cells, x.dtype == FLOAT32
        for role, tensor, shape, dtype in (
            ("the output state", state, (batch, cells), x.dtype),
            ("the cell state", cell, (batch, cells), FLOAT32 if is_real else INT16),
            ("the weights", weights, (rows, depth + cells), x.dtype),
            ("the bias", bias, (rows,), FLOAT32 if is_real else INT32),
        ):
            checks.require_dtype(self.name, role, tensor, [dtype])
            if tensor.shape != shape:
                raise ShapeError(f"{self.name}: {role} must have shape {shape}, but is {tensor}")
        if not cells:
            raise ShapeError(f"{self.name}: the states, such as {state}, must have at least one cell")
        if not is_real:
            self._check_quantization(x, state, weights, bias, cell)
        joined = TensorType((batch, depth + cells), x.dtype, x.quant)
        return (
            state,
            cell,
            joined,
            TensorType((batch, rows), cell.dtype, None if is_real else Quant(GATE_SCALE)),
        )

    def _check_quantization(
        self, x: TensorType, state: TensorType, weights: TensorType, bias: TensorType, cell: TensorType
    ) -> None:
        checks.per_tensor(self.name, "the weights", weights.quant)
        if bias.quant:
            checks.per_tensor(self.name, "the bias", bias.quant)
        for role, tensor, exponent, zero_point in (
            ("the input", x, -7, 128),
            ("the output state", state, -7, 128),
            ("the cell state", cell, -11, 0),
        ):
            quant = checks.per_tensor(self.name, role, tensor.quant)
            if (exact_log2(quant.scale), quant.zero_point) != (exponent, zero_point):
                raise QuantizationError(
                    f"{self.name}: with uint8 input, {role} must have scale 2**{exponent} "
                    f"and zero point {zero_point}, not {quant}"
                )

    def lower(
        self, results: tuple[Value, ...], x: Value, state: Value, weights: Value, bias: Value, cell: Value
    ) -> Iterator[Work]:
        y, new_cell, joined, sums = results
        yield from _join(View.of(joined), x, state)
        reads = {"sums": sums, "cell_before": cell}
        if x.dtype == FLOAT32:
            yield from FullyConnected().lower(sums, joined, weights, bias)
        else:
            yield _integer_sums(sums, joined, weights, bias)
            reads.update(logistic_table=logistic_table(), tanh_table=tanh_table(3))
        writes = {"y": y, "cell": new_cell}
        yield launch("recurrent/basic", y.size, reads=reads, writes=writes, scalars={"cells": y.shape[1]})
        for new, old in ((y, state), (new_cell, cell)):
            if isinstance(old, State):
                yield Copy(View.of(new), View.of(old))


class BasicLSTMByGate(LSTM):
    """The basic kernel for the eager call, which has the full kernel's operands and returns its states."""

    def configure(self, x: TensorType, *rest: TensorType | None) -> tuple[TensorType, ...]:
        operands = by_name((x, *rest))
        extras = (operands.peephole, operands.norm, operands.projection, operands.projection_bias)
        if (
            any(extras)
            or self.product_quants
            or self.cell_clip
            or self.proj_clip
            or self.activation != "tanh"
        ):
            raise UnsupportedError(
                f"{self.name}: uint8 input takes only tanh, "
                "and no peephole, layer norm, projection, clip or product_quants"
            )
        checks.require_rank(self.name, "the input", x, 2)
        checks.require_rank(self.name, "the output state", operands.state, 2)
        depth, cells = x.shape[1], operands.state.shape[1]
        for gate in GATES:
            for role, per_gate, shape, dtype in (
                ("input weights", operands.weights, (cells, depth), UINT8),
                ("recurrent weights", operands.recurrent, (cells, cells), UINT8),
                ("bias", operands.bias, (cells,), INT32),
            ):
                self.check_operand(f"the {gate} gate's {role}", per_gate.get(gate), shape, dtype)
        matrices = (*operands.weights.values(), *operands.recurrent.values())
        if any(len({it.quant for it in group}) > 1 for group in (matrices, operands.bias.values())):
            raise QuantizationError(
                f"{self.name}: with uint8 input, all weights must share one Quant, and so must all biases"
            )
        weights, bias = _stacks(operands.weights["input"], operands.bias["input"])
        state, cell, *temporaries = BasicLSTM().configure(x, operands.state, weights, bias, operands.cell)
        for it in (weights, *temporaries):
            check_indexable(self.name, it)
        return state, state, cell

    def lower(self, results: tuple[Value, ...], x: Value, *rest: Value | None, **_: object) -> Iterator[Work]:
        operands, (y, state, cell) = by_name((x, *rest)), results
        weights, bias = map(Value, _stacks(operands.weights["input"].type, operands.bias["input"].type))
        for index, gate in enumerate(_ROW_ORDER):
            rows = 0, index * y.shape[1], (index + 1) * y.shape[1]
            yield from _join(View.of(weights).slice(*rows), operands.weights[gate], operands.recurrent[gate])
            yield Copy(View.of(operands.bias[gate]), View.of(bias).slice(*rows))
        node = Node.apply(BasicLSTM(), (x, operands.state, weights, bias, operands.cell))
        yield from replace(node, result=(y, cell, *node.outputs[2:])).lower()
        yield Copy(View.of(y), View.of(state))


def _stacks(weights: TensorType, bias: TensorType) -> tuple[TensorType, TensorType]:
    """The types of the basic kernel's weights and bias, from one gate's input weights and bias."""
    cells, depth = weights.shape
    rows = len(GATES) * cells
    return replace(weights, shape=(rows, depth + cells)), replace(bias, shape=(rows,))


def _join(target: View, left: Value, right: Value) -> Iterator[Work]:
    yield Copy(View.of(left), target.slice(1, None, left.shape[1]))
    yield Copy(View.of(right), target.slice(1, left.shape[1], None))


def _integer_sums(sums: Value, joined: Value, weights: Value, bias: Value) -> Work:
    real = (scale_of(bias) if bias.quant else scale_of(weights) * 2.0**-7) / GATE_SCALE
    result = Result(INT32)
    total = primitive("basic.clamp", INT32, add_bias(result, bias), -_LARGEST_SUM, _LARGEST_SUM)
    # Even the reference leaves this product to its matrix library, whose shift rounds negative ties up.
    scaled = rescale(total, real, bound=_LARGEST_SUM, clamps_negatives=True)
    epilogue = saturate(scaled, TensorType(sums.shape, INT16))
    geometry = matrix_product(joined.shape[0], *weights.shape)
    task = sum_products(geometry, sums, joined, weights, result, epilogue)
    # A file need not declare the zero point of a temporary.
    assert isinstance(task, Products)
    return replace(task, x_zero=128)
