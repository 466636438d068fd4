"""Readers of the STABLEHLO operators, other than control flow and elementwise ones."""

from __future__ import annotations

from collections.abc import Mapping

from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.tflite.node import Application, FileNode, Reader, named
from clbackend.importers.tflite.operators.movement import taking_any_scales
from clbackend.ir.values import Shape
from clbackend.ops.reductions.reduce_window import ReduceWindow
from clbackend.ops.stablehlo.indexed import StablehloGather, StablehloScatter
from clbackend.ops.stablehlo.padded import StablehloPad, StablehloReduceWindow
from clbackend.ops.stablehlo.random_bits import StablehloRngBitGenerator
from clbackend.ops.stablehlo.windows import IndexedWindows
from clbackend.text import printable

# By the names of the operators in a body.
_ARITHMETIC: dict[tuple[str, ...], str] = {
    ("STABLEHLO_ADD",): "add",
    ("STABLEHLO_MULTIPLY",): "mul",
    ("STABLEHLO_MAXIMUM",): "max",
    ("STABLEHLO_MINIMUM",): "min",
}
_UPDATES = _ARITHMETIC | {(): "replace"}
_REDUCTIONS = _ARITHMETIC | {
    ("ADD",): "add",
    ("MUL",): "mul",
    ("MAXIMUM",): "max",
    ("MINIMUM",): "min",
    ("LOGICAL_AND",): "all",
    ("STABLEHLO_AND",): "all",
    ("LOGICAL_OR",): "any",
    ("STABLEHLO_OR",): "any",
}
_ALGORITHMS = {0: "philox", 1: "philox", 2: "threefry"}


def _function(node: FileNode, field: str, known: Mapping[tuple[str, ...], str]) -> str:
    """As in the reference, a body never runs: the name of its one operator says what is meant."""
    names = tuple(it.name for it in node.file.subgraphs[node.option(field)].operators)
    if names not in known:
        found = printable(names[0]) if len(names) == 1 else f"{len(names)} operators"
        raise UnsupportedError(f"its body is {found}; supported: {', '.join(it[0] for it in known if it)}")
    return known[names]


def _numbers(node: FileNode, *fields: str) -> list[Shape]:
    return [tuple(node.option(it, ())) for it in fields]


def _pad(node: FileNode) -> Application:
    low, high, interior = _numbers(node, "edge_padding_low", "edge_padding_high", "interior_padding")
    return StablehloPad(low, high, interior, ignores_quant=True), node.operands(0, 1)


def _windows(node: FileNode, *fields: str) -> IndexedWindows:
    window, collapsed, indexed = _numbers(node, *fields)
    return IndexedWindows(window, collapsed, indexed, node.option("index_vector_dim"))


def _gather(node: FileNode) -> Application:
    axes = _windows(node, "offset_dims", "collapsed_slice_dims", "start_index_map")
    return StablehloGather(axes, *_numbers(node, "slice_sizes")), node.operands(0, 1)


def _scatter(node: FileNode) -> Application:
    axes = _windows(node, "update_window_dims", "inserted_window_dims", "scatter_dims_to_operand_dims")
    function = _function(node, "update_computation_subgraph_index", _UPDATES)
    return StablehloScatter(axes, function, ignores_quant=True), node.operands(0, 1, 2)


def _reduce_window(node: FileNode) -> Application:
    x, (window, edges) = node.input(0), _numbers(node, "window_dimensions", "padding")
    steps = _numbers(node, "window_strides", "window_dilations", "base_dilations")
    strides, dilations, base_dilations = (it or (1,) * len(x.shape) for it in steps)
    if len(edges := edges or (0, 0) * len(x.shape)) % 2:
        raise ModelError(f"padding must hold pairs, not {len(edges)} numbers")
    reduction = ReduceWindow(_function(node, "body_subgraph_index", _REDUCTIONS), window, strides, dilations)
    padding = tuple(zip(edges[::2], edges[1::2], strict=True))
    return StablehloReduceWindow(reduction, base_dilations, padding), [x, node.input(1)]


def _random_bits(node: FileNode) -> Application:
    algorithm = named("algorithm", node.option("algorithm"), _ALGORITHMS)
    if len(node.outputs) != 2 or (dtype := node.outputs[1].dtype) is None:
        raise ModelError("it must have two outputs: the next state, and the bits")
    # Only the declared shape says how many bits are wanted.
    return StablehloRngBitGenerator(node.outputs[1].shape, dtype, algorithm), [node.input(0)]


READERS: dict[str, Reader] = {
    "STABLEHLO_GATHER": taking_any_scales(_gather),
    "STABLEHLO_PAD": taking_any_scales(_pad),
    "STABLEHLO_REDUCE_WINDOW": _reduce_window,
    "STABLEHLO_RNG_BIT_GENERATOR": _random_bits,
    "STABLEHLO_SCATTER": taking_any_scales(_scatter),
}
