"""Small float models that reach every task which takes halves, and some whose numbers no half holds."""

import numpy as np

from tests.support.builder import ModelBuilder
from tests.support.control_flow import put
from tests.support.onnx_models import OnnxGraph
from tests.support.transformers import Decoder, Encoder

LOWEST = np.finfo(np.float32).min


class Net(ModelBuilder):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def weights(self, shape, terms, gain=1):
        return (self.rng.standard_normal(shape) * gain / terms**0.5).astype(np.float32)

    def convolve(self, x, depth, filters, taps=1, **options):
        weights = self.weights((filters, taps, taps, depth), taps * taps * depth)
        options |= {"padding": "SAME", "stride_w": 1, "stride_h": 1}
        return put(self, "CONV_2D", x, weights, self.weights(filters, 16), **options)

    def dense(self, x, depth, filters, gain=1):
        return put(
            self, "FULLY_CONNECTED", x, self.weights((filters, depth), depth, gain), keep_num_dims=True
        )

    def pool(self, name, x):
        return put(self, name, x, padding="SAME", stride_w=2, stride_h=2, filter_width=3, filter_height=3)

    def normalize(self, x):
        variance = put(self, "MEAN", put(self, "MUL", x, x), [-1], keep_dims=True)
        return put(self, "MUL", x, put(self, "RSQRT", put(self, "ADD", variance, np.float32(1e-5))))

    def giving(self, *outputs):
        self.output(*outputs)
        return self.build()


def vision():
    net = Net()
    stem = net.convolve(net.input((1, 12, 12, 3), np.float32), 3, 32, 3, fused_activation_function="RELU")
    options = {"padding": "SAME", "stride_w": 1, "stride_h": 1, "depth_multiplier": 1}
    x = put(net, "DEPTHWISE_CONV_2D", stem, net.weights((1, 3, 3, 32), 9), net.weights(32, 16), **options)
    gains = put(net, "LOGISTIC", net.convolve(put(net, "MEAN", x, [1, 2], keep_dims=True), 32, 32))
    x = put(net, "ADD", net.convolve(put(net, "MUL", x, gains), 32, 32, 3), stem)
    halved = (net.pool(name, x) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D"))
    x = put(net, "RESIZE_BILINEAR", put(net, "CONCATENATION", *halved, axis=3), [9, 9])
    x = put(net, "PAD", net.convolve(x, 64, 3), [[0, 0], [1, 0], [0, 2], [0, 0]])
    x = put(net, "TRANSPOSE", net.convolve(x, 3, 8, 3), [0, 2, 1, 3])
    return net.giving(net.convolve(x, 8, 8))


def encoder():
    return Encoder(64, 2, layers=2, length=19).build()


def decoder():
    return Decoder("float32", width=128, heads=4, groups=2, layers=1, context=40, words=48).build()


def blockwise():
    """A gated pair and other layers, with 4- and 8-bit weights, in ONNX: there they multiply floats."""
    graph = OnnxGraph()

    def layer(x, bits=4):
        stored = graph.rng.integers(0, 256, (64, 2, 4 * bits), np.uint8)
        scales = graph.rng.uniform(0.32, 0.64, 128).astype(np.float32) / 2**bits
        sizes = {"K": 64, "N": 64, "bits": bits, "block_size": 32}
        return graph("MatMulNBits", x, stored, scales, domain="com.microsoft", **sizes)

    x = layer(graph.input([9, 64]))
    return graph.output(layer(graph("Mul", graph("Sigmoid", layer(x)), layer(x)), 8)).build()


def blockwise_at_the_limit():
    """Inputs near the greatest half, whose products with the greatest weights all have one sign."""
    graph, sizes = OnnxGraph(), {"K": 64, "N": 8, "bits": 8, "block_size": 32}
    x = graph("Add", graph.input([1, 64]), np.float32(65000))
    operands = np.zeros((8, 2, 32), np.uint8), np.ones(16, np.float32)
    return graph.output(graph("MatMulNBits", x, *operands, domain="com.microsoft", **sizes)).build()


def with_outliers():
    """A stream of millions, from layers whose products alone are beyond a half. One result goes to a norm."""
    net = Net()
    x = net.dense(net.input((5, 32), np.float32), 32, 32)
    for _ in range(2):
        hidden = put(net, "MUL", net.dense(net.normalize(x), 32, 64), np.float32(1000))
        x = put(net, "ADD", x, net.dense(hidden, 64, 32, gain=1000))
    hidden = put(net, "MUL", net.dense(net.normalize(x), 32, 64), np.float32(1000))
    return net.giving(net.dense(net.normalize(net.dense(hidden, 64, 32, gain=1000)), 32, 32))


def with_masks():
    """Each mask is computed, and hides every element of some row or window."""
    net = Net()
    x = net.input((1, 6, 6, 8), np.float32)
    queries, keys, values = (net.convolve(x, 8, 8) for _ in range(3))
    is_seen = net.constant(np.broadcast_to(np.tri(6, 6, -4, bool)[..., None], (1, 6, 6, 8)).copy())
    pooled = net.pool("MAX_POOL_2D", put(net, "SELECT_V2", is_seen, net.convolve(x, 8, 8), np.float32(-1e9)))
    hidden = put(net, "MINIMUM", net.convolve(x, 8, 6), np.float32(0))
    mask = put(net, "MUL", put(net, "TANH", put(net, "SUB", hidden, np.float32(20))), -LOWEST)
    scores = put(net, "ADD", put(net, "BATCH_MATMUL", queries, keys, adj_y=True), mask)
    mixed = put(net, "BATCH_MATMUL", put(net, "SOFTMAX", scores, beta=1.0), values)
    return net.giving(
        net.convolve(mixed, 8, 8), put(net, "TANH", pooled), put(net, "MUL", pooled, np.float32(2))
    )
