"""Readers of the three-dimensional convolutions."""

from __future__ import annotations

from typing import Any

from clbackend.errors import ModelError
from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.ops.nn.volumes import Conv3D, Conv3DTranspose


def _options(node: FileNode) -> dict[str, Any]:
    return {
        "stride": tuple(node.option(f"stride_{axis}") for axis in "dhw"),
        "padding": node.padding,
        "dilation": tuple(node.option(f"dilation_{axis}_factor", 1) for axis in "dhw"),
        "activation": node.activation,
    }


def _conv_3d(node: FileNode) -> Application:
    return Conv3D(**_options(node)), [node.input(0), node.input(1), node.optional(2)]


def _conv_3d_transpose(node: FileNode) -> Application:
    if len(shape := node.sizes(0)) != 5:
        raise ModelError(f"the output shape {shape} must have 5 lengths")
    operator = Conv3DTranspose(**_options(node), output_shape=shape)
    return operator, [node.input(2), node.input(1), node.optional(3)]


READERS: dict[str, Reader] = {"CONV_3D": _conv_3d, "CONV_3D_TRANSPOSE": _conv_3d_transpose}
