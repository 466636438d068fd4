"""Proposals of products, windows, norms and resampling."""

import numpy as np

from clbackend.ops.nn.resize_axis import COORDINATES, ROUNDINGS
from tests.support.onnx_graphs.growth import require


def _weights(graph, *shape):
    return graph.noise(shape) * graph.floats.type(max(np.prod(shape[1:]), 1) ** -0.5)


def _window(graph, x):
    """The kernel's shape, and attributes."""
    count = x.rank - 2
    require(1 <= count <= 3)
    taps = graph.several(count, 1, 4)
    attributes = {"strides": [graph.pick([1, 1, 2, 2, 3, 5]) for _ in taps]}
    if graph.chance(0.3):
        attributes["dilations"] = graph.several(count, 1, 3)
    if graph.chance():
        return taps, attributes | {"auto_pad": graph.pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return taps, attributes | {"pads": [graph.between(0, it - 1) for it in taps * 2]}


def _groups(graph, x):
    return graph.pick([1, *(it for it in (1, 2, x.length(1)) if it and x.length(1) % it == 0)])


def convolution(graph, x):
    graph.rounds()
    (taps, attributes), groups = _window(graph, x), _groups(graph, x)
    shape = groups * graph.pick([1, 2, 5]), x.length(1) // groups, *taps
    if x.dtype == np.uint8:
        weights, zeros = graph.noise(shape, np.uint8), graph.noise(2, np.uint8)
        return graph("ConvInteger", x, weights, *zeros, group=groups, **attributes)
    bias = graph.noise(shape[0]) if graph.chance() else ""
    return graph("Conv", x, _weights(graph, *shape), bias, group=groups, **attributes)


def quantized_layer(graph, x):
    graph.decides()
    graph.rounds()
    require(x.rank > 1)
    grids = [(np.float32(it), graph.noise((), np.uint8)) for it in (0.03, 0.007, 0.05)]
    codes, name, attributes = graph("QuantizeLinear", x, *grids[0]), "MatMul", {}
    if graph.chance():
        weights = graph.noise((x.length(-1), graph.between(1, 20)), np.uint8)
    else:
        name, (taps, attributes) = "Conv", _window(graph, x)
        weights = graph.noise((graph.between(1, 9), x.length(1), *taps), np.uint8)
    if graph.chance():
        return graph(f"QLinear{name}", codes, *grids[0], weights, *grids[1], *grids[2], **attributes)
    operands = (
        graph("DequantizeLinear", it, *grid) for it, grid in zip((codes, weights), grids, strict=False)
    )
    return graph(name, *operands, **attributes)


def transposed_convolution(graph, x):
    graph.rounds()
    require(all(all(it.shape[1:]) for it in x.arrays))  # We refuse an image without pixels.
    (taps, attributes), groups, each = _window(graph, x), _groups(graph, x), graph.between(1, 3)
    if graph.chance():
        attributes["output_padding"] = [graph.between(0, it - 1) for it in attributes["strides"]]
    weights, bias = _weights(graph, x.length(1), each, *taps), graph.noise(groups * each)
    return graph("ConvTranspose", x, weights, bias, group=groups, **attributes)


def pool(graph, x):
    name, (taps, attributes) = graph.pick(["MaxPool", "AveragePool", "LpPool"]), _window(graph, x)
    if name != "MaxPool":
        graph.rounds()
    if graph.chance(0.15):
        return graph(f"Global{name}", x)
    if graph.chance(0.4):
        attributes["ceil_mode"] = 1
    if name == "AveragePool":
        attributes["count_include_pad"] = graph.between(0, 1)
    if name == "MaxPool" and x.is_exact and graph.chance(0.3):
        attributes |= {"outputs": 2, "storage_order": graph.between(0, 1)}
    return graph(name, x, kernel_shape=taps, **attributes)


def resize(graph, x):
    mode, first = graph.pick(["nearest", "nearest", "linear", "linear", "cubic"]), graph.pick([0, 1, 2, 2, 2])
    require(first < x.rank and all(it.size for it in x.arrays))
    if mode != "nearest":
        graph.rounds()
    axes = range(first, min(first + graph.between(2, 3), x.rank))
    scales = [
        graph.pick([1, 2, 0.5, 1.05, 1.5, 0.7, 19 / 14, 3]) if it in axes else 1 for it in range(x.rank)
    ]
    if graph.opset < 10:
        return graph("Upsample", x, np.float32(scales), mode=mode)
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": graph.pick([*COORDINATES, *["half_pixel"] * 4]),
    }
    attributes |= {"nearest_mode": graph.pick(list(ROUNDINGS)), "extrapolation_value": 3.0}
    # ONNX Runtime takes antialiased int8 for uint8.
    if graph.opset >= 18 and mode != "nearest" and x.dtype != np.int8 and graph.chance():
        attributes["antialias"] = 1
    if graph.chance(0.3):
        attributes |= {"exclude_outside": 1, "cubic_coeff_a": -0.5}
    ends = [
        [graph.pick(it) if axis in axes else it[0] for axis in range(x.rank)]
        for it in ([0, 0.2], [1, 1.2, 0.7])
    ]
    region = np.float32(ends).ravel()
    if graph.chance():
        return graph("Resize", x, region, np.float32(scales), **attributes)
    kept = [int(it not in axes) for it in range(x.rank)]
    sizes = graph(
        "Add", graph("Mul", graph("Shape", x), kept), [0 if it else graph.between(1, 30) for it in kept]
    )
    return graph("Resize", x, region, np.float32([]), sizes, **attributes)


