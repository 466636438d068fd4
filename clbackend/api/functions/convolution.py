"""Eager operators that multiply by weights.

`stride` and `dilation` are a number or (height, width). `padding` is "same", "valid" or
((top, bottom), (left, right)). Weights keep their order of axes whatever the input's layout.

Float input with integer weights is quantized on the fly, with a scale for each image or row. As in old model
files, the bytes of uint8 weights then count as signed.
"""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import DTypeLike

from clbackend import arguments
from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.errors import QuantizationError
from clbackend.ir.quant import Quant
from clbackend.ops.helpers.windows import Padding, Pair, parse_padding
from clbackend.ops.nn.batch_matmul import BatchMatMul
from clbackend.ops.nn.blockwise import BlockwiseFullyConnected
from clbackend.ops.nn.convolution import Conv2D, DepthwiseConv2D
from clbackend.ops.nn.fully_connected import FullyConnected
from clbackend.ops.nn.transpose_conv import TransposeConv
from clbackend.shapes import PaddingType

_PairLike = int | Sequence[int]
_PaddingLike = str | PaddingType | Sequence[Sequence[int]]


def conv_2d(
    x: TensorLike,
    weights: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: _PairLike = 1,
    padding: _PaddingLike = "same",
    dilation: _PairLike = 1,
    out_quant: Quant | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Convolve with OHWI weights. An input with a multiple of I channels is split into that many groups."""
    window = _window(Conv2D.name, stride, padding, dilation)
    return call(Conv2D(*window, out_quant=out_quant, activation=activation), (x, weights, bias), out)


def depthwise_conv_2d(
    x: TensorLike,
    weights: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: _PairLike = 1,
    padding: _PaddingLike = "same",
    dilation: _PairLike = 1,
    out_quant: Quant | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Convolve each channel by itself, with weights of shape [1, height, width, channels * multiplier]."""
    window = _window(DepthwiseConv2D.name, stride, padding, dilation)
    return call(DepthwiseConv2D(*window, out_quant=out_quant, activation=activation), (x, weights, bias), out)


def transpose_conv(
    x: TensorLike,
    weights: TensorLike,
    bias: TensorLike | None = None,
    *,
    stride: _PairLike = 1,
    padding: _PaddingLike = "same",
    output_shape: Sequence[int] | None = None,
    out_quant: Quant | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Add each input pixel, times the OHWI weights, into a window of the output.

    `output_shape` is (height, width) or the whole shape. It picks one of the `stride` sizes that a
    convolution with this padding maps to the input's size.
    """
    name = "transpose_conv"
    operator = TransposeConv(
        arguments.pair(name, "stride", stride),
        parse_padding(name, padding),
        None if output_shape is None else arguments.integers(name, "output_shape", output_shape),
        out_quant=out_quant,
        activation=activation,
    )
    return call(operator, (x, weights, bias), out)


def fully_connected(
    x: TensorLike,
    weights: TensorLike,
    bias: TensorLike | None = None,
    *,
    keep_dims: bool = False,
    asymmetric_quantize_inputs: bool = False,
    dtype: DTypeLike | None = None,
    out_quant: Quant | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`x @ weights.T + bias`. The result is a matrix, unless `keep_dims` keeps the leading axes.

    uint8 input may ask for an int16 `dtype`. With float input, int4 weights may have a scale for each block.
    """
    quant = getattr(weights, "quant", None)
    if quant and quant.block_size:
        if dtype is not None or out_quant is not None:
            raise QuantizationError("fully_connected: blockwise weights take neither dtype nor out_quant")
        return call(BlockwiseFullyConnected(bool(keep_dims), activation), (x, weights, bias), out)
    operator = FullyConnected(
        bool(keep_dims),
        asymmetric_quantize_inputs=bool(asymmetric_quantize_inputs),
        dtype=None if dtype is None else arguments.dtype("fully_connected", dtype),
        out_quant=out_quant,
        activation=activation,
    )
    return call(operator, (x, weights, bias), out)


def batch_matmul(
    a: TensorLike,
    b: TensorLike,
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    asymmetric_quantize_inputs: bool = False,
    dtype: DTypeLike | None = None,
    out_quant: Quant | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`a @ b` with broadcast batch axes. `adj_x` and `adj_y` first transpose the matrices of `a` and `b`.

    int8 operands may ask for an int32 `dtype`: the product of their stored values, whatever the zero points.
    """
    operator = BatchMatMul(
        bool(adj_x),
        bool(adj_y),
        asymmetric_quantize_inputs=bool(asymmetric_quantize_inputs),
        dtype=None if dtype is None else arguments.dtype("batch_matmul", dtype),
        out_quant=out_quant,
    )
    return call(operator, (a, b), out)


def _window(
    name: str, stride: _PairLike, padding: _PaddingLike, dilation: _PairLike
) -> tuple[Pair, Padding, Pair]:
    return (
        arguments.pair(name, "stride", stride),
        parse_padding(name, padding),
        arguments.pair(name, "dilation", dilation),
    )
