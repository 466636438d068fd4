"""Readers of DFT and STFT, as products with a table of the transform's factors."""

from __future__ import annotations

from functools import partial

import numpy as np

from clbackend import limits
from clbackend.errors import ShapeError
from clbackend.importers.onnx.node import OnnxNode, Reader
from clbackend.importers.onnx.operators.slicing import padded
from clbackend.ir.values import FLOAT32, INT32, Array, Value
from clbackend.ops.movement.gather import Gather
from clbackend.ops.nn.array_product import matmul

_LONGEST_TRANSFORM = 4096


def _factors(length: int, inputs: int, parts: int, outputs: int, is_inverse: bool, is_real: bool) -> Array:
    """From [inputs, parts] to [outputs, real and imaginary]; or, from half a spectrum, to real [outputs]."""
    angles = np.outer(np.arange(inputs), np.arange(outputs)) % length * (2 * np.pi / length)
    turns = np.exp(1j * angles) / length if is_inverse else np.exp(-1j * angles)
    if is_real:
        turns[1 : (length + 1) // 2] *= 2  # Each of these bins stands for its mirror image too.
    by_part = np.stack([turns, 1j * turns][:parts], axis=1)
    return np.stack([by_part.real, by_part.imag][: 2 - is_real], axis=-1)


def _transformed(node: OnnxNode, x: Value, length: int, is_inverse: bool) -> Value:
    """Along the last axis but one. The last holds a real number, or the two parts of a complex one."""
    length, parts, is_onesided = int(length), int(x.shape[-1]), bool(node.option("onesided"))
    limits.check_limit("the transform", length, "points", _LONGEST_TRANSFORM)
    if length < 1 or parts not in (1, 2):
        raise ShapeError(f"{x.type} has no transform of {length} points")
    is_real, half = is_inverse and is_onesided, length // 2 + 1
    inputs, outputs = (half, length) if is_real else (length, half if is_onesided else length)
    x = padded(node, x, [*[(0, 0)] * (len(x.shape) - 2), (0, inputs - x.shape[-2]), (0, 0)])
    function = partial(_factors, length, inputs, parts, outputs, is_inverse, is_real)
    factors = node.table((inputs * parts, outputs * (2 - is_real)), FLOAT32, function)
    y = matmul(node, node.reshape(x, (*x.shape[:-2], inputs * parts)), factors)
    return node.reshape(y, (*x.shape[:-2], outputs, 2 - is_real))


def _dft(node: OnnxNode) -> Value:
    x, is_inverse = node.widened(0), bool(node.option("inverse"))
    (axis,) = node.axes(node.numbers(2, "axis") or [-2], len(x.shape))
    natural = 2 * (x.shape[axis] - 1) if is_inverse and node.option("onesided") else x.shape[axis]
    y = _transformed(node, node.moved(x, axis, -2), (node.numbers(1) or [natural])[0], is_inverse)
    return node.moved(y, -2, axis)


def _stft(node: OnnxNode) -> Value:
    x, step, window = node.widened(0), node.number(1), node.optional(2)
    x = node.reshape(x, (*x.shape, 1)) if len(x.shape) == 2 else x
    (length,) = node.numbers(3) or [window.size if window else x.shape[1]]
    count = (x.shape[1] - length) // step + 1
    if step < 1 or count < 1:
        raise ShapeError(f"{x.type} has no frame of {length} samples, with a step of {step}")
    starts = node.compute("mul", node.positions((count, length), 0), node.length(step, INT32))
    frames = node.apply(Gather(1), x, node.compute("add", starts, node.positions((count, length), 1)))
    return _transformed(node, node.scaled(frames, window and node.along(window, 0, 2)), length, False)


READERS: dict[str, Reader] = {"DFT": _dft, "STFT": _stft}
