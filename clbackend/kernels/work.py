"""The two kinds of step that a plan ends up as: kernel launches and, rarely, host functions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.sizes import Interval, Length, Size, computed, fixed, is_free
from clbackend.ir.values import INT32, Array, DType, Shape, TensorType, Value, ceil_div
from clbackend.storable import storable

Number = int | float | np.generic | Size


class Work(ABC):
    """Anything that an operator may be lowered to: a family's task, a launch or a host step."""

    @property
    @abstractmethod
    def reads(self) -> Sequence[Value]: ...

    @property
    @abstractmethod
    def writes(self) -> Sequence[Value]: ...


@dataclass(eq=False)
class Tabulated(Value):
    """A small table that follows from free sizes alone. The host computes it for each plan."""

    entries: Any = None  # A free size whose value is the array.


def tabulated(described: TensorType, function: Callable[..., Array], *sizes: Any) -> Value:
    """The table `function(*sizes)`: a constant, unless a size is free."""
    entries = computed(function, *sizes)
    return Tabulated(described, entries=entries) if is_free(entries) else Value.constant(entries)


@dataclass(eq=False)
class Fault(Value):
    """Two words in which a kernel reports bad data, through `lib.fault.report`.

    A run starts with them cleared. If they are set, reading its results raises a ShapeError with `message`,
    in which `{}` stands for the reported number, and `{bounds}` for those.
    """

    type: TensorType = field(default_factory=lambda: TensorType((2,), INT32))
    message: str = ""
    bounds: Shape = ()

    def error(self, number: int | np.integer[Any]) -> ShapeError:
        return ShapeError(self.message.format(number, bounds=self.bounds))

    def raise_if_reported(self, words: Array) -> None:
        if words[0]:
            raise self.error(words[1])


@dataclass(frozen=True)
class Pointer:
    """A tensor as a kernel sees it: as elements of `dtype`, from `offset` such elements on."""

    value: Value
    dtype: DType
    offset: Length = 0


@dataclass(frozen=True)
class Kernel:
    """All that decides a kernel's source. Launches with equal kernels share compiled code."""

    template: str
    inputs: tuple[tuple[str, DType], ...]
    outputs: tuple[tuple[str, DType], ...]
    scalars: tuple[tuple[str, DType], ...]
    constants: tuple[tuple[str, Hashable], ...]
    group: int | None
    local_bytes: int = 0  # The size of `local_memory`, which the body sees even within a relay.


class Piece(NamedTuple):
    items: int
    scalars: Mapping[str, int]  # Those that differ from the whole launch's.


@storable
@dataclass(frozen=True)
class Cut:
    """How a plan divides a launch of `count` units of work into pieces of `most`, for a GPU's watchdog.

    The scalar named `start` gets a piece's first unit. The units are equal shares of the work-items, unless
    another scalar gets the piece's `stop`: then they are the turns of a loop that every work-item runs.
    """

    count: Length
    most: Length
    start: str
    stop: str | None = None

    def pieces(self, items: int, count: int, most: int) -> list[Piece]:
        """For one call's numbers."""
        runs = map(fixed, even_runs(count, most))
        if self.stop:
            return [Piece(items, {self.start: start, self.stop: stop}) for start, stop in runs]
        return [Piece(items // count * (stop - start), {self.start: start}) for start, stop in runs]


def even_runs(count: Length, most: Length) -> list[Interval]:
    runs = int(ceil_div(count, most))
    return [Interval(count * run // runs, count * (run + 1) // runs) for run in range(runs)]


@dataclass(frozen=True, eq=False)
class Launch(Work):
    kernel: Kernel
    items: Length
    pointers: tuple[Pointer, ...]  # Inputs, then outputs.
    scalars: tuple[Number, ...]  # Each a NumPy scalar, or free.
    cut: Cut | None = None

    @property
    def reads(self) -> Sequence[Value]:
        return [pointer.value for pointer in self.pointers[: len(self.kernel.inputs)]]

    @property
    def writes(self) -> Sequence[Value]:
        return [pointer.value for pointer in self.pointers[len(self.kernel.inputs) :]]


@dataclass(frozen=True, eq=False)
class HostStep(Work):
    """A function of arrays that runs on the host, after waiting for the device."""

    function: Callable[..., Sequence[Array]]
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]

    @property
    def reads(self) -> Sequence[Value]:
        return self.inputs

    @property
    def writes(self) -> Sequence[Value]:
        return self.outputs


def launch(
    template: str,
    items: Length,
    *,
    reads: Mapping[str, Value | Pointer],
    writes: Mapping[str, Value | Pointer],
    scalars: Mapping[str, Number] | None = None,
    group: int | None = None,
    **constants: Hashable,
) -> Launch:
    """Describe `items` work-items that each run the body in `kernels_cl/<template>.cl.mako`.

    The body sees `item`, a typed pointer for each name in `reads` and `writes`, and a variable for each of
    `scalars` (Python numbers become int and float). Every tensor starts on a 16-byte boundary.
    `constants` are template variables: each new value costs a compilation, where a scalar costs none. So
    `items` and scalars may be free sizes, and constants should not be.
    With `group`, work-groups have exactly that size, which must divide `items`; without, work-items must be
    independent, and the runtime rounds the grid up and guards it.
    """
    inputs, outputs = (
        {name: it if isinstance(it, Pointer) else Pointer(it, it.dtype) for name, it in named.items()}
        for named in (reads, writes)
    )
    numbers = {name: as_scalar(number) for name, number in (scalars or {}).items()}
    if group is None:
        numbers["items"] = as_scalar(items)
    typed = tuple((name, dtype_of(it)) for name, it in numbers.items())
    kernel = Kernel(template, _typed(inputs), _typed(outputs), typed, tuple(sorted(constants.items())), group)
    return Launch(kernel, items, (*inputs.values(), *outputs.values()), tuple(numbers.values()))


def as_scalar(number: Number) -> Number:
    """The type that a number has as a kernel argument: long if it is an np.int64, else int or float."""
    if is_free(number):
        return number
    if isinstance(number, float | np.floating):
        return np.float32(number)
    return number if isinstance(number, np.int64) else np.int32(int(number))


def dtype_of(scalar: Number) -> DType:
    """Of what `as_scalar` gave. A free size is an int, unless it is `computed` as a float or an np.int64."""
    example: Any = as_scalar(scalar.example) if isinstance(scalar, Size) else scalar
    return cast(DType, example.dtype)


def _typed(named: Mapping[str, Pointer]) -> tuple[tuple[str, DType], ...]:
    return tuple((name, it.dtype) for name, it in named.items())
