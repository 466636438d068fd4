"""Readers of the operators that reshape, pad, join, cut and repeat tensors."""

from __future__ import annotations

from clbackend.errors import ModelError
from clbackend.importers.tflite.node import Application, FileNode, Reader, named
from clbackend.ir.values import INT32, INT64, Value
from clbackend.ops.helpers.checks import QUANTIZED
from clbackend.ops.movement.join import Concatenation, Pack
from clbackend.ops.movement.pad import MirrorPad, Pad
from clbackend.ops.movement.repeat import BroadcastTo, Fill, Tile
from clbackend.ops.movement.reshape import ExpandDims, Reshape, ShapeOf, Squeeze
from clbackend.ops.movement.slice import Reverse, Slice, StridedSlice
from clbackend.ops.movement.space_depth import DepthToSpace, SpaceToDepth
from clbackend.ops.movement.split import Split, SplitV, Unpack
from clbackend.ops.movement.stored import OnStoredValues, is_per_axis

_MIRROR_MODES = {0: "reflect", 1: "symmetric"}
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def taking_any_scales(read: Reader) -> Reader:
    """The reference moves stored values whatever their scales, and the file declares the result's."""

    def read_move(node: FileNode) -> Application:
        operator, inputs = read(node)
        if any(is_per_axis(value.type) for value in inputs if value is not None):
            return OnStoredValues(operator), inputs
        return operator, inputs

    return read_move


def _every_input(node: FileNode) -> list[Value]:
    return node.operands(*range(len(node.inputs)))


def _output_count(node: FileNode, option: str) -> int:
    if node.option(option) != len(node.outputs):
        raise ModelError(f"{option} is {node.option(option)}, but there are {len(node.outputs)} outputs")
    return len(node.outputs)


def _reshape(node: FileNode) -> Application:
    given = node.optional(1)
    if given is not None and len(given.shape) == 1 and given.dtype in (INT32, INT64):
        return Reshape(node.sizes(1)), [node.input(0)]
    shape = tuple(node.option("new_shape", ()))
    # Old converters wrote a scalar's shape as [0].
    return Reshape(() if shape == (0,) else shape), [node.input(0)]


def _pad(node: FileNode) -> Application:
    return Pad(node.pairs(1)), [node.input(0), node.optional(2)]


def _concatenation(node: FileNode) -> Application:
    out_quant = node.out_quant if node.out_dtype in QUANTIZED else None
    if out_quant and out_quant.axis is not None and node.activation is None:
        out_quant = None
    return Concatenation(node.option("axis"), node.activation, out_quant), _every_input(node)


def _pack(node: FileNode) -> Application:
    if node.option("values_count") != len(node.inputs):
        raise ModelError(
            f"values_count is {node.option('values_count')}, but there are {len(node.inputs)} inputs"
        )
    return Pack(node.option("axis")), _every_input(node)


def _split_v(node: FileNode) -> Application:
    sizes = node.sizes(1)
    if len(sizes) != _output_count(node, "num_splits"):
        raise ModelError(f"there are {len(sizes)} sizes for {len(node.outputs)} outputs")
    return SplitV(node.integer(2), sizes), [node.input(0)]


def _strided_slice(node: FileNode) -> Application:
    options = {name: node.option(name) for name in (*_MASKS, "offset")}
    return StridedSlice(node.sizes(1), node.sizes(2), node.integers(3), **options), [node.input(0)]


_MOVES: dict[str, Reader] = {
    "BROADCAST_TO": lambda node: (BroadcastTo(node.sizes(1)), [node.input(0)]),
    "CONCATENATION": _concatenation,
    "DEPTH_TO_SPACE": lambda node: (DepthToSpace(node.option("block_size")), [node.input(0)]),
    "EXPAND_DIMS": lambda node: (ExpandDims(node.integer(1)), [node.input(0)]),
    "FILL": lambda node: (Fill(node.sizes(0)), [node.input(1)]),
    "MIRROR_PAD": lambda node: (
        MirrorPad(node.pairs(1), named("mirror mode", node.option("mode"), _MIRROR_MODES)),
        [node.input(0)],
    ),
    "PACK": _pack,
    "PAD": _pad,
    "PADV2": _pad,
    "RESHAPE": _reshape,
    "REVERSE_V2": lambda node: (Reverse(node.integers(1)), [node.input(0)]),
    "SHAPE": lambda node: (ShapeOf(node.input(0).shape, node.out_dtype), []),
    "SLICE": lambda node: (Slice(node.sizes(1), node.sizes(2)), [node.input(0)]),
    "SPACE_TO_DEPTH": lambda node: (SpaceToDepth(node.option("block_size")), [node.input(0)]),
    "SPLIT": lambda node: (
        Split(node.integer(0), _output_count(node, "num_splits")),
        [node.input(1)],
    ),
    "SPLIT_V": _split_v,
    "SQUEEZE": lambda node: (Squeeze(tuple(node.option("squeeze_dims", ())) or None), [node.input(0)]),
    "STRIDED_SLICE": _strided_slice,
    "TILE": lambda node: (Tile(node.sizes(1)), [node.input(0)]),
    "UNPACK": lambda node: (Unpack(node.option("axis"), _output_count(node, "num")), [node.input(0)]),
}
READERS = {name: taking_any_scales(read) for name, read in _MOVES.items()}
