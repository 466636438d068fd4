"""Small generated models, each with one feature of whole models."""

import numpy as np

import clbackend as clb
from tests.support.builder import ModelBuilder
from tests.support.reference import random_array

QUANT = clb.Quant(0.05, 3)


def apply(model, name, inputs, shape, dtype=np.float32, quant=None, **options):
    """Append an operator with one output, and return that output's index."""
    output = model.tensor(shape, dtype, quant)
    model.op(name, inputs, [output], **options)
    return output


def quantized_sum():
    """(a + b) * a in int8, for any batch. Its signature lists the inputs in the other order."""
    model = ModelBuilder()
    a, b = (model.input((1, 4), np.int8, QUANT, name, signature=(-1, 4)) for name in ("a", "b"))
    model.constant(np.ones((2, 2), np.int8), clb.Quant([1, 2], axis=1))
    total = apply(model, "ADD", [a, b], (1, 4), np.int8, clb.Quant(0.1, -2))
    y = apply(model, "MUL", [total, a], (1, 4), np.int8, clb.Quant(0.4, 1))
    model.output(y)
    model.signature("serve", {"second": b, "first": a}, {"product": y})
    return model


def handle(subgraph, name="total"):
    resource = subgraph.resource()
    subgraph.op("VAR_HANDLE", [], [resource], container="", shared_name=name)
    return resource


def accumulator():
    """A total that starts at [1, 2, 3]. "add" gives it as it was and as it is; "peek" gives it times x."""
    model = ModelBuilder()
    setup, peek = model.subgraph("setup"), model.subgraph("peek")
    setup.op("ASSIGN_VARIABLE", [handle(setup), setup.constant([1.0, 2.0, 3.0])], [])
    for subgraph, name, operator in ((model, "add", "ADD"), (peek, "peek", "MUL")):
        x = subgraph.input((3,), np.float32, name="x")
        subgraph.op("CALL_ONCE", [], [], init_subgraph_index=setup.index)
        total = handle(subgraph)
        before = apply(subgraph, "READ_VARIABLE", [total], (3,))
        after = apply(subgraph, operator, [before, x], (3,))
        if subgraph is model:
            subgraph.op("ASSIGN_VARIABLE", [total, after], [])
        subgraph.output(before, after)
        subgraph.signature(name, {"x": x}, {"before": before, "after": after})
    return model


def reshaper():
    """-x, in the shape that is a second input plus one."""
    model = ModelBuilder()
    x, lengths = model.input((12,), np.float32, name="x"), model.input((2,), np.int32, name="lengths")
    shape = apply(model, "ADD", [lengths, model.constant([1])], (2,), np.int32)
    model.output(apply(model, "RESHAPE", [apply(model, "NEG", [x], (12,)), shape], (3, 4)))
    return model


def classifier(dtype=np.int8, format="tflite"):
    """A few layers of each kind that image models have."""
    model, rng = ModelBuilder(format), np.random.default_rng(0)
    quant = None if dtype == np.float32 else QUANT
    unit = quant and clb.Quant(1 / 256, -128)
    window = {"stride_h": 1, "stride_w": 1, "padding": "SAME"}

    def layer(name, inputs, shape, quant=quant, **options):
        return apply(model, name, inputs, shape, dtype, quant, **options)

    def weights(shape, channels):
        bias = np.arange(channels, dtype=np.int32 if quant else dtype)
        return [
            model.constant(random_array(rng, shape, dtype), quant and clb.Quant(0.002)),
            model.constant(bias, quant and clb.Quant(0.05 * 0.002)),
        ]

    x = model.input((1, 6, 6, 3), dtype, quant, signature=(-1, 6, 6, 3))
    x = layer("PAD", [x, model.constant([[0, 0], [1, 1], [1, 1], [0, 0]])], (1, 8, 8, 3))
    x = layer("CONV_2D", [x, *weights((4, 3, 3, 3), 4)], (1, 8, 8, 4), **window)
    y = layer("DEPTHWISE_CONV_2D", [x, *weights((1, 3, 3, 4), 4)], (1, 8, 8, 4), depth_multiplier=1, **window)
    x = layer("ADD", [x, y], (1, 8, 8, 4), fused_activation_function="RELU")
    x = layer("MAX_POOL_2D", [x], (1, 8, 8, 4), filter_height=2, filter_width=2, **window)
    x = layer("MEAN", [x, model.constant([1, 2])], (1, 4))
    x = layer("FULLY_CONNECTED", [x, *weights((5, 4), 5)], (1, 5))
    model.output(layer("SOFTMAX", [x], (1, 5), unit, beta=1.0))
    return model


def mover():
    """Operators that move data as their constant inputs say."""
    model = ModelBuilder()
    constant, x = model.constant, model.input((1, 4, 4, 2), np.float32)
    x = apply(model, "SPACE_TO_BATCH_ND", [x, constant([2, 2]), constant([[0, 0], [1, 1]])], (4, 2, 3, 2))
    x = apply(model, "BATCH_TO_SPACE_ND", [x, constant([2, 2]), constant([[0, 0], [1, 1]])], (1, 4, 4, 2))
    x = apply(model, "RESIZE_BILINEAR", [x, constant([6, 6])], (1, 6, 6, 2))
    filters = constant(np.ones((2, 2, 2, 2), np.float32))
    x = apply(
        model, "TRANSPOSE_CONV", [constant([1, 6, 6, 2]), filters, x], (1, 6, 6, 2), stride_h=1, stride_w=1
    )
    x = apply(model, "TRANSPOSE", [x, constant([0, 3, 1, 2])], (1, 2, 6, 6))
    bounds = [constant(it) for it in ([0, 0, 1, 0], [1, 2, 5, 6], [1, 1, 2, 3])]
    x = apply(model, "STRIDED_SLICE", [x, *bounds], (1, 2, 2, 2))
    halves = [model.tensor((1, 1, 2, 2), np.float32) for _ in range(2)]
    model.op("SPLIT", [constant(1), x], halves, num_splits=2)
    x = apply(model, "CONCATENATION", halves, (1, 1, 2, 4), axis=3)
    x = apply(model, "TILE", [x, constant([1, 2, 1, 1])], (1, 2, 2, 4))
    x = apply(
        model, "RESHAPE", [x, apply(model, "SHAPE", [x], (4,), np.int32, out_type=np.int32)], (1, 2, 2, 4)
    )
    x = apply(model, "GATHER", [x, constant([3, 0])], (1, 2, 2, 2), axis=3)
    model.output(x, apply(model, "ARG_MAX", [x, constant(3)], (1, 2, 2), np.int32, output_type=np.int32))
    return model
