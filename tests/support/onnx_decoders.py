"""A language model in Llama's style with random weights, spelt as PyTorch exports it with a cache."""

import numpy as np

from tests.support.onnx_models import OnnxGraph
from tests.support.reference import random_array

_BLOCK = 16


class OnnxDecoder(OnnxGraph):
    """Takes embeddings, their angles, a mask, and each layer's keys and values so far.

    `kind` is "float32", "int4" for MatMulNBits, or "int8" for ONNX Runtime's dynamic quantization.
    """

    def __init__(self, kind="float32", layers=1, heads=4, groups=2, depth=32, tokens="tokens", past="past"):
        super().__init__()
        self._kind, self._heads, self._groups, self._depth = kind, heads, groups, depth
        self._layers, self._quantized, width = layers, {}, heads * depth
        x, angles = self.input([1, tokens, width]), self.input([1, 1, tokens, depth])
        self._mask = self.input([1, 1, tokens, "keys" if isinstance(past, str) else tokens + past])
        self._sines, self._cosines, caches = self("Sin", angles), self("Cos", angles), []
        for _ in range(layers):
            x = self("Add", x, self._attention(self._normalized(x), past, caches))
            x = self("Add", x, self.feed_forward(self._normalized(x), width))
        self.output(x, *caches)

    def call(self, tokens, past):
        """Inputs for `check`. The mask is causal, and hides everything from the first of several tokens."""
        mask = np.where(np.tri(tokens, past + tokens, past), 0, -np.inf).astype(np.float32)
        mask[: tokens > 1] = -np.inf
        caches = [(1, self._groups, past, self._depth)] * 2 * self._layers
        return [
            (1, tokens, self._heads * self._depth),
            (1, 1, tokens, self._depth),
            mask[None, None],
            *caches,
        ]

    def dense(self, x, depth, filters):
        if self._kind == "float32":
            return self("MatMul", x, self.weights(depth, filters))
        if self._kind == "int4":
            nibbles = random_array(self.rng, (filters, depth // _BLOCK, _BLOCK // 2), np.uint8)
            scales = self.rng.uniform(0.01, 0.03, filters * depth // _BLOCK).astype(np.float32)
            sizes = {"K": depth, "N": filters, "bits": 4, "block_size": _BLOCK}
            return self("MatMulNBits", x, nibbles, scales, domain="com.microsoft", **sizes)
        if x not in self._quantized:
            self._quantized[x] = self("DynamicQuantizeLinear", x, outputs=3)
        codes, scale, zero = self._quantized[x]
        weights = self.rng.integers(-63, 64, (depth, filters), np.int8)
        sums = self("Cast", self("MatMulInteger", codes, weights, zero, np.int8(0)), to=1)
        return self("Mul", sums, self("Mul", scale, np.float32(self.rng.uniform(0.002, 0.003))))

    def feed_forward(self, x, width):
        gate, up = self.dense(x, width, 2 * width), self.dense(x, width, 2 * width)
        return self.dense(self("Mul", self("Mul", gate, self("Sigmoid", gate)), up), 2 * width, width)

    def _attention(self, x, past, caches):
        heads, groups, depth = self._heads, self._groups, self._depth

        def by_head(count):
            rows = self.dense(x, heads * depth, count * depth)
            return self("Transpose", self("Reshape", rows, [1, -1, count, depth]), perm=[0, 2, 1, 3])

        def repeated(new):
            caches.append(self("Concat", self.input([1, groups, past, depth]), new, axis=2))
            spread = self(
                "Expand", self("Unsqueeze", caches[-1], [2]), [1, groups, heads // groups, 1, depth]
            )
            return self("Reshape", spread, [1, heads, -1, depth])

        queries, root = self._rotated(by_head(heads)), np.float32(depth**-0.25)
        keys, values = repeated(self._rotated(by_head(groups))), repeated(by_head(groups))
        columns = self("Mul", self("Transpose", keys, perm=[0, 1, 3, 2]), root)
        shares = self("Softmax", self("Add", self("MatMul", self("Mul", queries, root), columns), self._mask))
        mixed = self("MatMul", self("Where", self("IsNaN", shares), np.float32(0), shares), values)
        rows = self("Reshape", self("Transpose", mixed, perm=[0, 2, 1, 3]), [1, -1, heads * depth])
        return self.dense(rows, heads * depth, heads * depth)

    def _rotated(self, x):
        half = self._depth // 2
        first, second = (self("Slice", x, [start], [start + half], [3]) for start in (0, half))
        turned = self("Concat", self("Neg", second), first, axis=-1)
        return self("Add", self("Mul", x, self._cosines), self("Mul", turned, self._sines))

    def _normalized(self, x):
        power = self("ReduceMean", self("Pow", x, np.float32(2)), [-1])
        gain = self("Div", np.float32(1), self("Sqrt", self("Add", power, np.float32(1e-5))))
        factors = self.rng.uniform(0.5, 1.5, self._heads * self._depth).astype(np.float32)
        return self("Mul", factors, self("Mul", x, gain))
