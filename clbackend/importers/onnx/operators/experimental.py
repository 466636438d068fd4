"""Readers of the operators that the standard has dropped, and that old files have and ONNX Runtime runs."""

from __future__ import annotations

import numpy as np

from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.ir.values import FLOAT32, Value


def _image_scaler(node: OnnxNode) -> Value:
    bias = node.along(Value.constant(np.array(node.option("bias", 0), FLOAT32)), 1, 4)
    return node.scaled(node.widened(0), node.option("scale"), bias)


def _crop(node: OnnxNode) -> Value:
    x, (left, top, right, bottom) = node.input(0), node.required_option("border")
    height, width = node.option("scale") or (x.shape[2] - top - bottom, x.shape[3] - left - right)
    return node.part(node.part(x, 2, top, height), 3, left, width)


READERS: dict[str, Reader] = {
    "Crop": _crop,
    "ImageScaler": _image_scaler,
    "Scale": lambda node: node.scaled(node.widened(0), node.option("scale")),
}
