"""Branches so small that running them all, and selecting a result, costs less than asking the host."""

from __future__ import annotations

from collections.abc import Sequence

from clbackend.compiler.passes.usage import outlives_the_run
from clbackend.ir.sizes import is_free
from clbackend.ir.values import INT32, Value
from clbackend.kernels.variants import Task
from clbackend.ops.builder import Builder
from clbackend.ops.operator import Node

MOST_OPERATIONS = 64
# Bytes and multiply-adds: what one core gets through while the host steers one branch.
_MOST_WORK = 2**20


def may_all_run(nodes: Sequence[Node], results: Sequence[Sequence[Value]]) -> bool:
    """Whether the branches are cheap, give the same types, and can do no harm on data that is not theirs."""
    given = [value for outputs in results for value in outputs]
    touched = [value for node in nodes for value in (*node.inputs, *node.outputs) if value]
    if any(is_free(it.size) for it in (*given, *touched)) or any(it.type.quant for it in given):
        return False
    if any([it.type for it in outputs] != [it.type for it in results[0]] for outputs in results):
        return False
    work = sum(it.type.nbytes for it in (*given, *touched))
    if work > _MOST_WORK:
        return False
    for task in (it for node in nodes for it in node.lower()):
        if not isinstance(task, Task) or any(map(outlives_the_run, (*task.reads, *task.writes))):
            return False
        work += task.multiply_adds
    return work <= _MOST_WORK


def selected(builder: Builder, selector: Value, results: Sequence[Sequence[Value]]) -> list[Value]:
    """The results of the branch with that number, or else of the last."""
    number, chosen = builder.cast(builder.reshape(selector, ()), INT32), list(results[-1])
    for branch, outputs in enumerate(results[:-1]):
        is_taken = builder.compute("is_equal", number, branch)
        chosen = [builder.choose(is_taken, *pair) for pair in zip(outputs, chosen, strict=True)]
    return chosen
