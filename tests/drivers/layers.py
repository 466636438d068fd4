"""Layers that the tests of GPUs' compilers share."""

from dataclasses import replace

import numpy as np

from clbackend import Quant
from clbackend.compiler.passes import optimize
from clbackend.compiler.selection import select_kernels
from clbackend.kernels.variants import Selector
from clbackend.runtime.render import render
from tests.support.control_flow import put
from tests.support.planning import graph_of
from tests.support.weighted import WeightedCases, window

BYTES = Quant(0.05, 3)
PLAIN, HALVING = window(dilation=(1, 1), activation="RELU6"), window((2, 2), dilation=(1, 1))


def convolution(kind, depth, taps, options=PLAIN):
    return lambda cases: cases.layer(
        "CONV_2D", kind, (1, 128, 128, depth), (64, taps, taps, depth), **options
    )


def transposed(kind):
    shapes = (1, 64, 64, 128), (64, 3, 3, 128)
    return lambda cases: cases.layer(
        "TRANSPOSE_CONV", kind, *shapes, first=[1, 128, 128, 64], **window((2, 2))
    )


def depthwise(kind, options=PLAIN, taps=3):
    shapes = (1, 128, 128, 64), (1, taps, taps, 64)
    return lambda cases: cases.layer("DEPTHWISE_CONV_2D", kind, *shapes, **options, depth_multiplier=1)


def movement(name, shape, dtype, *constants):
    quant = BYTES if dtype == np.int8 else None
    return lambda cases: cases.add(
        name, [cases.random(shape, dtype, quant), *map(cases.constant, constants)], dtype, quant
    )


def resize(dtype, quant):
    def add_case(cases):
        x = cases.random((1, 33, 33, 21), dtype, quant)
        cases.add("RESIZE_BILINEAR", [x, cases.constant([257, 257])], dtype, quant)

    return add_case


def ragged_pool(cases):
    x = cases.random((1, 256, 256, 21), np.int8, BYTES)
    cases.add("MAX_POOL_2D", [x], np.int8, BYTES, filter_width=3, filter_height=3, **window((2, 2)))


def depthwise_with_gelu(cases):
    operands = cases.random((1, 128, 128, 64), "f4"), np.ones((1, 3, 3, 64), "f4"), np.ones(64, "f4")
    cases.add("GELU", [put(cases, "DEPTHWISE_CONV_2D", *operands, **PLAIN, depth_multiplier=1)], np.float32)


def layer_with_gelu(cases):
    sums = put(
        cases, "FULLY_CONNECTED", cases.random((512, 64), "f4"), np.ones((256, 64), "f4"), np.ones(256, "f4")
    )
    cases.add("GELU", [sums], np.float32)


def masked_attention(cases):
    queries, keys, values = (cases.random((1, 9, 128, 64), "f4") for _ in range(3))
    scores = put(cases, "BATCH_MATMUL", queries, keys, adj_y=True)
    masked = put(cases, "ADD", scores, cases.random((1, 1, 128, 128), "f4"))
    cases.add("BATCH_MATMUL", [put(cases, "SOFTMAX", masked, beta=1.0), values], np.float32)


def multiply(cases):
    operands = [cases.random(shape, np.int8, BYTES) for shape in ((4, 64, 64, 32), (32,))]
    cases.add("MUL", operands, np.int8, Quant(0.3, -5))


# With each, the most instructions that a G610's loop may take for a multiply-add.
# Where there is no loop, that is the whole kernel.
LAYERS = {
    "int8 pointwise": (convolution("int8", 128, 1), 0.34),
    "uint8 pointwise": (convolution("uint8", 128, 1), 0.5),
    "int8 3x3": (convolution("int8", 64, 3), 0.5),
    "uint8 3x3": (convolution("uint8", 64, 3), 0.75),
    "int8 transposed": (transposed("int8"), 0.45),
    "int8 first layer": (convolution("int8", 3, 3, HALVING), 1.0),
    "int8 depthwise": (depthwise("int8"), 1.5),
    "int8 strided depthwise": (depthwise("int8", HALVING), 2.4),
    "int8 5x5 depthwise": (depthwise("int8", taps=5), 1.4),
    "int8 7x7 depthwise": (depthwise("int8", taps=7), 3.5),
    "int8 fully connected": (
        lambda cases: cases.layer("FULLY_CONNECTED", "int8", (512, 256), (256, 256)),
        0.5,
    ),
    "int16 pointwise": (convolution("int16", 128, 1), 3.6),
    "int16 depthwise": (depthwise("int16"), 6),
    "float pointwise": (convolution("float32", 128, 1), 1.35),
    "float 3x3": (convolution("float32", 64, 3), 1.62),
    "float transposed": (transposed("float32"), 1.6),
    "float first layer": (convolution("float32", 3, 3, HALVING), 2.2),
    "float depthwise": (depthwise("float32"), 2.5),
}
# With each, the fewest bits in a load. Every store has 128.
MOVEMENTS = {
    "int8 transpose": (movement("TRANSPOSE", (2, 256, 512), np.int8, [0, 2, 1]), 64),
    "float transpose": (movement("TRANSPOSE", (2, 256, 512), np.float32, [0, 2, 1]), 128),
    "to planes": (movement("TRANSPOSE", (1, 128, 128, 3), np.int8, [0, 3, 1, 2]), 128),
    "batch to space": (movement("BATCH_TO_SPACE_ND", (4, 32, 32, 48), np.int8, [2, 2], [[0, 0]] * 2), 128),
    "multiply": (multiply, 128),
}


# These come nearest to spilling.
CROWDED = {
    "int8 resize": resize(np.int8, BYTES),
    "int16 resize": resize(np.int16, Quant(0.01, 0)),
    "ragged pool": ragged_pool,
    "attention": masked_attention,
    "sine": movement("SIN", (128, 64), np.float32),
    "sliced product": lambda cases: cases.layer("FULLY_CONNECTED", "float32", (96, 1536), (384, 1536)),
    "sliced uint8 windows": lambda cases: cases.layer(
        "CONV_2D", "uint8", (1, 10, 10, 256), (512, 3, 3, 256), **HALVING
    ),
    "gelu": layer_with_gelu,
    "depthwise gelu": depthwise_with_gelu,
}
EVERY_CASE = {name: add_case for name, (add_case, _) in (LAYERS | MOVEMENTS).items()} | CROWDED


def compiled(compiler, add_case, **changes):
    """Each step of a case, with its kernel's listing."""
    cases, target = WeightedCases(), replace(compiler.target, **changes)
    add_case(cases)
    plan = select_kernels(optimize(graph_of(cases.build())), Selector(target))
    return [(step, compiler.listing(render([step.action.kernel], target))) for step in plan.steps]
