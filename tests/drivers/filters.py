"""Convolution and depthwise tasks built directly, with what NumPy makes of them."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from clbackend.ir.values import TensorType, Value
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.depthwise import Depthwise
from clbackend.kernels.expression import Result, primitive
from clbackend.kernels.window import Window
from tests.support.filtering import filtering
from tests.support.reference import random_array

# x, weights, accumulator, and the zero points of x and the weights.
FLOAT = ("f4", "f4", "f4", 0, 0)
INT8 = ("i1", "i1", "i4", -7, 0)
UINT8 = ("u1", "u1", "i4", 3, 250)
INT16 = ("i2", "i1", "i8", 0, 0)

POINT = Window(1, 1)
SAME = Window(9, 9, taps=3, before=1)
STRIDED = Window(11, 6, taps=3, stride=2, before=1)
DILATED = Window(7, 7, taps=2, dilation=3, before=2)
UPSCALED = Window(5, 9, taps=3, stride=2, before=1)
SPARSE = Window(4, 13, taps=2, stride=3)  # Transposed, no tap reaches every third output.


@dataclass
class Layer:
    task: object
    inputs: dict
    expected: np.ndarray


def layer(types, rows, columns, filters, depth=None, *, batch=2, constant=True, fill=None, **options):
    """A convolution with a bias; without `depth`, a depthwise one. Operands are random, or `fill`."""
    x_type, weights_type, accumulator = map(np.dtype, types[:3])
    rng = np.random.default_rng(filters)
    groups = options.get("groups", 1) if depth else filters
    x = random_array(rng, (batch, rows.length, columns.length, groups * (depth or 1)), x_type)
    weights = random_array(rng, (filters, rows.taps, columns.taps, depth or 1), weights_type)
    if fill is not None:
        x[:], weights[:] = fill, fill
    bias = random_array(rng, filters, "i2" if accumulator.kind == "i" else "f4").astype(accumulator)
    centered = x.astype(float) - types[3], weights.astype(float) - types[4]
    expected = _convolve(*centered, rows, columns, groups, options.get("transposed")) + bias

    stored = weights if depth else np.moveaxis(weights, 0, -1).copy()
    x_value, weights_value = (Value(TensorType(it.shape, it.dtype)) for it in (x, stored))
    inputs = {x_value: x} if constant else {x_value: x, weights_value: stored}
    common = (
        Value(TensorType(expected.shape, accumulator)),
        primitive("basic.add", accumulator, Result(accumulator), Value.constant(bias)),
        x_value,
        Value.constant(stored) if constant else weights_value,
        *(batch, rows, columns, filters, accumulator, *types[3:]),
    )
    task = filtering(Convolution, *common, depth, **options) if depth else filtering(Depthwise, *common)
    return Layer(task, inputs, expected.astype(accumulator))


def _links(window, transposed):
    """Every (output, tap, input) along one axis."""
    for at, tap in product(range(window.length if transposed else window.outputs), range(window.taps)):
        other = at * window.stride + tap * window.dilation - window.before
        if 0 <= other < (window.outputs if transposed else window.length):
            yield (other, tap, at) if transposed else (at, tap, other)


def _convolve(x, weights, rows, columns, groups, transposed):
    x = x.reshape(*x.shape[:3], groups, -1)
    weights = weights.reshape(groups, -1, *weights.shape[1:])
    sums = np.zeros((len(x), rows.outputs, columns.outputs, *weights.shape[:2]))
    for row, column in product(_links(rows, transposed), _links(columns, transposed)):
        (out_y, tap_y, in_y), (out_x, tap_x, in_x) = row, column
        sums[:, out_y, out_x] += np.einsum("ngk,gfk->ngf", x[:, in_y, in_x], weights[:, :, tap_y, tap_x])
    return sums.reshape(*sums.shape[:3], -1)
