"""One operator of a file, as the functions in `operators/` see it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.tflite.file import TfliteFile, TfliteOperator, TfliteSubgraph
from clbackend.ir.module import Declaration, Expansion
from clbackend.ir.quant import Quant
from clbackend.ir.sizes import Length, fixed
from clbackend.ir.values import DType, Shape, Value
from clbackend.ops.builder import Builder
from clbackend.ops.operator import Operator

_ACTIVATIONS = {0: None, 1: "relu", 2: "relu_n1_to_1", 3: "relu6", 4: "tanh", 5: "sign_bit"}
_PADDINGS = {0: "same", 1: "valid"}


Meaning = TypeVar("Meaning")
Application = tuple[Operator, Sequence[Value | None]]  # With the inputs that it takes on the device.
Bind = Callable[[Builder], Application | None]  # None where nothing is left to do at run time.


class FileNode(Builder):
    def __init__(
        self, file: TfliteFile, subgraph: TfliteSubgraph, operator: TfliteOperator, builder: Builder
    ) -> None:
        super().__init__(builder.graph, builder.label, builder.inputs)
        self.file, self.subgraph, self.operator = file, subgraph, operator
        # Trust their type and quantization, but never their shape.
        self.outputs = [subgraph.tensors[it] for it in operator.outputs]
        self.intermediates = [subgraph.tensors[it] for it in operator.intermediates]
        stored = {at: subgraph.tensors[it] for at, it in enumerate(operator.inputs) if it is not None}
        self.sparse_inputs = [at for at, it in stored.items() if it.sparsity]
        self._asked_for: set[int] = set()

    def optional(self, position: int) -> Value | None:
        self._asked_for.add(position)
        return super().optional(position)

    def check_no_surplus(self) -> None:
        """Once the node is read: an input that its reader never asked for would be ignored in silence."""
        most = max(self._asked_for, default=-1) + 1
        if any(value is not None for value in self.inputs[most:]):
            raise ModelError(f"it has {len(self.inputs)} inputs, and takes at most {most}")

    def operands(self, *positions: int) -> list[Value]:
        return [self.input(position) for position in positions]

    def size(self, position: int) -> Length:
        """An input that holds one integer, which may be free."""
        if len(sizes := self.sizes(position)) != 1:
            raise ModelError(f"input {position} must hold one integer, not {len(sizes)}")
        return sizes[0]

    def integer(self, position: int) -> int:
        return int(self.size(position))

    def integers(self, position: int) -> tuple[int, ...]:
        """An input that holds axes or the like, flattened."""
        return fixed(self.sizes(position))

    def sizes(self, position: int) -> Shape:
        self._require_kind(position, "iu")
        return super().sizes(position)

    def pairs(self, position: int) -> tuple[tuple[Length, Length], ...]:
        """An input that holds (before, after) for each axis. They may be free."""
        self._require_kind(position, "biu")  # The reference takes paddings of bool.
        numbers = super().sizes(position)
        if len(numbers) % 2:
            raise ModelError(f"input {position} must hold pairs, not {len(numbers)} numbers")
        return tuple(zip(numbers[::2], numbers[1::2], strict=True))

    def option(self, name: str, default: Any = 0) -> Any:
        """A field of the options table; `default` where the file has no such table."""
        return self.operator.options.get(name, default)

    @property
    def activation(self) -> str | None:
        return named("activation", self.option("fused_activation_function"), _ACTIVATIONS)

    @property
    def padding(self) -> str:
        return named("padding", self.option("padding"), _PADDINGS)

    @property
    def out_quant(self) -> Quant | None:
        return self.outputs[0].quant

    @property
    def out_dtype(self) -> DType:
        if self.outputs[0].dtype is None:
            raise UnsupportedError(f"outputs of type {self.outputs[0].type_name} are not supported")
        return self.outputs[0].dtype

    def _require_kind(self, position: int, kinds: str) -> None:
        if (dtype := self.input(position).dtype).kind not in kinds:
            raise ModelError(f"input {position} must hold integers, not {dtype}")


def named(what: str, code: int, meanings: Mapping[int, Meaning]) -> Meaning:
    if code not in meanings:
        raise ModelError(f"{code} names no {what}")
    return meanings[code]


Reader = Callable[[FileNode], Application]


def expansion(bind: Bind, outputs: Sequence[Declaration]) -> Expansion:
    """Each of the file's operators is one of ours, whose outputs are quantized as the file declares."""

    def build(builder: Builder) -> Sequence[Value]:
        if (application := bind(builder)) is None:
            return ()
        operator, inputs = application
        return builder.apply_many(operator, *inputs, declared=outputs)

    return build
