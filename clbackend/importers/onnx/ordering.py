"""The order in which a graph's nodes can run."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import NodeProto


def in_order(nodes: Sequence[NodeProto]) -> list[int]:
    """Positions, with each node after those that it reads. Some tools save graphs that are not so sorted."""
    writers = {name: at for at, it in enumerate(nodes) for name in it.output if name}
    order: dict[int, None] = {}
    entered, pending = set[int](), list(reversed(range(len(nodes))))
    while pending:
        if (at := pending[-1]) in entered:
            order[pending.pop()] = None
        else:
            entered.add(at)
            pending += [
                writers[it] for it in read_by(nodes[at]) if it in writers and writers[it] not in entered
            ]
    return list(order)


def read_by(node: NodeProto) -> list[str]:
    inner = [name for it in node.attribute for child in it.g.node for name in read_by(child)]
    return [*node.input, *inner, *(output.name for it in node.attribute for output in it.g.output)]
