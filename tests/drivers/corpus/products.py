"""Convolutions, matrix products and attention."""

import numpy as np

from clbackend import Quant
from clbackend.compiler.schedule import Graph
from clbackend.ir.values import INT4, TensorType, Value
from clbackend.ops.nn.blockwise import BlockwiseFullyConnected
from clbackend.ops.operator import Node
from tests.drivers.corpus.registry import BYTES, CORPUS, Case, layer, operator, values_like
from tests.support.control_flow import put
from tests.support.reference import random_array, run_reference
from tests.support.volumes import convolve_volume
from tests.support.weighted import window

layer(
    "first layer",
    "CONV_2D",
    "uint8",
    (1, 13, 11, 3),
    (18, 3, 3, 3),
    **window((2, 2), "SAME", (1, 1), "RELU6"),
)
layer("pointwise", "CONV_2D", "int8", (1, 5, 7, 16), (24, 1, 1, 16), **window(dilation=(1, 1)))
layer(
    "3x3 floats",
    "CONV_2D",
    "float32",
    (1, 6, 8, 33),
    (31, 3, 3, 33),
    **window(padding="SAME", dilation=(1, 1)),
)
layer(
    "3x3 bytes", "CONV_2D", "int8", (1, 6, 8, 63), (32, 3, 3, 63), **window(padding="SAME", dilation=(1, 1))
)
layer("grouped", "CONV_2D", "float32", (1, 5, 7, 12), (34, 2, 2, 6), **window(dilation=(2, 1)))
layer("patches", "CONV_2D", "float32", (2, 5, 7, 8), (12, 3, 3, 8), **window(dilation=(2, 1)))
layer("wide sums", "CONV_2D", "int16", (1, 4, 5, 8), (5, 2, 1, 8), **window(dilation=(1, 1)))
layer(
    "transposed, on device weights",
    *("TRANSPOSE_CONV", "int8", (1, 5, 5, 5), (17, 3, 3, 5)),
    first=[1, 9, 10, 17],
    constant=False,
    **window((2, 2)),
)
layer("one row", "FULLY_CONNECTED", "int8", (1, 260), (9, 260), per_channel=False)
layer(
    "hybrid",
    "FULLY_CONNECTED",
    "hybrid",
    (2, 1031),
    (5, 1031),
    per_channel=False,
    asymmetric_quantize_inputs=True,
)
layer("64-bit sums", "FULLY_CONNECTED", "int16", (3, 21), (5, 21), per_channel=False)
operator(
    "batch matmul",
    "BATCH_MATMUL",
    ((2, 3, 9), np.int8, BYTES),
    ((2, 9, 5), np.int8, BYTES),
    out=(np.int8, Quant(1.0, 0)),
)
operator("float matmul", "BATCH_MATMUL", ((2, 9, 7), np.float32), ((2, 9, 21), np.float32), adj_x=True)
for kind, channels, stride in (("int8", 19, 2), ("float32", 12, 1), ("uint8", 6, 1)):
    options = window((stride, stride), dilation=(1, 1)) | {"depth_multiplier": 1}
    layer(f"depthwise {kind}", "DEPTHWISE_CONV_2D", kind, (1, 5, 7, channels), (1, 3, 3, channels), **options)
for name, taps, channels in (("of many channels", (5, 2), 91), ("of a wide window", (2, 4), 9)):
    options = window(dilation=(1, 1)) | {"depth_multiplier": 1}
    layer(
        f"depthwise {name}",
        "DEPTHWISE_CONV_2D",
        "float32",
        (1, 4, 5, channels),
        (1, *taps, channels),
        **options,
    )


def convolutions_into_one_tensor(cases):
    x = cases.random((1, 3, 3, 260), np.float32)
    parts = [cases.tensor((), np.float32) for _ in range(2)]
    for part, filters in zip(parts, (4, 20), strict=True):
        weights, bias = (
            cases.constant(random_array(cases.rng, it, "f4")) for it in ((filters, 1, 1, 260), filters)
        )
        cases.op("CONV_2D", [x, weights, bias], [part], **window(dilation=(1, 1)))
    cases.add("CONCATENATION", parts, np.float32, axis=3)


CORPUS["into a concatenation"] = convolutions_into_one_tensor


def _attention(cases):
    queries, keys, values, mask = (cases.random(it, "f4") for it in ((2, 9, 5), (2, 7, 5), (2, 7, 5), (9, 7)))
    scores = put(cases, "ADD", put(cases, "BATCH_MATMUL", queries, keys, adj_y=True), mask)
    cases.add("BATCH_MATMUL", [put(cases, "SOFTMAX", scores, beta=1.0), values], np.float32)


def _grouped_attention(cases):
    """The first has so many keys that several work-groups share them."""
    for length in (1027, 9):
        queries, keys, values = (cases.random(it, "f4") for it in ((2, 1, 4), (1, length, 4), (1, length, 4)))
        shares = put(cases, "SOFTMAX", put(cases, "BATCH_MATMUL", queries, keys, adj_y=True), beta=1.0)
        cases.add("BATCH_MATMUL", [shares, values], np.float32)


def _gated(cases):
    x = cases.random((9, 20), "f4")
    gate, gated = (
        put(cases, "FULLY_CONNECTED", x, random_array(cases.rng, (48, 20), "f4")) for _ in range(2)
    )
    cases.add("MUL", [put(cases, "RELU", gate), gated], np.float32)


CORPUS |= {"attention": _attention, "grouped attention": _grouped_attention, "gated": _gated}


def _volume(cases):
    convolve_volume(cases, cases.random((1, 3, 3, 3, 3), np.float32), (3, 2, 2, 3, 5), (2, 2, 2), "SAME")


def _blockwise_operands(cases, filters, blocks):
    scales = cases.rng.uniform(0.01, 0.1, (filters, blocks)).astype(np.float16)
    return random_array(cases.rng, (filters, 16 * blocks), INT4), scales


def _blockwise_product(cases):
    weights = cases.blockwise(*_blockwise_operands(cases, 19, 5))
    for rows in (1, 5):
        cases.add("FULLY_CONNECTED", [cases.random((rows, 80), np.float32), weights, None], np.float32)


def _blockwise_on_device_weights(cases):
    """Only an eager call has blockwise weights that are not constant."""
    weights, scales = _blockwise_operands(cases, 5, 2)
    inputs = [cases.random((1, 32), np.float32), cases.blockwise(weights, scales), None]
    cases.add("FULLY_CONNECTED", inputs, np.float32)

    def graph():
        given = [
            *values_like(cases.arrays),
            Value(TensorType(weights.shape, INT4, Quant(scales, block_size=16))),
        ]
        product = Node.apply(BlockwiseFullyConnected(), given)
        return Graph([product], given, product.outputs)

    content = cases.build()
    return Case(content, [*cases.arrays, weights], run_reference(content, cases.arrays), graph)


CORPUS |= {
    "volume": _volume,
    "blockwise product": _blockwise_product,
    "blockwise, on device weights": _blockwise_on_device_weights,
}
