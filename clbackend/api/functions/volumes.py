"""Eager convolutions of float32 volumes, which are [batch, depth, height, width, channels].

`stride` and `dilation` are a number or (depth, height, width). `padding` is "same" or "valid".
"""

from __future__ import annotations

from collections.abc import Sequence

from clbackend import arguments
from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.errors import ShapeError
from clbackend.ops.nn.volumes import Conv3D, Conv3DTranspose, Triple
from clbackend.shapes import PaddingType

_TripleLike = int | Sequence[int]


def conv_3d(
    x: TensorLike,
    weights: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: _TripleLike = 1,
    padding: str | PaddingType = "same",
    dilation: _TripleLike = 1,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Convolve with weights of shape [depth, height, width, channels, filters]."""
    return call(Conv3D(*_window(Conv3D.name, stride, padding, dilation), activation), (x, weights, bias), out)


def conv_3d_transpose(
    x: TensorLike,
    weights: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: _TripleLike = 1,
    padding: str | PaddingType = "same",
    dilation: _TripleLike = 1,
    output_shape: Sequence[int] | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The transpose of `conv_3d`, with weights of shape [depth, height, width, filters, channels].

    `output_shape` is (depth, height, width) or the whole shape. By default each length is the input's times
    the stride for "same", and the least that holds every tap for "valid".
    """
    name = Conv3DTranspose.name
    shape = None if output_shape is None else arguments.integers(name, "output_shape", output_shape)
    operator = Conv3DTranspose(*_window(name, stride, padding, dilation), activation, shape)
    return call(operator, (x, weights, bias), out)


def _window(
    owner: str, stride: _TripleLike, padding: str | PaddingType, dilation: _TripleLike
) -> tuple[Triple, str, Triple]:
    name = padding.value if isinstance(padding, PaddingType) else padding
    if not isinstance(name, str) or name.lower() not in ("same", "valid"):
        raise ShapeError(f"{owner}: padding {padding!r} must be 'same' or 'valid'")
    return _triple(owner, "stride", stride), name.lower(), _triple(owner, "dilation", dilation)


def _triple(owner: str, name: str, given: _TripleLike) -> Triple:
    match arguments.integers(owner, name, given):
        case (each,):
            return each, each, each
        case (depth, height, width):
            return depth, height, width
    raise ShapeError(f"{owner}: {name} must be a number or (depth, height, width), not {given!r}")
