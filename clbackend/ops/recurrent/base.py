"""What the recurrent operators share: the time axis, the state, and the float and hybrid arithmetic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Length, known_equal
from clbackend.ir.values import FLOAT32, INT8, INT16, UINT8, DType, Shape, TensorType, Value
from clbackend.kernels.copy import Copy, View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitive
from clbackend.kernels.recurrence import Recurrence
from clbackend.kernels.work import Work
from clbackend.limits import check_indexable
from clbackend.ops.helpers import checks
from clbackend.ops.helpers.requantize import ACTIVATIONS, FLOAT_ACTIVATIONS, check_activation
from clbackend.ops.nn.fully_connected import FullyConnected
from clbackend.ops.operator import Operator

# For float input. The first hybrid models stored signed bytes under the name of uint8.
REAL_WEIGHT_TYPES = (FLOAT32, INT8, UINT8)


class Inflow(NamedTuple):
    """An input, and the weights that give its share of every step's sums."""

    x: Value
    weights: Value


@dataclass(frozen=True, kw_only=True)
class Recurrent(Operator):
    """The input's share of all steps is one matrix product. A `Recurrence` then adds the state's."""

    first_parameter = 1

    is_sequence: bool = False
    time_major: bool = True
    activation: str | None = "tanh"
    asymmetric_quantize_inputs: bool = False
    # Whether the new state is a further output. Otherwise it overwrites the old one.
    returns_state: bool = False
    # Set for the two halves of a bidirectional layer. The backward one starts at the last step.
    direction: Literal["forward", "backward"] | None = None

    def named(self, cell: str) -> str:
        if self.direction:
            return f"bidirectional_sequence_{cell}, {self.direction}"
        return f"unidirectional_sequence_{cell}" if self.is_sequence else cell

    def extent(self, x: TensorType) -> tuple[Length, Length]:
        """The number of steps and of sequences."""
        if not self.is_sequence:
            return 1, x.shape[0]
        return (x.shape[0], x.shape[1]) if self.time_major else (x.shape[1], x.shape[0])

    def parameters(self, inputs: Sequence[Value | None]) -> list[Value]:
        """A state has a row for each sequence, of which there may be any number."""
        given, x = super().parameters(inputs), inputs[0]
        if x is None or len(x.shape) < 2:
            return given
        return [it for it in given if not known_equal(it.shape[:1], [self.extent(x.type)[1]])]

    def check_input(self, x: TensorType, sums: Length) -> None:
        checks.require_rank(self.name, "the input", x, 3 if self.is_sequence else 2)
        check_indexable(self.name, TensorType((*x.shape[:-1], sums), FLOAT32))
        check_activation(self.name, self.activation, FLOAT_ACTIVATIONS)

    def check_operand(self, role: str, tensor: TensorType | None, shape: Shape, dtype: DType) -> TensorType:
        if tensor is None:
            raise ShapeError(f"{self.name}: {role} must be given")
        checks.require_dtype(self.name, role, tensor, [dtype])
        if tensor.shape != shape or not tensor.size:
            raise ShapeError(f"{self.name}: {role} must have shape {shape} and not be empty, but is {tensor}")
        return tensor

    def check_weights(self, role: str, tensor: TensorType | None, shape: Shape, dtype: DType) -> None:
        tensor = self.check_operand(role, tensor, shape, dtype)
        if dtype in checks.QUANTIZED:
            checks.require_symmetric(self.name, role, checks.per_tensor(self.name, role, tensor.quant))

    def check_state(self, role: str, state: TensorType, x: TensorType, length: Length, dtype: DType) -> None:
        checks.require_dtype(self.name, role, state, [dtype])
        if state.size != (sequences := self.extent(x)[1]) * length:
            raise ShapeError(f"{self.name}: {role} must hold {sequences} rows of {length}, but is {state}")

    def result_types(self, x: TensorType, outputs: Length, *states: TensorType) -> tuple[TensorType, ...]:
        y = replace(states[0], shape=(*x.shape[:-1], outputs), layout=None)
        return (y, *states) if self.returns_state else (y,)

    def recurrence(self, template: str, results: Sequence[Value], x: Value, **states: Value) -> Recurrence:
        """A task that knows the time axis, the output and the states."""
        y, *afterwards = results
        steps, sequences = self.extent(x.type)
        time_stride, sequence_stride = (sequences, 1) if self.time_major else (1, steps)
        is_backward = self.direction == "backward"
        return Recurrence(
            template,
            sequences,
            {f"{name}_before": state for name, state in states.items()},
            {"y": y, **dict(zip(states, afterwards or states.values(), strict=True))},
            {
                "steps": steps,
                "first_row": (steps - 1) * time_stride if is_backward else 0,
                "time_stride": -time_stride if is_backward else time_stride,
                "sequence_stride": sequence_stride,
                "outputs": y.shape[-1],
            },
            {
                "asymmetric": self.asymmetric_quantize_inputs,
                "activation": self.activation if self.activation in FLOAT_ACTIVATIONS else "clamp",
            },
        )

    def add_real_inflow(
        self, task: Recurrence, inflows: Sequence[Inflow], bias: Value | None, longest_row: Length
    ) -> Iterator[Work]:
        """Multiply float inputs by their weights, and give `task` what all float and hybrid cells need."""
        (x, weights), *further = inflows
        if weights.dtype == INT8:
            task.outputs["codes"] = Value(TensorType((task.sequences, longest_row), INT16))
        if self.activation not in FLOAT_ACTIVATIONS:
            task.scalars["activation_low"], task.scalars["activation_high"] = ACTIVATIONS[self.activation]
        product = FullyConnected(asymmetric_quantize_inputs=self.asymmetric_quantize_inputs)
        total = Value(TensorType((*x.shape[:-1], weights.shape[0]), FLOAT32))
        yield from product.lower(total, x, weights, bias)
        for inflow in further:
            earlier, share, total = total, Value(total.type), Value(total.type)
            yield from product.lower(share, *inflow)
            yield Map(total, primitive("basic.add", FLOAT32, earlier, share))
        task.inputs["inflow"] = total


def unchanged(results: Sequence[Value], *states: Value) -> list[Work]:
    """The work for an input without any step."""
    return [Copy(View.of(state), View.of(it)) for state, it in zip(states, results[1:], strict=False)]


def scale_of(value: Value) -> float:
    return float(value.quant.scale) if value.quant else 1.0
