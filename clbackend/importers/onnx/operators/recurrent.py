"""Readers of RNN, GRU and LSTM. The usual forms run on our recurrent kernels, and others step by step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from clbackend import limits
from clbackend.errors import ShapeError, UnsupportedError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.activations import ACTIVATIONS
from clbackend.importers.onnx.operators.dynamic import Quantized, dynamic_product
from clbackend.ir.values import FLOAT32, INT8, Shape, Value
from clbackend.ops.builder import as_value
from clbackend.ops.movement.join import Pack
from clbackend.ops.movement.reverse_sequence import ReverseSequence
from clbackend.ops.nn.array_product import matmul
from clbackend.ops.recurrent.gru import GRU
from clbackend.ops.recurrent.lstm import LSTM
from clbackend.ops.recurrent.lstm_of_sums import LSTMOfSums
from clbackend.ops.recurrent.rnn import RNN

_USUAL_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}
_GATE_COUNTS = {"RNN": 1, "GRU": 3, "LSTM": 4}
_MOST_WRITTEN_STEPS = 2048
_SATURATING = 1e30
_QUANTIZED = "com.microsoft.DynamicQuantize"
_Activation = Callable[[Value], Value]


def _kind(node: OnnxNode) -> str:
    return node.operator.name.removeprefix(_QUANTIZED)


@dataclass(frozen=True)
class _Direction:
    """One direction's operands. A state is [batch, units]."""

    node: OnnxNode
    is_backward: bool
    weights: Value | None  # None where the input has been multiplied by them.
    recurrent: Value
    bias: Value
    recurrent_bias: Value
    peepholes: Value | None
    states: Sequence[Value]
    activations: Sequence[_Activation]
    quantized: Quantized | None = None  # The recurrent weights as they are stored, if they are integers.

    def gates(self, stacked: Value, axis: int = 0) -> list[Value]:
        units = self.recurrent.shape[1]
        return [self.node.part(stacked, axis, it, units) for it in range(0, stacked.shape[axis], units)]

    def on_kernel(self, x: Value) -> Sequence[Value]:
        """The output, and the last states."""
        node, name = self.node, self.node.operator.name
        options: Any = {
            "is_sequence": True,
            "returns_state": True,
            "direction": "backward" if self.is_backward else None,
        }
        if name == "GRU":
            recurrent, candidate = self.recurrent, None
            if not node.option("linear_before_reset"):
                *gates, candidate = self.gates(recurrent)
                recurrent = node.join(gates, 0)
            operands = self.weights, recurrent, self.bias, self.recurrent_bias, *self.states, candidate
            return node.apply_many(GRU(**options), x, *operands)
        bias = node.compute("add", self.bias, self.recurrent_bias)
        if name == "RNN":
            return node.apply_many(RNN(**options), x, self.weights, self.recurrent, bias, *self.states)
        if self.weights is None:
            assert self.quantized
            factors = node.broadcast(self.quantized.scale, bias.shape)
            inflow = node.compute("add", x, bias)
            return node.apply_many(
                LSTMOfSums(**options), inflow, self.recurrent, factors, self.peepholes, *self.states
            )
        # ONNX has its gates as input, output, forget and update.
        weights, memories, biases = (
            [self.gates(it)[at] for at in (0, 2, 3, 1)] for it in (self.weights, self.recurrent, bias)
        )
        peepholes = [self.gates(self.peepholes)[at] if self.peepholes else None for at in (0, 2, 1)]
        return node.apply_many(
            LSTM(**options),
            x,
            *weights,
            *memories,
            *peepholes,
            *biases,
            None,
            None,
            *self.states,
            *[None] * 4,
        )

    def on_kernel_up_to(self, x: Value, lengths: Value) -> Sequence[Value]:
        """Each sequence runs forward through its padding too, whose outputs are then cleared."""
        node, flip = self.node, ReverseSequence(0, 1)
        is_running = node.compute("is_less", node.positions(x.shape, 0), node.along(lengths, 1, 3))
        x = node.choose(is_running, node.apply(flip, x, lengths) if self.is_backward else x, 0)
        weights = self.weights
        if len(self.states) > 1:
            # A further input shuts the input gate and opens the forget gate, so that padding leaves the cell.
            is_padding = node.broadcast(node.choose(is_running, 0, 1), (*x.shape[:2], 1))
            holding = np.repeat(FLOAT32.type([-_SATURATING, 0, _SATURATING, 0]), self.recurrent.shape[1])
            if weights is None:
                x = node.scaled(is_padding, Value.constant(holding), x)
            else:
                x = node.join([x, is_padding], 2)
                weights = node.join([weights, Value.constant(holding[:, None])], 1)
        y, _, *cells = replace(self, is_backward=False, weights=weights).on_kernel(x)
        y = node.choose(is_running, y, 0)
        flipped, has_steps = (
            node.apply(flip, y, lengths),
            node.compute("is_less", 0, node.along(lengths, 0, 2)),
        )
        last = node.reshape(node.part(flipped, 0, 0, 1), y.shape[1:])
        return [flipped if self.is_backward else y, last, *(node.choose(has_steps, it, 0) for it in cells)]

    def step_by_step(self, x: Value, lengths: Value | None) -> Sequence[Value]:
        node, states, steps = self.node, self.states, int(x.shape[0])
        limits.check_limit("a sequence in this form", steps, "steps", _MOST_WRITTEN_STEPS)
        product = matmul(node, x, self.weights, adj_y=True) if self.weights else x
        inflow, outputs = node.scaled(product, None, self.bias), {}
        cells: dict[str, Callable[..., list[Value]]] = {
            "RNN": self._rnn,
            "GRU": self._gru,
            "LSTM": self._lstm,
        }
        cell = cells[_kind(node)]
        for time in reversed(range(steps)) if self.is_backward else range(steps):
            new = cell(node.reshape(node.part(inflow, 0, time, 1), inflow.shape[1:]), *states)
            outputs[time] = new[0]
            if lengths is not None:
                is_running = node.compute("is_less", time, node.along(lengths, 0, 2))
                new = [node.choose(is_running, *it) for it in zip(new, states, strict=True)]
                outputs[time] = node.choose(is_running, new[0], 0)
            states = new
        if lengths is not None:
            states = [
                node.choose(node.compute("is_less", 0, node.along(lengths, 0, 2)), it, 0) for it in states
            ]
        return [node.apply(Pack(), *(outputs[it] for it in range(steps))), *states]

    def _memory(self, hidden: Value) -> Value:
        if self.quantized:
            product = dynamic_product(self.node, hidden, self.quantized)
        else:
            product = matmul(self.node, hidden, self.recurrent, adj_y=True)
        return self.node.scaled(product, None, self.recurrent_bias)

    def _clipped(self, x: Value) -> Value:
        bound = self.node.option("clip")
        return x if bound is None else self.node.clip(x, -bound, bound)

    def _rnn(self, inflow: Value, hidden: Value) -> list[Value]:
        return [self.activations[0](self._clipped(self.node.compute("add", inflow, self._memory(hidden))))]

    def _gru(self, inflow: Value, hidden: Value) -> list[Value]:
        node, (gate, candidate) = self.node, self.activations
        ours, theirs = self.gates(inflow, 1), self.gates(self._memory(hidden), 1)
        keep, reset = (gate(self._clipped(node.compute("add", ours[it], theirs[it]))) for it in (0, 1))
        if node.option("linear_before_reset"):
            memory = node.compute("mul", reset, theirs[2])
        else:
            product = matmul(
                node, node.compute("mul", reset, hidden), self.gates(self.recurrent)[2], adj_y=True
            )
            memory = node.compute("add", product, self.gates(self.recurrent_bias)[2])
        new = candidate(self._clipped(node.compute("add", ours[2], memory)))
        return [node.scaled(keep, hidden, node.compute("mul", node.compute("sub", 1, keep), new))]

    def _lstm(self, inflow: Value, hidden: Value, cell: Value) -> list[Value]:
        node, (gate, candidate, output) = self.node, self.activations
        sums = self.gates(node.compute("add", inflow, self._memory(hidden)), 1)

        def opened(at: int, seen: Value) -> Value:
            total = (
                node.scaled(seen, self.gates(self.peepholes)[at], sums[at]) if self.peepholes else sums[at]
            )
            return gate(self._clipped(total))

        admit = opened(0, cell)
        keep = node.compute("sub", 1, admit) if node.option("input_forget") else opened(2, cell)
        cell = node.scaled(keep, cell, node.compute("mul", admit, candidate(self._clipped(sums[3]))))
        return [node.compute("mul", opened(1, cell), output(cell)), cell]


