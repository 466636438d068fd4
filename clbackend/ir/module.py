"""A model as an importer leaves it: functions of operations on declared tensors, with no shape inferred."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from clbackend.errors import UnsupportedError
from clbackend.ir.constants import Constant
from clbackend.ir.quant import Quant, fitted
from clbackend.ir.state import VariableKey
from clbackend.ir.values import Array, DType, Shape, StaticShape, TensorType, Value
from clbackend.storable import storable

if TYPE_CHECKING:
    from clbackend.ops.builder import Builder


@dataclass(frozen=True, eq=False)
class Declaration:
    """What a file says of one tensor."""

    name: str
    shape: StaticShape  # May be a placeholder, except for constants, variables and static axes of inputs.
    dtype: DType | None  # None where kernels cannot hold it.
    quant: Quant | None = None
    free_axes: tuple[int, ...] = ()
    contents: Constant | None = None
    # For a tensor that keeps its contents between calls: its key among the variables, and how it starts.
    variable: VariableKey | None = None
    initial: Array | None = field(default=None, repr=False)
    has_rank: bool = True  # Otherwise an input may have any shape.

    def type_with(self, shape: Shape) -> TensorType:
        if self.dtype is None:
            raise UnsupportedError("a tensor that holds no numbers cannot be used here")
        return TensorType(shape, self.dtype, self.quant and fitted(self.quant, shape, self.dtype, "tensor"))


# Applies any number of operators to the builder's inputs, once their shapes are known, and gives the outputs.
Expansion = Callable[["Builder"], Sequence[Value]]


@storable
@dataclass(frozen=True)
class Loop:
    """Runs `body` on the tensors that it carries, for as long as a condition holds.

    It takes the first condition, the carried tensors, and what each *stack* is if there are no turns.
    `body` takes the carried tensors. It gives the next condition, their new values, and a row for each stack.
    The loop gives the carried tensors and the stacks.
    """

    body: int  # A function, by number.
    carried_count: int
    limit: int | None = None  # Among the carried tensors, the position of one that bounds the turns.

    @property
    def functions(self) -> tuple[int, ...]:
        return (self.body,)

    @property
    def carried(self) -> slice:
        """Of its inputs, and of its body's outputs."""
        return slice(1, 1 + self.carried_count)

    @property
    def stacked(self) -> slice:
        return slice(1 + self.carried_count, None)


@storable
@dataclass(frozen=True)
class Branches:
    """The first input chooses the function that gets the others. Any number out of range means the last."""

    functions: tuple[int, ...]
    # Whether a choice that follows from sizes, or from small inputs, is made while compiling.
    follows_sizes: bool = False

    def chosen(self, selector: int) -> int:
        return self.functions[selector if 0 <= selector < len(self.functions) else -1]


Action = Loop | Branches | Expansion | None  # An operation that cannot run has none.


@dataclass(frozen=True, eq=False)
class Operation:
    label: str  # For people: "12 CONV_2D".
    inputs: tuple[int | None, ...]  # Tensors, by index. None where an optional one is left out.
    outputs: tuple[int, ...]
    action: Action
    form: Hashable | None = None  # Operations with equal ones do the same. It need not be given.

    @property
    def is_control(self) -> bool:
        return isinstance(self.action, Loop | Branches)


@dataclass(frozen=True, eq=False)
class Function:
    tensors: Sequence[Declaration]
    operations: Sequence[Operation]  # In the order that they run.
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    @property
    def stored_shapes(self) -> tuple[Shape, ...]:
        return tuple(self.tensors[it].shape for it in self.inputs)


@storable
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
