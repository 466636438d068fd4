"""Edits that keep a model's meaning, and make ONNX Runtime a judge that each operator can be held to."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from onnx import TensorProto, helper


def make_weights_unsigned(graph: Any, node: Any, positions: Collection[int]) -> None:
    """Without VNNI, ONNX Runtime's sums of uint8 times int8 saturate. Those of two uint8 are exact.

    `positions` are of the weights and of their zero points.
    """
    prefix = f"{node.output[0]} unsigned"
    graph.initializer.append(helper.make_tensor(half := f"{prefix} 128", TensorProto.INT32, (), [128]))
    node.input.extend([""] * (max(positions) + 1 - len(node.input)))
    for position in positions:
        wide, moved, unsigned = (f"{prefix} {position} {step}" for step in range(3))
        if given := node.input[position]:
            graph.node.append(helper.make_node("Cast", [given], [wide], to=TensorProto.INT32))
            graph.node.append(helper.make_node("Add", [wide, half], [moved]))
        graph.node.append(
            helper.make_node("Cast", [moved if given else half], [unsigned], to=TensorProto.UINT8)
        )
        node.input[position] = unsigned


def make_sigmoids_accurate(graph: Any) -> None:
    """Its Sigmoid is off by up to 1e-7, which is all of a small one. exp(-softplus(-x)) keeps its digits."""
    for position in reversed(range(len(graph.node))):
        node = graph.node[position]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                make_sigmoids_accurate(attribute.g)
        if node.op_type == "Sigmoid" and not node.domain:
            names = [node.input[0], *(f"{node.output[0]} accurate {step}" for step in range(3))]
            for step, name in enumerate(("Neg", "Softplus", "Neg")):
                graph.node.insert(position + step, helper.make_node(name, [names[step]], [names[step + 1]]))
            node.op_type, node.input[0] = "Exp", names[-1]


def round_halves(graph: Any, names: Collection[str]) -> None:
    """It may hand on a half unrounded, even one that is an output. That of an Identity is what it seems."""
    for position in reversed(range(len(graph.node))):
        outputs = graph.node[position].output
        for at, name in enumerate(outputs):
            if name in names:
                outputs[at] = f"{name} unrounded"
                graph.node.insert(position + 1, helper.make_node("Identity", [outputs[at]], [name]))


def add_outputs(graph: Any, names: Iterable[str]) -> None:
    inner = set(names) - {it.name for it in graph.output}
    graph.output.extend(map(helper.make_empty_tensor_value_info, sorted(inner)))
