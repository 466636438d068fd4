"""The limits on one tensor and on a model's memory. They count only what is stored, not fused scores."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from clbackend import limits
from clbackend.compiler.arena import lifetimes_of, peak_bytes
from clbackend.compiler.passes import optimize
from clbackend.compiler.schedule import Graph
from clbackend.ir.sizes import Length, example_of, is_free
from clbackend.ir.state import State
from clbackend.ir.values import Value
from clbackend.ops.operator import check_stored, is_oversized
from clbackend.ops.reductions.softmax import Softmax

# An operator's labels, and the tensors that it writes.
Writer = tuple[Sequence[str], Sequence[Value]]


def check_graph(graph: Graph, states: Collection[State]) -> None:
    """A graph that is too large as it stands, and may have attention, is optimized to see what remains."""
    state_bytes = sum(state.type.nbytes for state in states)
    uses = [graph.inputs, *((*node.inputs, *node.outputs) for node in graph.nodes), graph.outputs]
    nbytes, results = state_bytes + _peak_bytes(uses), [it for node in graph.nodes for it in node.outputs]
    if nbytes <= limits.MAX_MEMORY_BYTES and not any(is_oversized(value.type) for value in results):
        return
    if not any(isinstance(node.operator, Softmax) for node in graph.nodes):
        for node in graph.nodes:
            check_stored([node.label], node.outputs)
        _check_memory(nbytes, (([node.label], node.outputs) for node in graph.nodes))
    elif any(is_free(value.size) for value in results):
        _check_memory(
            state_bytes, ()
        )  # Passes must wait until free lengths are settled. Plans check the rest.
    else:
        schedule = optimize(graph)
        touched = ((*job.work.reads, *job.work.writes) for job in schedule.jobs)
        homes = (
            [schedule.home(it)[0] for it in use] for use in (schedule.inputs, *touched, schedule.outputs)
        )
        _check_memory(
            state_bytes + _peak_bytes(homes), ((job.labels, job.work.writes) for job in schedule.jobs)
        )


def largest_writer(writers: Iterable[Writer]) -> tuple[str, ...]:
    sizes = ((example_of(value.type.nbytes), tuple(labels)) for labels, values in writers for value in values)
    return max(sizes, default=(0, ()))[1]


def _check_memory(nbytes: Length, writers: Iterable[Writer]) -> None:
    limits.check_memory(nbytes, largest_writer(writers))


def _peak_bytes(uses: Iterable[Iterable[Value | None]]) -> int:
    """Of the activations that are live together."""
    spans = lifetimes_of(
        [it for it in use if it and not (it.is_constant or isinstance(it, State))] for use in uses
    )
    return peak_bytes(list(spans.values()), [example_of(it.type.nbytes) for it in spans])
