"""Transformers with random weights, spelt in primitives as converters spell them."""

import ml_dtypes
import numpy as np

from clbackend import Quant
from tests.support.builder import ModelBuilder
from tests.support.control_flow import put
from tests.support.planning import graph_of

_BLOCK = 32
_SWAP = [0, 2, 1, 3]  # Of tokens and heads.


class _Transformer(ModelBuilder):
    """`weights` are "float32", "int8" with a scale for each filter, or "int4" with one for each block."""

    def __init__(self, width, heads, weights):
        super().__init__()
        self._rng, self._weights, self._width, self._heads = np.random.default_rng(0), weights, width, heads

    def _apply(self, name, *inputs, **options):
        return put(self, name, *inputs, **options)

    def _dense(self, x, depth, filters, has_bias=True):
        reach = np.float32((3 / depth) ** 0.5)
        if self._weights == "float32":
            weights = self.constant((2 * self._rng.random((filters, depth), np.float32) - 1) * reach)
        elif self._weights == "int8":
            scales = self._rng.uniform(0.8, 1.2, filters) * reach / 127
            weights = self.constant(self._integers(127, filters, depth), Quant(scales, 0, 0))
        else:
            scales = self._rng.uniform(0.8, 1.2, (filters, depth // _BLOCK)) * reach / 7
            nibbles = self._integers(7, filters, depth).astype(ml_dtypes.int4)
            weights = self.blockwise(nibbles, scales.astype(np.float16))
        bias = [self._rng.uniform(-0.1, 0.1, filters).astype(np.float32)] * has_bias
        options = {"keep_num_dims": True, "asymmetric_quantize_inputs": self._weights != "float32"}
        return self._apply("FULLY_CONNECTED", x, weights, *bias, **options)

    def _integers(self, most, *shape):
        return self._rng.integers(-most, most + 1, shape, np.int8)

    def _mixed(self, queries, keys, values, mask=None):
        scores = self._apply("BATCH_MATMUL", queries, keys, adj_y=True)
        scores = self._apply("MUL", scores, np.float32((self._heads / self._width) ** 0.5))
        scores = scores if mask is None else self._apply("ADD", scores, mask)
        return self._apply("BATCH_MATMUL", self._apply("SOFTMAX", scores, beta=1.0), values)

    def _scaled_to_unit(self, x, squares):
        variance = self._apply("MEAN", squares, [-1], keep_dims=True)
        unit = self._apply("MUL", x, self._apply("RSQRT", self._apply("ADD", variance, np.float32(1e-5))))
        return self._apply("MUL", unit, self._rng.uniform(0.5, 1.5, self._width).astype(np.float32))

    def _declare_shapes(self):
        """XNNPACK reads them before LiteRT has inferred any."""
        for index, value in graph_of(self.build()).values.items():
            self.table.tensors[index].shape = list(value.shape)


class Encoder(_Transformer):
    """In BERT's style. Takes [batch, length, width], where None is free."""

    def __init__(self, width, heads, layers=1, length=None, batch=1, weights="float32", feeds_forward=True):
        super().__init__(width, heads, weights)
        self._first_axes = batch, length
        signature = [it or -1 for it in (batch, length, width)]
        x = self.input([abs(it) for it in signature], np.float32, signature=signature)
        for _ in range(layers):
            x = self._normalized(self._apply("ADD", x, self._attention(x)))
            if feeds_forward:
                hidden = self._apply("GELU", self._dense(x, width, 4 * width))
                x = self._normalized(self._apply("ADD", x, self._dense(hidden, 4 * width, width)))
        self.output(x)
        if all(self._first_axes):
            self._declare_shapes()

    def _reshaped(self, x, *last):
        """With its first two axes kept, by way of its shape if they are free."""
        if all(self._first_axes):
            return self._apply("RESHAPE", x, [*self._first_axes, *last])
        shape = self._apply("SHAPE", x, dtype=np.int32, out_type=np.int32)
        first = self._apply("STRIDED_SLICE", shape, [0], [2], [1], dtype=np.int32)
        return self._apply("RESHAPE", x, self._apply("CONCATENATION", first, list(last), dtype=np.int32))

    def _attention(self, x):
        width, heads = self._width, self._heads
        parts = (self._reshaped(self._dense(x, width, width), heads, width // heads) for _ in range(3))
        mixed = self._mixed(*(self._apply("TRANSPOSE", it, _SWAP) for it in parts))
        return self._dense(self._reshaped(self._apply("TRANSPOSE", mixed, _SWAP), width), width, width)

    def _normalized(self, x):
        mean = self._apply("MEAN", x, [-1], keep_dims=True)
        unit = self._scaled_to_unit(self._apply("SUB", x, mean), self._apply("SQUARED_DIFFERENCE", x, mean))
        return self._apply("ADD", unit, self._rng.uniform(-0.5, 0.5, self._width).astype(np.float32))


class Decoder(_Transformer):
    """One step of a language model in Llama's style, of 100 million weights by default.

    It takes a token's embedding, its position, and each layer's keys and values so far. It gives a score for
    each word, and those caches with the token added.
    """

    def __init__(self, weights, width=768, heads=12, groups=4, layers=12, context=256, words=32_000):
        super().__init__(width, heads, weights)
        self._groups, self._depth = groups, width // heads
        x, position = self.input((1, 1, width), np.float32), self.input((1,), np.int32)
        self._place = self._apply("CONCATENATION", [0, 0], position, [0], dtype=np.int32)
        is_seen = self._apply("LESS_EQUAL", np.arange(context, dtype=np.int32), position, dtype=np.bool_)
        self._mask = self._apply("SELECT_V2", is_seen, np.float32(0), np.float32(-1e9))
        speeds = np.tile(np.logspace(0, -4, self._depth // 2, dtype=np.float32), 2)
        angles = self._apply("MUL", self._apply("CAST", position), speeds)
        self._sines, self._cosines = self._apply("SIN", angles), self._apply("COS", angles)
        caches = []
        for _ in range(layers):
            x = self._apply("ADD", x, self._attention(self._normalized(x), context, caches))
            x = self._apply("ADD", x, self._feed_forward(self._normalized(x), 8 * width // 3))
        self.output(self._dense(self._normalized(x), width, words, has_bias=False), *caches)
        self._declare_shapes()

    def _attention(self, x, context, caches):
        width, groups, depth = self._width, self._groups, self._depth

        def by_group(filters):
            rows = self._dense(x, width, filters, has_bias=False)
            return self._apply("RESHAPE", rows, [1, groups, filters // groups // depth, depth])

        queries, keys = self._rotated(by_group(width)), self._rotated(by_group(groups * depth))
        for new in (keys, by_group(groups * depth)):
            cache = self.input((1, groups, context, depth), np.float32)
            caches.append(self._apply("DYNAMIC_UPDATE_SLICE", cache, new, self._place))
        mixed = self._apply("RESHAPE", self._mixed(queries, *caches[-2:], self._mask), [1, 1, width])
        return self._dense(mixed, width, width, has_bias=False)

    def _rotated(self, x):
        half = self._depth // 2
        first, second = (self._apply("SLICE", x, [0, 0, 0, it], [-1, -1, -1, half]) for it in (0, half))
        turned = self._apply("CONCATENATION", self._apply("NEG", second), first, axis=3)
        terms = self._apply("MUL", x, self._cosines), self._apply("MUL", turned, self._sines)
        return self._apply("ADD", *terms)

    def _feed_forward(self, x, inner):
        gate, up = (self._dense(x, self._width, inner, has_bias=False) for _ in range(2))
        swish = self._apply("MUL", gate, self._apply("LOGISTIC", gate))
        return self._dense(self._apply("MUL", swish, up), inner, self._width, has_bias=False)

    def _normalized(self, x):
        return self._scaled_to_unit(x, self._apply("MUL", x, x))
