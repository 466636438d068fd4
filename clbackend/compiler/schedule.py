"""The graph of operators, and the schedule of work that it is lowered to."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from clbackend.ir.sizes import Length, is_free, known_equal
from clbackend.ir.state import State
from clbackend.ir.values import Value
from clbackend.kernels.work import Fault, Work
from clbackend.ops.operator import Node


@dataclass(frozen=True)
class Graph:
    nodes: Sequence[Node]  # In the order that they run.
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    values: Mapping[int, Value] = field(default_factory=dict)  # By their index in the function.
    output_indices: Sequence[int] = ()
    evaluated: Collection[Node] = ()  # Those that the host has worked out too, and so has checked.
    known: Mapping[Value, Sequence[Length]] = field(default_factory=dict)  # The elements that it found.

    def with_every_tensor(self) -> Graph:
        """The same, with every computed tensor as a further output, which no pass will optimize away."""
        inner = [at for at, it in self.values.items() if not (it.is_constant or isinstance(it, State))]
        indices = [*self.output_indices, *sorted(set(inner) - set(self.output_indices))]
        return replace(self, outputs=[self.values[it] for it in indices], output_indices=indices)


@dataclass(frozen=True)
class Job:
    """A piece of work, and the labels of the nodes that it serves."""

    work: Work
    labels: tuple[str, ...] = ()


@dataclass
class Schedule:
    jobs: list[Job]
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    # A value that lives inside another, at a byte offset.
    views: dict[Value, tuple[Value, Length]] = field(default_factory=dict)
    # The jobs run this many times, each time on the next part of every input and output.
    parts: Length = 1
    owns_inputs: bool = False  # Whether it may overwrite them.

    @staticmethod
    def of(graph: Graph) -> Schedule:
        jobs = [Job(work, (node.label,)) for node in graph.nodes for work in node.lower()]
        return Schedule(jobs, graph.inputs, graph.outputs)

    @property
    def is_whole(self) -> bool:
        return not is_free(self.parts) and self.parts == 1

    @property
    def faults(self) -> list[Fault]:
        written = (value for job in self.jobs for value in job.work.writes)
        return list(dict.fromkeys(value for value in written if isinstance(value, Fault)))

    @property
    def overwritten(self) -> dict[int, int | None]:
        """By the position of each input that it changes: that of an output in the same bytes, if any."""
        if not self.owns_inputs:
            return {}
        written = {self.home(value)[0] for job in self.jobs for value in job.work.writes}
        outputs = {self.home(it)[0]: at for at, it in enumerate(self.outputs) if self._fills_home(it)}
        homes = {at: self.home(it)[0] for at, it in enumerate(self.inputs) if self._fills_home(it)}
        return {at: outputs.get(it) for at, it in homes.items() if it in written}

    def _fills_home(self, value: Value) -> bool:
        return known_equal(value.type.nbytes, self.home(value)[0].type.nbytes)

    def home(self, value: Value) -> tuple[Value, Length]:
        """The value that owns the memory of `value`, and the byte offset within it."""
        chain = []
        offset: Length = 0
        while value in self.views:
            chain.append(value)
            value = self.views[value][0]
        for view in reversed(chain):  # Each is pointed straight at the owner, or long chains would be slow.
            offset += self.views[view][1]
            self.views[view] = value, offset
        return value, offset
