"""One operator of a file, as the functions in `formats/operators/` see it."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.tflite.model_file import FileOperator, FileTensor
from clbackend.ir.quant import Quant
from clbackend.ir.values import Array, DType, Value
from clbackend.ops.operator import Operator

_ACTIVATIONS = {0: None, 1: "relu", 2: "relu_n1_to_1", 3: "relu6", 4: "tanh", 5: "sign_bit"}
_PADDINGS = {0: "same", 1: "valid"}


@dataclass(frozen=True)
class FileNode:
    operator: FileOperator
    inputs: Sequence[Value | None]  # With inferred types; `data` is set for constants, folded ones too.
    outputs: Sequence[FileTensor]  # Trust their type and quantization, but never their shape.
    intermediates: Sequence[FileTensor]
    # The contents of an input that decides a shape. Raises where only the device would know them.
    contents_of: Callable[[int], Array]
    # By position: the scales of the inputs with blockwise quantization that no reader has taken yet.
    untaken_scales: dict[int, Array]
    sparse_inputs: Container[int]  # The positions of the constants that the file stores as sparse.
    _asked_for: set[int] = field(default_factory=set)

    def input(self, position: int) -> Value:
        value = self.optional(position)
        if value is None:
            raise ModelError(f"input {position} is missing")
        return value

    def optional(self, position: int) -> Value | None:
        self._asked_for.add(position)
        return self.inputs[position] if position < len(self.inputs) else None

    def block_scales(self, position: int) -> Value | None:
        """For an input with blockwise quantization: float16, with a last axis that counts its blocks."""
        scales = self.untaken_scales.pop(position, None)
        return None if scales is None else Value.constant(scales)

    def check_no_surplus(self) -> None:
        """Once the node is read: an input that its reader never asked for would be ignored in silence."""
        most = max(self._asked_for, default=-1) + 1
        if any(value is not None for value in self.inputs[most:]):
            raise ModelError(f"it has {len(self.inputs)} inputs, and takes at most {most}")
        for position in self.untaken_scales:
            raise UnsupportedError(f"input {position} has blockwise quantization, which it does not take")

    def constant(self, position: int) -> Array:
        self.input(position)
        return self.contents_of(position)

    def integers(self, position: int) -> tuple[int, ...]:
        """An input that holds a shape, axes or the like, flattened."""
        return self._numbers(position, "iu")

    def pairs(self, position: int) -> tuple[tuple[int, int], ...]:
        """An input that holds (before, after) for each axis."""
        numbers = self._numbers(position, "biu")  # The reference takes paddings of bool.
        if len(numbers) % 2:
            raise ModelError(f"input {position} must hold pairs, not {len(numbers)} numbers")
        return tuple(zip(numbers[::2], numbers[1::2], strict=True))

    def option(self, name: str, default: Any = 0) -> Any:
        """A field of the options table; `default` where the file has no such table."""
        return self.operator.options.get(name, default)

    @property
    def activation(self) -> str | None:
        return self._named("activation", self.option("fused_activation_function"), _ACTIVATIONS)

    @property
    def padding(self) -> str:
        return str(self._named("padding", self.option("padding"), _PADDINGS))

    @property
    def out_quant(self) -> Quant | None:
        return self.outputs[0].quant

    @property
    def out_dtype(self) -> DType:
        if self.outputs[0].dtype is None:
            raise UnsupportedError(f"outputs of type {self.outputs[0].type_name} are not supported")
        return self.outputs[0].dtype

    def _numbers(self, position: int, kinds: str) -> tuple[int, ...]:
        contents = self.constant(position)
        if contents.dtype.kind not in kinds:
            raise ModelError(f"input {position} must hold integers, not {contents.dtype}")
        return tuple(map(int, contents.ravel().tolist()))

    @staticmethod
    def _named(what: str, code: int, names: Mapping[int, str | None]) -> str | None:
        if code not in names:
            raise ModelError(f"{code} names no {what}")
        return names[code]


# An operator, and the inputs that it takes on the device.
Application = tuple[Operator, Sequence[Value | None]]
Reader = Callable[[FileNode], Application]
