"""Chains of operators that one operator can replace."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import permutations

from clbackend.compiler.passes.sinking import Sinking, merge_transposes
from clbackend.compiler.schedule import Graph
from clbackend.ir.sizes import known_equal, larger
from clbackend.ir.state import State
from clbackend.ir.values import Value
from clbackend.kernels.elementwise import Map
from clbackend.ops.elementwise.base import Elementwise
from clbackend.ops.elementwise.gated import Gated
from clbackend.ops.elementwise.mul import Mul
from clbackend.ops.elementwise.tables import results_of
from clbackend.ops.movement.pad import Pad
from clbackend.ops.movement.reshape import ExpandDims, Reshape, Squeeze
from clbackend.ops.movement.space_batch import BatchToSpaceND, SpaceToBatchND
from clbackend.ops.nn.convolution import Conv2D, DepthwiseConv2D
from clbackend.ops.nn.frames import CropAndResize, FrameReader, Letterbox, ToRgb
from clbackend.ops.nn.resize import ResizeBilinear, ResizeNearestNeighbor
from clbackend.ops.operator import Node
from clbackend.shapes import layout_permutation

Sources = Mapping[Value, Node]
_Rule = Callable[[Node, Sources], list[Node] | None]  # Gives the nodes that replace one, if it applies.


def rewrite_patterns(graph: Graph) -> Graph:
    """Chains come first, since a sinking transpose would come between their links."""
    nodes = _rewritten(graph.nodes, (_absorb_padding, _dilate, _gate, _read_frame))
    nodes = _rewritten(nodes, (merge_transposes, Sinking(nodes, graph.outputs)))
    return replace(graph, nodes=_without_leftovers(nodes, graph))


def _rewritten(given: Sequence[Node], rules: Sequence[_Rule]) -> list[Node]:
    sources: dict[Value, Node] = {}
    nodes: list[Node] = []
    for node in given:
        replacements = (rule(node, sources) for rule in rules)
        for replacement in next(filter(None, replacements), [node]):
            nodes.append(replacement)
            sources.update(dict.fromkeys(replacement.outputs, replacement))
    return nodes


def _without_leftovers(nodes: Sequence[Node], graph: Graph) -> list[Node]:
    """Lowering an unused node could fix a free length. One that may report bad data or change state stays."""
    needed: set[Value | None] = set(graph.outputs)
    kept = []
    for node in reversed(nodes):
        is_move = node.operator.only_moves and node.operator.index_input is None
        is_pure = is_move or node in graph.evaluated or isinstance(node.operator, Conv2D | DepthwiseConv2D)
        if not is_pure or needed.intersection(node.outputs):
            needed.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def _absorb_padding(node: Node, sources: Sources) -> list[Node] | None:
    """PAD with the zero point, then a convolution."""
    convolution = node.operator
    if not isinstance(convolution, Conv2D | DepthwiseConv2D):
        return None
    padded, weights = _operand(node), _operand(node, 1)
    pad = sources.get(padded)
    if pad is None or not isinstance(pad.operator, Pad) or any(pad.inputs[1:]):
        return None
    x = _operand(pad)
    batch, *spatial, channels = (
        pad.operator.paddings[it] for it in layout_permutation("pad", x.type.layout, "NHWC")
    )
    if not known_equal(batch + channels, (0,) * 4) or x.quant != padded.quant or not x.size:
        return None
    if any(it < 0 for pair in spatial for it in pair):
        return None
    edges = []
    for (before, after), window in zip(spatial, convolution.windows(padded.type, weights.type), strict=True):
        reach = (window.outputs - 1) * window.stride + (window.taps - 1) * window.dilation + 1
        edges.append((before + window.before, after + larger(reach - window.before - window.length, 0)))
    operator = replace(convolution, padding=tuple(edges))
    return [Node(operator, (x, *node.inputs[1:]), node.result, f"{pad.label}, {node.label}")]


def _dilate(node: Node, sources: Sources) -> list[Node] | None:
    """SPACE_TO_BATCH_ND, a convolution and BATCH_TO_SPACE_ND: how converters spell a dilated convolution."""
    if not isinstance(gather := node.operator, BatchToSpaceND):
        return None
    middle = _source_of(_operand(node), sources)
    if middle is None or not isinstance(convolution := middle.operator, Conv2D | DepthwiseConv2D):
        return None
    first = _source_of(_operand(middle), sources)
    if first is None or not isinstance(scatter := first.operator, SpaceToBatchND):
        return None
    x, batched, convolved = _operand(first), _operand(middle), middle.outputs[0]
    windows = convolution.windows(batched.type, _operand(middle, 1).type)
    is_plain = all(it.stride == it.dilation == 1 and not it.reaches_padding for it in windows)
    if not is_plain or scatter.block != gather.block or x.quant != batched.quant or not x.size:
        return None
    if len(x.shape) != len(scatter.block) + 2 or x.type.layout == "NCHW":
        return None
    edges = [
        (pad[0] - crop[0], pad[1] - crop[1]) for pad, crop in zip(scatter.edges, gather.edges, strict=True)
    ]
    shapes = [list(it.shape) for it in (x, first.outputs[0], _operand(node), node.outputs[0])]
    block = list(scatter.block)
    if len(block) == 1:  # A signal is convolved as an image of one row or one column.
        unit = 0 if known_equal(batched.shape[1], 1) else 1
        block.insert(unit, 1)
        edges.insert(unit, (0, 0))
        for shape in shapes:
            shape.insert(1 + unit, 1)
    if not known_equal(shapes[1:3], [list(batched.shape), list(convolved.shape)]) or any(
        it < 0 for pair in edges for it in pair
    ):
        return None
    image, result = (
        Value(replace(batched.type, shape=tuple(shapes[0]))),
        Value(replace(convolved.type, shape=tuple(shapes[3]))),
    )
    operator = replace(convolution, dilation=(block[0], block[1]), padding=tuple(edges))
    return [
        Node(Reshape(image.shape), (x,), image, first.label),
        Node(operator, (image, *middle.inputs[1:]), result, f"{first.label}, {middle.label}, {node.label}"),
        Node(Reshape(node.outputs[0].shape), (result,), node.result, node.label),
    ]


def _gate(node: Node, sources: Sources) -> list[Node] | None:
    """MUL of an 8-bit tensor by its own LOGISTIC, or by any other function that is a table."""
    if not isinstance(product := node.operator, Mul) or not (y_quant := node.outputs[0].quant):
        return None
    for x, gate in permutations((_operand(node), _operand(node, 1))):
        curve = sources.get(gate)
        if curve is None or curve.inputs != (x,) or not isinstance(curve.operator, Elementwise):
            continue
        match curve.lower():
            case [Map(expression=expression)] if (
                gate.quant and (gates := results_of(expression, x)) is not None
            ):
                operator = Gated(tuple(gates.tolist()), gate.quant, y_quant, product.activation)
                return [Node(operator, (x,), node.result, f"{curve.label}, {node.label}")]
    return None


def _read_frame(node: Node, sources: Sources) -> list[Node] | None:
    """Whatever samples a converted frame converts the pixels that it needs by itself."""
    operator = node.operator
    if not isinstance(operator, Letterbox | CropAndResize | ResizeBilinear | ResizeNearestNeighbor):
        return None
    first = sources.get(_operand(node))
    if first is None or not isinstance(conversion := first.operator, ToRgb) or conversion.resizing:
        return None
    if isinstance(_operand(first), State):  # It may have changed since.
        return None
    if isinstance(operator, FrameReader):
        operator = replace(operator, encoding=conversion.encoding)
    else:
        operator = replace(conversion, resizing=operator)
    return [Node(operator, (*first.inputs, *node.inputs[1:]), node.result, f"{first.label}, {node.label}")]


def _operand(node: Node, position: int = 0) -> Value:
    value = node.inputs[position]
    assert value is not None
    return value


def _source_of(value: Value, sources: Sources) -> Node | None:
    """The node that computed the elements of `value`, whatever has reshaped them since."""
    node = sources.get(value)
    while node is not None and isinstance(node.operator, Reshape | ExpandDims | Squeeze):
        node = sources.get(_operand(node))
    return node