def _activations(node: OnnxNode, names: Sequence[str]) -> list[_Activation]:
    """Each takes the next alpha and beta, as far as it has any."""
    by_name, built = {name.lower(): it for name, it in ACTIVATIONS.items()}, list[_Activation]()
    given = [iter(node.option(f"activation_{it}", ())) for it in ("alpha", "beta")]
    for name in names:
        if (activation := by_name.get(name.lower())) is None:
            raise UnsupportedError(f"the activation {name!r:.60} is not supported")
        parameters = list(map(next, given, activation.defaults))
        built.append(
            partial(lambda build, parameters, x: build(node, x, *parameters), activation.build, parameters)
        )
    return built


def _quantized_weights(node: OnnxNode, position: int, of_scale: int, direction: int) -> Quantized:
    stacks = node.input(position), node.input(of_scale), node.input(of_scale + 1)
    return Quantized(*(node.reshape(node.part(it, 0, direction, 1), it.shape[1:]) for it in stacks))


def _recurrent(node: OnnxNode) -> list[Value]:
    name, is_batch_first = _kind(node), node.option("layout")
    is_quantized = node.operator.name.startswith(_QUANTIZED)  # Then the weights' last two axes are swapped.
    backward = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    directions, usual = backward[node.choice("direction", backward, "forward")], _USUAL_ACTIVATIONS[name]
    x, units = (
        node.moved(node.widened(0), 1, 0) if is_batch_first else node.widened(0),
        int(node.input(2).shape[1 if is_quantized else 2]),
    )
    sums = _GATE_COUNTS[name] * units
    matrix = (x.shape[-1], sums) if is_quantized else (sums, x.shape[-1])
    if len(x.shape) != 3 or node.input(1).shape != (len(directions), *matrix):
        raise ShapeError(f"the weights {node.input(1).type} do not suit the input {x.type} and {units} units")
    names = (node.option("activations") or usual * 2)[: len(usual) * len(directions)]
    activations, lengths = _activations(node, names), node.optional(4)
    if lengths is not None and lengths.is_constant and (lengths.data == int(x.shape[0])).all():
        lengths = None
    has_kernel = names == usual * len(directions) and node.option("clip") is None
    has_kernel = has_kernel and not node.option("input_forget")
    if is_quantized:  # The kernels take signed weights with no zero point, which the quantizer writes.
        zeros = node.input(11)
        has_kernel = has_kernel and zeros.dtype == INT8 and zeros.is_constant and not zeros.data.any()
        if lengths:  # What follows the longest sequence has no say in the grid.
            is_read = node.compute("is_less", node.positions(x.shape, 0), node.reduce("max", lengths, [0]))
            x = node.choose(is_read, x, 0)

    def operand(position: int, at: int, shape: Shape, axis: int = 0) -> Value:
        given = node.widened_optional(position)
        return (
            node.reshape(node.part(given, axis, at, 1), shape)
            if given
            else node.broadcast(as_value(0, FLOAT32), shape)
        )

    results = []
    for at, is_backward in enumerate(directions):
        biases = operand(3, at, (2 * sums,))
        if is_quantized:
            quantized = _quantized_weights(node, 2, 10, at)
            given, weights = dynamic_product(node, x, _quantized_weights(node, 1, 8, at)), None
            recurrent = node.moved(quantized.integers, 0, 1)
        else:
            given, weights, recurrent, quantized = (
                x,
                operand(1, at, matrix),
                operand(2, at, (sums, units)),
                None,
            )
        direction = _Direction(
            node,
            is_backward,
            weights,
            recurrent,
            node.part(biases, 0, 0, sums),
            node.part(biases, 0, sums, sums),
            node.optional(7) and operand(7, at, (3 * units,)),
            [
                operand(it, at, (x.shape[1], units), int(bool(is_batch_first)))
                for it in (5, 6)[: 1 + (name == "LSTM")]
            ],
            activations[at * len(usual) :][: len(usual)],
            quantized,
        )
        if not has_kernel:
            results.append(direction.step_by_step(given, lengths))
        else:
            results.append(
                direction.on_kernel_up_to(given, lengths) if lengths else direction.on_kernel(given)
            )
    y, *states = (node.apply(Pack(-3), *it) for it in zip(*results, strict=True))
    return [node.moved(y, 2, 0), *(node.moved(it, 1, 0) for it in states)] if is_batch_first else [y, *states]


READERS: dict[str, Reader] = dict.fromkeys((*_GATE_COUNTS, f"{_QUANTIZED}LSTM"), _recurrent)
