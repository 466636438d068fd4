"""Transformer encoders with random weights, spelt as converters spell them when the length is free."""

import numpy as np

from clbackend import Quant
from tests.support.builder import ModelBuilder


class Encoder(ModelBuilder):
    """Takes [batch, length, width], where None is free. `weights` are float32, int8 or int4."""

    def __init__(self, width, heads, layers=1, length=None, batch=1, weights="float32", feeds_forward=True):
        super().__init__()
        self._rng, self._weights_type = np.random.default_rng(0), np.dtype(weights)
        self._width, self._heads, self._first_axes = width, heads, (batch, length)
        signature = [it or -1 for it in (batch, length, width)]
        x = self.input([abs(it) for it in signature], np.float32, signature=signature)
        for _ in range(layers):
            x = self._normalized(self._apply("ADD", x, self._attention(x)))
            if feeds_forward:
                hidden = self._apply("GELU", self._dense(x, width, 4 * width))
                x = self._normalized(self._apply("ADD", x, self._dense(hidden, 4 * width, width)))
        self.output(x)

    def _apply(self, name, *inputs, dtype=np.float32, **options):
        """An input is a tensor's index, or a constant's contents."""
        y = self.tensor((), dtype)
        self.op(name, [it if isinstance(it, int) else self.constant(it) for it in inputs], [y], **options)
        return y

    def _dense(self, x, depth, filters):
        weights, quant = self._rng.uniform(-1, 1, (filters, depth)) * (3 / depth) ** 0.5, None
        if self._weights_type != np.float32:
            scales = np.abs(weights).max(1) / (127 if self._weights_type == np.int8 else 7)
            weights, quant = np.rint(weights / scales[:, None]).astype(np.int8), Quant(scales, 0, 0)
        bias = self._rng.uniform(-0.1, 0.1, filters).astype(np.float32)
        constant = self.constant(weights.astype(self._weights_type), quant)
        return self._apply(
            "FULLY_CONNECTED", x, constant, bias, keep_num_dims=True, asymmetric_quantize_inputs=bool(quant)
        )

    def _reshaped(self, x, *last):
        """With its first two axes kept, by way of its shape if they are free."""
        if all(self._first_axes):
            return self._apply("RESHAPE", x, [*self._first_axes, *last])
        shape = self._apply("SHAPE", x, dtype=np.int32, out_type=np.int32)
        first = self._apply("STRIDED_SLICE", shape, [0], [2], [1], dtype=np.int32)
        return self._apply(
            "RESHAPE", x, self._apply("CONCATENATION", first, list(last), dtype=np.int32, axis=0)
        )

    def _attention(self, x):
        width, swap = self._width, [0, 2, 1, 3]
        queries, keys, values = (
            self._apply(
                "TRANSPOSE",
                self._reshaped(self._dense(x, width, width), self._heads, width // self._heads),
                swap,
            )
            for _ in range(3)
        )
        scores = self._apply("BATCH_MATMUL", queries, keys, adj_y=True)
        scores = self._apply("MUL", scores, np.float32((self._heads / width) ** 0.5))
        mixed = self._apply("BATCH_MATMUL", self._apply("SOFTMAX", scores, beta=1.0), values)
        return self._dense(self._reshaped(self._apply("TRANSPOSE", mixed, swap), width), width, width)

    def _normalized(self, x):
        mean = self._apply("MEAN", x, [-1], keep_dims=True)
        variance = self._apply("MEAN", self._apply("SQUARED_DIFFERENCE", x, mean), [-1], keep_dims=True)
        gain = self._apply("RSQRT", self._apply("ADD", variance, np.float32(1e-5)))
        scale, offset = self._rng.uniform(0.5, 1.5, (2, self._width)).astype(np.float32)
        unit = self._apply("MUL", self._apply("SUB", x, mean), gain)
        return self._apply("ADD", self._apply("MUL", unit, scale), offset - 1)
