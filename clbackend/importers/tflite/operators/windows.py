"""Readers of the pools and resizes."""

from __future__ import annotations

from functools import partial

from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.ops.nn.pool import AveragePool2D, L2Pool2D, MaxPool2D, Pool2D
from clbackend.ops.nn.resize import ResizeBilinear, ResizeNearestNeighbor, Resizing


def _pool(operator: type[Pool2D], node: FileNode) -> Application:
    window = node.option("filter_height"), node.option("filter_width")
    stride = node.option("stride_h"), node.option("stride_w")
    return operator(window, stride, node.padding, node.activation), [node.input(0)]


def _resize(operator: type[Resizing], node: FileNode) -> Application:
    flags = bool(node.option("align_corners")), bool(node.option("half_pixel_centers"))
    return operator(node.sizes(1), *flags), [node.input(0)]


READERS: dict[str, Reader] = {
    "AVERAGE_POOL_2D": partial(_pool, AveragePool2D),
    "L2_POOL_2D": partial(_pool, L2Pool2D),
    "MAX_POOL_2D": partial(_pool, MaxPool2D),
    "RESIZE_BILINEAR": partial(_resize, ResizeBilinear),
    "RESIZE_NEAREST_NEIGHBOR": partial(_resize, ResizeNearestNeighbor),
}
