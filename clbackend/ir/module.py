"""A model as an importer leaves it: functions of operations on declared tensors, with no shape inferred."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from clbackend.errors import UnsupportedError
from clbackend.ir.constants import Constant
from clbackend.ir.quant import Quant, fitted
from clbackend.ir.state import Variables
from clbackend.ir.values import Array, DType, Shape, TensorType, Value

if TYPE_CHECKING:
    from clbackend.ops.operator import Node, Operator


@dataclass(frozen=True, eq=False)
class Declaration:
    """What a file says of one tensor."""

    name: str
    shape: Shape  # May be a placeholder, except for constants, variables and static axes of inputs.
    dtype: DType | None  # None where kernels cannot hold it.
    quant: Quant | None = None
    free_axes: tuple[int, ...] = ()
    contents: Constant | None = None
    # For a tensor that keeps its contents between calls: its key among the variables, and how it starts.
    variable: tuple[Hashable, ...] | None = None
    initial: Array | None = field(default=None, repr=False)
    has_rank: bool = True  # Otherwise an input may have any shape.

    def type_with(self, shape: Shape) -> TensorType:
        if self.dtype is None:
            raise UnsupportedError("a tensor that holds no numbers cannot be used here")
        return TensorType(shape, self.dtype, self.quant and fitted(self.quant, shape, self.dtype, "tensor"))


class Operands(Protocol):
    """What shape inference knows of an operation's inputs, by position."""

    values: Sequence[Value | None]
    variables: Variables

    def contents(self, position: int) -> Array:
        """Of an input that decides the operator's options. Raises where only the device would know them."""

    def sizes(self, position: int) -> tuple[int, ...]:
        """Likewise, flattened, for lengths and positions. These may be free."""


# An operator, and the inputs that it takes on the device.
Application = tuple["Operator", Sequence[Value | None]]


class Builder(Protocol):
    """What shape inference offers to an operation that takes several operators."""

    variables: Variables

    def apply(self, operator: Operator, *inputs: Value | None) -> Any:
        """Adds it to the graph. Gives its Value, or a tuple of them where `configure` gives a tuple."""

    def source(self, value: Value) -> Node | None:
        """The node that computes it, if one does."""

    def elements(self, value: Value) -> Sequence[Any]:
        """Of a tensor that decides options, flattened. Integers may be free. Raises as `contents` does."""


@dataclass(frozen=True)
class Expansion:
    """`build` applies any number of operators to the operation's inputs, and gives its outputs."""

    build: Callable[[Builder, Sequence[Value | None]], Sequence[Value]]


@dataclass(frozen=True)
class Loop:
    """Replaces its inputs by the results of `body`, for as long as `condition` of them holds."""

    condition: int  # Functions, by number.
    body: int


@dataclass(frozen=True)
class Branches:
    """The first input chooses the function that gets the others. Any number out of range means the last."""

    functions: tuple[int, ...]
    # Whether a choice that follows from sizes, or from small inputs, is made while compiling.
    follows_sizes: bool = False

    def chosen(self, selector: int) -> int:
        return self.functions[selector if 0 <= selector < len(self.functions) else -1]


# Control flow, or a function that gives the operator, or None where nothing is left to do at run time.
# An operation that cannot run has no action.
Action = Loop | Branches | Expansion | Callable[[Operands], Application | None] | None


@dataclass(frozen=True, eq=False)
class Operation:
    label: str  # For people: "12 CONV_2D".
    inputs: tuple[int | None, ...]  # Tensors, by index. None where an optional one is left out.
    outputs: tuple[int, ...]
    action: Action


@dataclass(frozen=True, eq=False)
class Function:
    tensors: Sequence[Declaration]
    operations: Sequence[Operation]  # In the order that they run.
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @property
    def stored_shapes(self) -> tuple[Shape, ...]:
        return tuple(self.tensors[it].shape for it in self.inputs)


@dataclass(frozen=True, eq=False)
class Entry:
    """A way into a module, with a name for each of a function's inputs and outputs."""

    function: int
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Module:
    functions: Mapping[int, Function]  # The main one is 0.
    entries: Mapping[str, Entry]
    initializers: Sequence[int]  # The functions that run whenever the state is reset.
    refusals: Sequence[str]  # What the importer knows cannot run.
    stored_bytes: int
    release_pages: Callable[[], None]  # Gives back the memory that reading constants has taken.

    @property
    def callable_functions(self) -> list[int]:
        return sorted({0, *(it.function for it in self.entries.values())})
