"""A float32 encoder with seeded weights: written as a .tflite file, and evaluated in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clbackend.cli.tour.writer import Writer
from clbackend.ir.values import FLOAT32, Array

_SWAP = (0, 2, 1, 3)  # Of tokens and heads.


class _Tensor(NamedTuple):
    index_in_file: int
    array: Array


class Encoder:
    """For the input `tokens`, of [1, length, width]. It is spelt in primitives, as converters spell it."""

    def __init__(self, tokens: Array, layers: int, heads: int) -> None:
        self._writer, self._random, self._heads = Writer(), np.random.default_rng(0), heads
        self.multiply_adds = 0
        width = tokens.shape[-1]
        x = first = _Tensor(self._writer.tensor(tokens.shape, FLOAT32), tokens)
        for _ in range(layers):
            x = self._normalized(self._add(x, self._attention(x)))
            x = self._normalized(self._add(x, self._dense(self._gelu(self._dense(x, 4 * width)), width)))
        self.file, self.expected = self._writer.finish(first.index_in_file, x.index_in_file), x.array

    def _attention(self, x: _Tensor) -> _Tensor:
        batch, length, width = x.array.shape
        depth = width // self._heads
        queries, keys, values = (
            self._swapped(self._reshaped(self._dense(x, width), (batch, length, self._heads, depth)))
            for _ in range(3)
        )
        scores = self._mul(self._product(queries, keys, transposes=True), self._constant(depth**-0.5))
        mixed = self._product(self._softmax(scores), values, transposes=False)
        return self._dense(self._reshaped(self._swapped(mixed), x.array.shape), width)

    def _normalized(self, x: _Tensor) -> _Tensor:
        mean = self._mean(x)
        centered = self._apply("SUB", [x, mean], x.array - mean.array)
        squares = self._apply("SQUARED_DIFFERENCE", [x, mean], centered.array**2)
        variance = self._add(self._mean(squares), self._constant(1e-5))
        unit = self._mul(centered, self._apply("RSQRT", [variance], variance.array**-0.5))
        width = x.array.shape[-1]
        return self._add(self._mul(unit, self._seeded(0.5, 1.5, width)), self._seeded(-0.5, 0.5, width))

    def _dense(self, x: _Tensor, filters: int) -> _Tensor:
        depth = x.array.shape[-1]
        reach = (3 / depth) ** 0.5  # Which keeps the variance.
        weights, bias = self._seeded(-reach, reach, filters, depth), self._seeded(-0.1, 0.1, filters)
        self.multiply_adds += x.array.size * filters
        y = x.array @ weights.array.T + bias.array
        return self._apply(
            "FULLY_CONNECTED", [x, weights, bias], y, "FullyConnectedOptions", KeepNumDims=True
        )

    def _product(self, a: _Tensor, b: _Tensor, transposes: bool) -> _Tensor:
        y = a.array @ (b.array.swapaxes(-1, -2) if transposes else b.array)
        self.multiply_adds += y.size * a.array.shape[-1]
        return self._apply("BATCH_MATMUL", [a, b], y, "BatchMatMulOptions", AdjY=transposes)

    def _softmax(self, x: _Tensor) -> _Tensor:
        powers = np.exp(x.array - x.array.max(-1, keepdims=True))
        return self._apply("SOFTMAX", [x], powers / powers.sum(-1, keepdims=True), "SoftmaxOptions", Beta=1)

    def _gelu(self, x: _Tensor) -> _Tensor:
        cubic = x.array * (1 + 0.044715 * x.array * x.array)
        y = x.array * (1 + np.tanh((2 / np.pi) ** 0.5 * cubic)) / 2
        return self._apply("GELU", [x], y, "GeluOptions", Approximate=True)

    def _mean(self, x: _Tensor) -> _Tensor:
        y = x.array.mean(-1, keepdims=True)
        return self._apply("MEAN", [x, self._integers([-1])], y, "ReducerOptions", KeepDims=True)

    def _add(self, a: _Tensor, b: _Tensor) -> _Tensor:
        return self._apply("ADD", [a, b], a.array + b.array)

    def _mul(self, a: _Tensor, b: _Tensor) -> _Tensor:
        return self._apply("MUL", [a, b], a.array * b.array)

    def _reshaped(self, x: _Tensor, shape: Sequence[int]) -> _Tensor:
        return self._apply("RESHAPE", [x, self._integers(shape)], x.array.reshape(shape))

    def _swapped(self, x: _Tensor) -> _Tensor:
        return self._apply("TRANSPOSE", [x, self._integers(_SWAP)], x.array.transpose(_SWAP))

    def _seeded(self, least: float, most: float, *shape: int) -> _Tensor:
        return self._constant(self._random.uniform(least, most, shape))

    def _integers(self, numbers: Sequence[int]) -> _Tensor:
        return self._constant(np.array(numbers), np.int32)

    def _constant(self, numbers: Array | float, dtype: type = np.float32) -> _Tensor:
        array: Array = np.asarray(numbers, dtype)
        return _Tensor(self._writer.constant(array), array)

    def _apply(
        self, name: str, inputs: Sequence[_Tensor], result: Array, options: str = "", **fields: float
    ) -> _Tensor:
        output = self._writer.tensor(result.shape, FLOAT32)
        self._writer.operator(name, [it.index_in_file for it in inputs], output, options, **fields)
        return _Tensor(output, result)