def product(graph, x):
    graph.rounds()
    require(x.rank > 1)
    match graph.between(0, 3):
        case 0:
            return graph(
                "MatMul", x, graph("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
            )
        case 1:
            return graph(
                "Einsum", x, graph.other(x), equation=graph.pick(["...i,...i->...", "...ab,...ac->...cb"])
            )
        case 2:
            rows, units = graph("Flatten", x, axis=x.rank - 1), graph.between(1, 20)
            return graph(
                "Gemm", rows, _weights(graph, units, x.length(-1)), graph.noise(units), transB=1, beta=0.5
            )
    if x.dtype == np.uint8:
        return graph("MatMulInteger", x, graph.noise((x.length(-1), 7), np.uint8), *graph.noise(2, np.uint8))
    return graph("MatMul", x, _weights(graph, graph.between(1, 20), x.length(-1)).T)


def attention(graph, x):
    graph.rounds()
    require(x.rank > 1 and x.is_float and x.peak < 10)
    keys = graph("Transpose", x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
    scores = graph("Mul", graph("MatMul", x, keys), x.dtype.type(0.25))
    if graph.chance():
        scores = graph(
            "Add", scores, graph("Trilu", graph("Expand", x.dtype.type(-1e4), graph("Shape", scores)), 1)
        )
    return graph("MatMul", graph("Softmax", scores, axis=x.rank - 1), x)


def softmax(graph, x):
    graph.rounds()
    name = graph.pick(["Softmax", "LogSoftmax", "Hardmax"][: 2 + x.is_exact])
    return graph(name, x, axis=graph.axis(x))


def norm(graph, x):
    """With an epsilon so large that equal elements do not magnify their rounding errors."""
    graph.rounds()
    require(all(it.size for it in x.arrays))  # ONNX Runtime may crash on nothing.
    match graph.between(0, 4):
        case 0:
            name = graph.pick(["LayerNormalization", "RMSNormalization"])
            return graph(name, x, graph.noise(x.length(-1)), epsilon=0.1)
        case 1:
            return graph("InstanceNormalization", x, *graph.noise((2, x.length(1))), epsilon=0.1)
        case 2:
            return graph("BatchNormalization", x, *np.abs(graph.noise((4, x.length(1)))), epsilon=0.1)
        case 3:
            return graph("LRN", x, size=graph.pick([1, 3, 5]), alpha=0.1)
    graph.decides()
    return graph("LpNormalization", x, axis=graph.axis(x), p=graph.between(1, 2))


def recurrence(graph, x):
    graph.rounds()
    require(x.rank == 3 and all(it.size for it in x.arrays))
    (name, gates), units = graph.pick([("RNN", 1), ("GRU", 3), ("LSTM", 4)]), graph.between(1, 5)
    direction = graph.pick(["forward", "reverse", "bidirectional"])
    count, attributes = 1 + (direction == "bidirectional"), {"direction": direction, "hidden_size": units}
    if name == "GRU":
        attributes["linear_before_reset"] = graph.between(0, 1)
    if graph.chance(0.2):
        attributes["clip"] = 0.7
    weights = (_weights(graph, count, gates * units, it) for it in (x.length(2), units))
    steps = graph("Transpose", x, perm=[1, 0, 2])
    bias, lengths = graph.noise((count, 2 * gates * units)), ""
    if graph.chance(0.3):
        batch, length = (graph("Gather", graph("Shape", x), it) for it in (0, 1))
        lengths = graph("Cast", graph("Sub", length, graph("Mod", graph("Range", 0, batch, 1), length)), to=6)
    return graph(name, steps, *weights, bias, lengths, outputs=2, **attributes)


def grid_sample(graph, x):
    graph.rounds()
    require(x.rank == 4 and all(it.size for it in x.arrays))
    shape = graph("Concat", graph("Gather", graph("Shape", x), [0]), [1, 1, 1], axis=0)
    modes = ["nearest", "linear", "cubic"] if graph.opset >= 20 else ["nearest", "bilinear", "bicubic"]
    attributes = {"mode": graph.pick(modes), "padding_mode": graph.pick(["zeros", "border", "reflection"])}
    grid = graph("Expand", graph.noise((1, 3, 5, 2)), shape)
    return graph("GridSample", x, grid, align_corners=graph.between(0, 1), **attributes)


PROPOSALS = (
    *(convolution, transposed_convolution, pool, resize, product, attention, softmax, norm, recurrence),
    *(grid_sample, quantized_layer),
)
