"""What the compiler gives: all that running needs to know of a schedule, as plain data.

Memory is known by its *home*. Homes are numbered: the loans, the weights, the states, one for all the tables,
and then the arena's tenants. A size is known by its register in `Recipe.sizes`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from clbackend.compiler.arena import Arena
from clbackend.ir.size_programs import Register, SizeList, SizeProgram
from clbackend.ir.state import Variable
from clbackend.ir.values import Array, TensorType
from clbackend.kernels.work import Cut
from clbackend.storable import storable


@storable
class Launches(NamedTuple):
    kernels: Array  # Of each, by its position among the kernels of the program or of the relay.
    items: SizeList  # A launch with none is passed over.
    starts: Array  # Of each one's arguments.
    # For each launch in turn, as 32-bit words: two for each pointer, then the scalars. A pointer's first word
    # is left for its home's slot, and its second has the byte offset within the home.
    arguments: SizeList
    pointers: Array  # The position of each one's first word.
    homes: Array  # Of each pointer.
    cuts: dict[int, Cut]  # By launch. Their `count` and `most` are registers.
    excess: SizeList  # Of each launch's units of work, over what one command may have.


@storable
class Tenants(NamedTuple):
    """The tensors in the arena."""

    spans: Array  # The first and last step of each.
    nbytes: SizeList
    # For each use of one: the work-items of the launch that uses it, by their position; and the tenant.
    user_items: SizeList
    users: Array
    used: Array
    example_bytes: Array  # What each needs in the call that was compiled for.
    example_arena: Arena


@storable
class End(NamedTuple):
    """A tensor that the host exchanges."""

    home: int
    offset: Register
    type: int  # By its position in `Recipe.types`.


@storable
class SizedType(NamedTuple):
    type: TensorType  # With the example's shape.
    shape: tuple[Register, ...] | None  # None if it is static.


@storable
class HostCall(NamedTuple):
    function: Callable[..., Sequence[Array]]
    follows: int  # So many launches.
    inputs: tuple[int, ...]  # By their positions among the ends.
    outputs: tuple[int, ...]


@storable
class Report(NamedTuple):
    """What a `Fault` says."""

    message: str
    bounds: tuple[Register, ...]


@storable
class Part(NamedTuple):
    """For people: a step, or one member of a joined launch."""

    labels: tuple[str, ...]
    name: str
    items: Register | None  # None for a step on the host.


@storable
@dataclass(frozen=True, eq=False)
class Recipe:
    sizes: SizeProgram
    launches: Launches
    is_relayed: bool  # Whether the program is one kernel that runs them all.
    host_calls: list[HostCall]
    steps: list[tuple[Part, ...]]

    loans: int
    weight_bytes: list[int]
    states: list[Variable]
    tables: list[Register]  # Each starts on a cache line.
    tenants: Tenants
    largest_writer: tuple[str, ...]  # The labels of the step with the largest result, for messages.

    types: list[SizedType]
    ends: list[End]  # The inputs, the outputs, the faults, and then the tensors of the host's calls.
    inputs: int
    outputs: int
    faults: list[Report]
    overwritten: dict[int, int | None]  # See `Schedule.overwritten`.

    parts: Register  # See `Schedule.parts`.
    work: Register  # An estimate, in bytes touched.

    @property
    def tables_home(self) -> int:
        return self.loans + len(self.weight_bytes) + len(self.states)


def busy_cores(work: int) -> int:
    """How many of a CPU's cores that much of `Recipe.work` is worth, if they are awake."""
    return work // 100_000
