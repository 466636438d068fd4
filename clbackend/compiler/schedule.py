"""The graph of operators, and the schedule of work that it is lowered to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from clbackend.ir.values import Value
from clbackend.kernels.work import Fault, Work
from clbackend.ops.operator import Node


@dataclass(frozen=True)
class Graph:
    nodes: Sequence[Node]  # In the order that they run.
    inputs: Sequence[Value]
    outputs: Sequence[Value]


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
    views: dict[Value, tuple[Value, int]] = field(default_factory=dict)
    # The jobs run this many times, each time on the next part of every input and output.
    parts: int = 1

    @staticmethod
    def of(graph: Graph) -> Schedule:
        jobs = [Job(work, (node.label,)) for node in graph.nodes for work in node.lower()]
        return Schedule(jobs, graph.inputs, graph.outputs)

    @property
    def faults(self) -> list[Fault]:
        written = (value for job in self.jobs for value in job.work.writes)
        return list(dict.fromkeys(value for value in written if isinstance(value, Fault)))

    def home(self, value: Value) -> tuple[Value, int]:
        """The value that owns the memory of `value`, and the byte offset within it."""
        offset = 0
        while value in self.views:
            value, within = self.views[value]
            offset += within
        return value, offset
