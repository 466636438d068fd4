"""A loop that only appends to a sequence, which is joined afterwards, carries the joined tensor instead.

PyTorch writes such loops for a scripted list, and for `repeat_interleave`.
"""

from __future__ import annotations

from collections import Counter

from onnx import GraphProto, NodeProto, TensorProto, helper

from clbackend.importers.onnx.ordering import read_by


def join_within_loops(graph: GraphProto) -> None:
    if not (joins := _nodes_by_input(graph, "ConcatFromSequence")):
        return
    empties = {name: it for it in _nodes_of(graph, "SequenceEmpty") for name in it.output}
    for loop in _nodes_of(graph, "Loop"):
        for body in (it.g for it in loop.attribute if it.name == "body"):
            appends, given = _nodes_by_input(body, "SequenceInsert"), loop.input[2:]
            carried = zip(given, loop.output, body.input[2:], body.output[1:], strict=False)
            for position, (start, end, before, after) in enumerate(carried):
                append = appends.get(before.name)
                is_append = append and len(append.input) == 2 and list(append.output) == [after.name]
                if (
                    append
                    and is_append
                    and start in empties
                    and end in joins
                    and _reads(body)[after.name] == 1
                ):
                    code = next(
                        (it.i for it in empties[start].attribute if it.name == "dtype"), TensorProto.FLOAT
                    )
                    loop.input[2 + position] = name = f"{end} at first"
                    graph.initializer.add(name=name, data_type=code, dims=[0])
                    for port in (before, after):
                        port.type.CopyFrom(helper.make_tensor_type_proto(code, None))
                    _move_into(body, joins[end], append)


def _move_into(body: GraphProto, join: NodeProto, append: NodeProto) -> None:
    """The new element takes the shape that it has in the result, and is then joined to those before it."""
    alone, part = (f"{append.output[0]} {it}" for it in ("alone", "part"))
    body.node.add(op_type="SequenceConstruct", input=append.input[1:], output=[alone])
    body.node.add(op_type=join.op_type, input=[alone], output=[part], attribute=join.attribute)
    append.op_type, append.input[1] = "Concat", part
    append.attribute.extend(it for it in join.attribute if it.name == "axis")
    join.op_type = "Identity"
    join.ClearField("attribute")


def _nodes_of(graph: GraphProto, op_type: str) -> list[NodeProto]:
    return [it for it in graph.node if it.op_type == op_type and not it.domain]


def _reads(graph: GraphProto) -> Counter[str]:
    return Counter([*(name for it in graph.node for name in read_by(it)), *(it.name for it in graph.output)])


def _nodes_by_input(graph: GraphProto, op_type: str) -> dict[str, NodeProto]:
    """Those that alone read their first input."""
    nodes = [it for it in _nodes_of(graph, op_type) if it.input]
    reads = _reads(graph) if nodes else Counter()
    return {it.input[0]: it for it in nodes if reads[it.input[0]] == 1}
