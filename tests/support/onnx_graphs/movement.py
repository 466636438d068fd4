"""Proposals of the operators that only move elements."""

import numpy as np

from tests.support.onnx_graphs.growth import require

_FAR_ENDS = 2**63 - 1, -(2**63), 2**31 - 1, -(2**31), 1000, -1000


def _with_axes(graph, name, x, axes):
    return graph(name, x, axes) if graph.opset >= 13 else graph(name, x, axes=axes)


def _length(graph, x, axis):
    """As a vector."""
    return graph("Gather", graph("Shape", x), [axis])


def transpose(graph, x):
    require(x.rank > 1)
    return graph("Transpose", x, perm=graph.rng.permutation(x.rank).tolist())


def reshape(graph, x):
    axis = graph.axis(x)
    match graph.between(0, 4):
        case 0:
            return graph("Flatten", x, axis=axis)
        case 1:
            return _with_axes(graph, graph.pick(["Squeeze", "Unsqueeze"]), x, [axis])
        case 2:
            return graph("Reshape", x, [0] * (axis % x.rank) + graph.pick([[-1], [2, -1], [-1, 1]]))
    parts = [_length(graph, x, it) for it in graph.axes(x)]
    parts.insert(graph.between(0, len(parts)), [-1])
    return graph("Reshape", x, graph("Concat", *parts, axis=0))


def slice_(graph, x):
    axes = graph.axes(x)[:2]
    starts, ends = (
        [graph.pick(_FAR_ENDS) if graph.chance(0.3) else graph.between(-5, 5) for _ in axes] for _ in range(2)
    )
    if graph.opset < 10:
        return graph("Slice", x, starts=starts, ends=ends, axes=axes)
    if graph.chance(0.3):
        ends = graph("Div", graph("Gather", graph("Shape", x), axes), graph.pick([2, -2, 1]))
    return graph("Slice", x, starts, ends, axes, [graph.pick([1, 1, 2, 3, -1, -1, -2]) for _ in axes])


def concat(graph, x):
    parts = [x, *(graph.other(x) for _ in range(graph.between(1, 2)))]
    return graph("Concat", *parts[:: graph.pick([1, -1])], axis=graph.axis(x))


def split(graph, x):
    count = graph.between(2, 3)
    named = {"num_outputs": count} if graph.opset >= 18 else {}
    return graph("Split", x, axis=graph.axis(x), outputs=count, **named)


def pad(graph, x):
    mode = graph.pick(["constant", "constant", "edge", "reflect", "wrap"][: 4 + (graph.opset >= 19)])
    pads = [graph.pick([0, 0, 0, 1, 2, 3, -1]) for _ in range(2 * x.rank)]
    require(
        x.rank
        and all(x.shortest(it) + min(pads[it], 0) + min(pads[it + x.rank], 0) > 0 for it in range(x.rank))
    )
    if graph.opset < 11:
        return graph("Pad", x, pads=pads, mode=mode, value=1.5)
    return graph("Pad", x, pads, graph.noise((), x.dtype) if graph.chance() else "", mode=mode)


def repeat(graph, x):
    require(x.rank)
    if graph.chance():
        return graph("Tile", x, graph.several(x.rank, 1, 2))
    shape = graph("Concat", _length(graph, x, graph.axis(x)), [1] * x.rank, axis=0)
    return graph("Expand", x, graph("Shape", graph.other(x)) if graph.chance() else shape)


def _indices(graph, x, axis):
    """One for each element of `x`, from both ends of that axis."""
    graph.decides()
    require(x.shortest(axis))
    numbers = graph("Cast", graph("Mul", graph("Cast", x, to=1), np.float32(7)), to=7)
    return graph("Mod", numbers, _length(graph, x, axis), fmod=1)


def gather(graph, x):
    axis = graph.axis(x)
    shortest = x.shortest(axis)
    require(shortest)
    match graph.between(0, 2):
        case 0:
            return graph("GatherElements", x, _indices(graph, x, axis), axis=axis)
        case 1:
            count = graph.between(1, x.rank)
            rows = [
                [graph.between(-x.shortest(it), x.shortest(it) - 1) for it in range(count)] for _ in "abc"
            ]
            return graph("GatherND", x, rows)
    shape = graph.pick([(), (1,), (3,), (2, 2)])
    return graph("Gather", x, graph.rng.integers(-shortest, shortest, shape), axis=axis)


def scatter(graph, x):
    graph.rounds()
    axis = graph.axis(x)
    if graph.chance():
        reduction = graph.pick(["add", "max", "min"])
        return graph("ScatterElements", x, _indices(graph, x, axis), x, axis=axis, reduction=reduction)
    rows = [graph.between(-x.shortest(0), x.shortest(0) - 1)]
    return graph("ScatterND", x, [rows], graph("Gather", graph.other(x), [0]))


def one_hot(graph, x):
    graph.decides()
    indices = graph("Cast", x, to=7)
    return graph("OneHot", indices, graph.between(1, 5), graph.noise(2), axis=graph.between(-1, x.rank))


def blocks(graph, x):
    if graph.chance():
        return graph("SpaceToDepth", graph("Tile", x, [1, 1, 2, 2]), blocksize=2)
    return graph("DepthToSpace", x, blocksize=2, mode=graph.pick(["DCR", "CRD"]))


def triangle(graph, x):
    return graph("Trilu", x, graph.between(-3, 3), upper=graph.between(0, 1))


def selection(graph, x):
    """Its size depends on the data."""
    graph.decides()
    require(x.rank)
    match graph.between(0, 2):
        case 0:
            return graph("NonZero", x)
        case 1:
            return graph("Unique", x, sorted=graph.between(0, 1), outputs=4)
    return graph("Compress", x, graph("Reshape", graph("Less", x, graph.noise((), x.dtype)), [-1]))


PROPOSALS = (
    *(transpose, reshape, slice_, concat, split, pad, repeat, gather, scatter, one_hot, blocks, triangle),
    selection,
)
