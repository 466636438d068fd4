"""The protocol that an operator follows, for the eager call and the graph alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from clbackend.errors import UnsupportedError
from clbackend.ir.free_elements import SizeRule
from clbackend.ir.sizes import example_of, fixed, is_free
from clbackend.ir.values import MAX_TENSOR_BYTES, Array, TensorType, Value
from clbackend.kernels.copy import Copy
from clbackend.kernels.work import Work
from clbackend.limits import check_indexable

Order = tuple[int, ...]  # Axis i of a transposed tensor is axis `order[i]` of its source.


@dataclass(frozen=True)
class Operator(ABC):
    """An operator with its options, which are the fields of a frozen dataclass and so can key a cache.

    Subclasses name their own inputs in `configure` and `lower`. An omitted optional input is None.
    """

    # Whether `out=` may be one of the inputs.
    in_place: ClassVar[bool] = False
    # The inputs from this position on are weights or the like. Their lengths decide kernels, so none is free.
    first_parameter: ClassVar[int | None] = None
    # The options that hold positions or lengths. They may be free, so new values need no new compilation.
    free_options: ClassVar[tuple[str, ...]] = ()
    index_input: ClassVar[int | None] = None  # Of one that `only_moves`: an input that says where from.
    takes_blocks: ClassVar[bool] = False  # Whether an input's Quant may have a block size.
    # Whether a pass may fuse it into attention. Its tensors may then be scores, which are too large to store.
    takes_scores: ClassVar[bool] = False

    @property
    @abstractmethod
    def name(self) -> str:
        """The schema's name, in lower case."""

    @property
    def has_free_options(self) -> bool:
        """Then the host cannot fold it without fixing them."""
        return any(map(_holds_free_size, vars(self).values()))

    @property
    def only_moves(self) -> bool:
        """Whether each element of a result is 0 or that of an input. Then it is shape arithmetic."""
        return False

    @abstractmethod
    def configure(self, *inputs: Any, **_: Any) -> TensorType | tuple[TensorType, ...]:
        """Check the inputs' TensorTypes against the options, and infer the outputs'."""

    @abstractmethod
    def lower(self, *values: Any, **_: Any) -> Iterable[Work]:
        """Describe the work, given the output Value (a tuple, if `configure` gave one), then the inputs.

        It is not called when every output is empty. A new Value serves as scratch memory.
        """

    def size_rule(self, *values: Any, **_: Any) -> SizeRule | None:
        """If it is any other shape arithmetic: `fold` on elements, which keeps them free.

        It takes what `lower` takes, and is asked only about small tensors without quantization.
        """
        return None

    def before_transpose(self, order: Order) -> Operator | None:
        """If it commutes with a transpose of all its tensors: what does the same to their sources."""
        return None

    def parameters(self, inputs: Sequence[Value | None]) -> list[Value]:
        """The inputs that may have no free length."""
        return list(filter(None, inputs[self.first_parameter :])) if self.first_parameter else []

    def lengthened_axis(self, position: int, x: TensorType) -> int | None:
        """The axis along which it only adds to that input. Its `lower` must let a free length there be 0."""
        return None

    def fold(self, *values: Any, **_: Any) -> Array | tuple[Array, ...] | None:
        """Compute the outputs on the host, for constant inputs. Takes what `lower` takes.

        Shape arithmetic and weights need this. With None, the operator runs on the device like any other.
        By default, whatever only moves data is folded.
        """
        contents: dict[Value, Array] = {}

        def contents_of(value: Value) -> Array:
            if value not in contents:
                is_given = value.is_constant
                contents[value] = (
                    np.require(value.data, None, "C") if is_given else np.empty(value.shape, value.dtype)
                )
            return contents[value]

        for work in self.lower(*values):
            if not isinstance(work, Copy):
                return None
            if work.target.size:
                source = work.source.within(contents_of(work.source.value))
                work.target.within(contents_of(work.target.value))[...] = source
        outputs = values[0]
        return tuple(map(contents_of, outputs)) if isinstance(outputs, tuple) else contents_of(outputs)


@dataclass(frozen=True, eq=False)
class Node:
    """An operator applied to values."""

    operator: Operator
    inputs: tuple[Value | None, ...]
    result: Value | tuple[Value, ...]
    label: str = ""  # Where it comes from, for people: "12 CONV_2D".

    @staticmethod
    def apply(
        operator: Operator, inputs: Sequence[Value | None], label: str = "", *, may_fuse: bool = False
    ) -> Node:
        """Configure `operator`, and make a value for each output.

        With `may_fuse`, the size of what may be scores is left to `check_stored`, after the passes.
        """
        may_fuse = may_fuse and operator.takes_scores
        for position, value in enumerate(inputs):
            if value and not may_fuse and is_oversized(value.type):
                check_indexable(operator.name, value.type)
            if value and value.quant and value.quant.block_size and not operator.takes_blocks:
                raise UnsupportedError(
                    f"{operator.name}: input {position} has blockwise quantization, which it does not take"
                )
        for value in operator.parameters(inputs):
            fixed(value.shape)
        types = operator.configure(*(None if value is None else value.type for value in inputs))
        result = tuple(map(Value, types)) if isinstance(types, tuple) else Value(types)
        node = Node(operator, tuple(inputs), result, label or operator.name)
        for output in node.outputs:
            # For free lengths this leaves a condition, so no call outgrows what has been checked.
            must_fuse = may_fuse and output.type.nbytes > MAX_TENSOR_BYTES
            check_indexable(operator.name, output.type, is_stored=not must_fuse)
        return node

    @property
    def outputs(self) -> tuple[Value, ...]:
        return self.result if isinstance(self.result, tuple) else (self.result,)

    def lower(self) -> list[Work]:
        if self.outputs and not any(output.size for output in self.outputs):
            return []
        work = self.operator.lower(self.result, *self.inputs)
        return [it for it in work if any(value.size for value in it.writes)]

    def fold(self) -> tuple[Array, ...] | None:
        if not any(output.size for output in self.outputs):
            return tuple(np.empty(output.shape, output.dtype) for output in self.outputs) or None
        folded = self.operator.fold(self.result, *self.inputs)
        return folded if folded is None or isinstance(folded, tuple) else (folded,)


def _holds_free_size(option: object) -> bool:
    if isinstance(option, tuple):
        return any(map(_holds_free_size, option))
    return option.has_free_options if isinstance(option, Operator) else is_free(option)


def is_oversized(tensor: TensorType) -> bool:
    """It leaves no condition on free lengths: `Node.apply` has left one."""
    return example_of(tensor.nbytes) > MAX_TENSOR_BYTES


def check_stored(labels: Sequence[str], values: Iterable[Value]) -> None:
    for value in values:
        if is_oversized(value.type):
            check_indexable(f"operator {', '.join(labels)}", value.type)
