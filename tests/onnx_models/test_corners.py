"""Where the standard is silent or reads otherwise, and ONNX Runtime decides."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from onnx import TensorProto, helper

import clbackend as clb
from clbackend.onnxruntime import InferenceSession
from tests.support.onnx_models import OnnxGraph, oracle
from tests.support.reference import assert_matches, random_array


@pytest.mark.parametrize("coordinates", ["half_pixel", "half_pixel_symmetric", "align_corners"])
def test_nearest_resize_breaks_ties_alike_at_every_pair_of_lengths(coordinates):
    graph = OnnxGraph()
    x, like = graph.input([1, 1, "length"]), graph.input([1, 1, "outputs"])
    for mode in ("round_prefer_floor", "round_prefer_ceil"):
        attributes = {"nearest_mode": mode, "coordinate_transformation_mode": coordinates}
        graph.output(graph("Resize", x, "", "", graph("Shape", like), **attributes))
    graph.check(*([(1, 1, a), (1, 1, b)] for a, b in product(range(2, 31, 2), range(1, 31))))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32])
def test_resized_integers_are_equal(dtype):
    graph = OnnxGraph()
    x = graph.input([1, 3, "height", "width"], dtype)
    for mode in ("linear", "cubic"):
        graph.output(graph("Resize", x, "", "", [1, 3, 9, 14], mode=mode, antialias=1))
    for sizes in ([1, 3, 9, 14], graph("Concat", [1, 7, 11], graph("Shape", x, start=3), axis=0)):
        graph.output(graph("Resize", x, "", "", sizes, mode="linear"))
    pictures = [random_array(graph.rng, (1, 3, *it), np.uint8) for it in ((31, 40), (9, 5))]
    graph.check(*([it.astype(dtype)] for it in [*pictures, np.full((1, 3, 31, 40), 200)]))


def test_an_antialiased_window_ends_where_onnx_runtimes_does():
    """At a scale of 0.6 it ends right on an input, whose weight of 2e-7 decides ties."""
    graph = OnnxGraph()
    graph.output(
        graph("Resize", graph.input([400, 50], np.uint8), "", "", [400, 30], mode="linear", antialias=1)
    )
    graph.check([np.random.default_rng(0).integers(0, 256, (400, 50), np.uint8)])


def test_antialiased_int8_keeps_its_sign():
    """ONNX Runtime clamps it as if it were uint8."""
    graph = OnnxGraph()
    graph.output(graph("Resize", graph.input([1, 7], np.int8), "", "", [1, 3], mode="cubic", antialias=1))
    assert clb.load(graph.build())(np.full((1, 7), -100, np.int8))[0].tolist() == [[-100] * 3]


def test_a_resize_that_keeps_the_shape_copies():
    graph = OnnxGraph()
    x, cropped = (
        graph.input([1, 1, "height", "width"]),
        {"coordinate_transformation_mode": "tf_crop_and_resize"},
    )
    for attributes in ({"mode": "linear"}, {"mode": "cubic", "antialias": 1}):
        graph.output(graph("Resize", x, "", np.float32([1, 1, 1.1, 1.2]), **attributes))
    graph.output(graph("Resize", x, np.float32([0, 0, 0.2, 0.2, 1, 1, 2, 0.7]), "", [1, 1, 4, 3], **cropped))
    graph.output(
        graph(
            "Resize", graph("Transpose", x, perm=[0, 2, 3, 1]), "", np.float32([1, 1.1, 1.2, 1]), mode="cubic"
        )
    )
    graph.check([(1, 1, 4, 3)], [(1, 1, 20, 3)], [(1, 1, 4, 9)], [(1, 1, 9, 4)])


def test_a_loop_of_no_turns_has_its_scan_outputs_shapes():
    graph = OnnxGraph()
    x = graph.input(["rows", 4])
    body = graph.subgraph()
    turn, goes_on = body.input([], np.int64), body.input([], bool)
    row = body("Gather", x, turn)
    declared = body("Tile", row, body("Neg", [-2]))  # Only the file says how long it is.
    body.output(body("Identity", goes_on), row, body("Reshape", row, [2, 2]), body("Neg", x), declared)
    body._outputs[-1].CopyFrom(helper.make_tensor_value_info(declared, TensorProto.FLOAT, [8]))
    graph.output(*graph("Loop", graph("Gather", graph("Shape", x), 0), "", body=body, outputs=4))
    model = graph.check([(0, 4)], [(3, 4)], [(0, 4)])
    assert [it.shape for it in model(np.zeros((0, 4), np.float32))] == [(0, 4), (0, 2, 2), (0, 0, 4), (0, 8)]


def test_slices_ranges_and_one_hots():
    graph = OnnxGraph()
    x, bounds = graph.input(["length"]), [graph.input([]) for _ in range(3)]
    for end in (2**63 - 1, 2**31 - 1, 2**31, -(2**63)):
        graph.output(graph("Slice", x, [3], [end], [0], [-1]))
    graph.output(graph("Range", *np.float32([0, 0.3, 0.1])), graph("Range", *bounds))
    tenths = product(range(-7, 8, 2), (1, 3, -7), (-1, 0, 1, 3, 9, 1001))
    ranges = [
        np.float32([start, start + count * step, step]) / np.float32(10) for start, step, count in tenths
    ]
    ranges += list(np.float32([[-1e-30, 1, 0.5], [-1e-9, 1, 0.5], [0, 1e-30, 1e-31], [1e-30, 0, 1e-31]]))
    graph.check(*([(2 + at % 4,), *it] for at, it in enumerate(ranges)))

    graph = OnnxGraph(opset=9)
    graph.output(graph("OneHot", graph.input([5], np.int64), 3, np.float32([0, 1]))).check(
        [[-1, -3, -4, 3, 1]]
    )


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_reductions_do_not_wrap(dtype):
    graph, top = OnnxGraph(), np.iinfo(dtype).max // 2 + 1
    rows = np.array(
        [[top] * 3, [-top] * 3, [top, top, -top], [-2 * int(top), 0, 0], [-7, 2, -3], [7, -1, -1]], dtype
    )
    rows = np.concatenate([rows, np.array([[60000, 70001, 3], [30003, 40004, 0], [0, 0, 0]], dtype)])
    for x in (graph.input(["rows", 3], dtype), graph.constant(rows)):
        for kind in ("Sum", "Prod", "L1", "SumSquare"):
            graph.output(graph(f"Reduce{kind}", x, [1]))
    graph.check([rows])

    # ONNX Runtime's doubles lack the last digits of an int64.
    graph = OnnxGraph()
    x = graph.input(["rows", 3], dtype)
    graph.output(graph("ReduceMean", x, [1], keepdims=0), graph("ReduceL2", x, [1], keepdims=0))
    means, norms = clb.load(graph.build())(rows)
    assert means.tolist() == [int(Fraction(sum(row), 3)) for row in rows.tolist()]
    expected = [min(math.isqrt(sum(it * it for it in row)), np.iinfo(dtype).max) for row in rows.tolist()]
    assert norms.tolist() == [it if it < 2**31 else pytest.approx(it) for it in expected]


def test_the_mean_of_nothing_is_zero():
    graph = OnnxGraph()
    graph.output(*(graph("ReduceMean", graph.input([2, "length"], it), [1]) for it in (np.float32, np.int32)))
    graph.check(*([(2, it), np.ones((2, it), np.int32)] for it in (0, 3)))


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding(auto_pad):
    graph = OnnxGraph()
    x = graph.input([1, 1, "length"])

    def add(name, *inputs, **attributes):
        graph.output(graph(name, x, *inputs, auto_pad=auto_pad, **attributes))

    for extra in (0, 2):
        add("ConvTranspose", graph.weights(1, 1, 2), strides=[3], output_padding=[extra])
    add("Conv", graph.weights(1, 1, 2), strides=[8])
    for name in ("MaxPool", "AveragePool"):
        add(name, kernel_shape=[2], strides=[3], dilations=[2], ceil_mode=1)
    add("MaxPool", kernel_shape=[3], strides=[2], dilations=[2])
    add("AveragePool", kernel_shape=[2], strides=[7])
    graph.check(*([(1, 1, it)] for it in range(5, 18)))


def test_a_pools_window_may_stick_out_of_a_short_input():
    graph = OnnxGraph()
    x = graph.input([1, 2, "length"])
    graph.output(*(graph(it, x, kernel_shape=[4], strides=[2]) for it in ("MaxPool", "AveragePool")))
    model = graph.check(*([(1, 2, it)] for it in (9, 3, 2, 4)))
    with pytest.raises(clb.ShapeError, match="does not fit"):
        model(np.zeros((1, 2, 0), np.float32))


def test_grid_sample_breaks_a_tie_before_it_reflects():
    graph, quarters = OnnxGraph(), np.arange(-16, 16, dtype=np.float32) / 4
    x, grid = graph.input([1, 1, "height", "width"]), np.stack([quarters, quarters[::-1]], -1)[None, None]
    for aligned in (0, 1):
        graph.output(
            graph("GridSample", x, grid, mode="nearest", padding_mode="reflection", align_corners=aligned)
        )
    graph.check([(1, 1, 4, 6)], [(1, 1, 5, 3)], [(1, 1, 1, 2)])


def test_quantization_divides_in_the_precision_that_it_names():
    graph, halves = OnnxGraph(opset=23), np.arange(0x2000, 0x4400, dtype=np.uint16).view(np.float16)
    x = graph.input(halves.shape, np.float16)
    for scale, code in product(
        (np.float16(0.03), np.float32(0.03)), (0, TensorProto.FLOAT, TensorProto.FLOAT16)
    ):
        graph.output(graph("QuantizeLinear", x, scale, np.uint8(0), precision=code))
    graph.check([halves])


def test_einsum_broadcasts_a_summed_axis():
    graph = OnnxGraph()
    graph.output(graph("Einsum", graph.input([2, "a", 3]), graph.input(["b", 3]), equation="kij,ij->k"))
    graph.check([(2, 4, 3), (1, 3)], [(2, 4, 3), (4, 3)], [(2, 1, 3), (5, 3)])


def test_extreme_numbers():
    graph = OnnxGraph()
    x, whole = graph.input([1, 1, 16]), graph.input([4], np.int32)
    graph.output(graph("Clip", x, np.float32(0)), graph("Clip", x, "", np.float32(0)))
    graph.output(graph("MaxPool", graph("Slice", x, [0], [2], [2]), kernel_shape=[2]))
    graph.output(*graph("TopK", graph("Sqrt", graph("Slice", x, [3], [7], [2])), [2], outputs=2))
    graph.output(graph("Slice", graph("Tan", x), [3], [7], [2]))
    graph.output(graph("Pow", whole, np.float32([2, 3, -1, 0.5])))
    graph.output(graph("Cast", graph("Slice", x, [3], [7], [2]), to=TensorProto.UINT32))
    numbers = np.float32([[[-np.inf, -np.inf, np.inf, 1e-30, 2, -1, 3, 1e20, *[0] * 8]]])
    graph.check([numbers, np.int32([46340, -1290, -1, 10])])


def test_an_output_that_is_listed_twice_comes_twice():
    graph = OnnxGraph()
    x = graph.input([3], name="x")
    y = graph("Neg", x)
    content, feed = graph.output(y, x, y).build(), {"x": np.float32([1, 2, 3])}
    for names in (None, [y, y]):
        ours = InferenceSession(content).run(names, feed)
        assert_matches(ours, oracle(content).run(names, feed))


MOVES = {
    "Reshape": lambda graph, x: graph("Reshape", x, [3, 2]),
    "Transpose": lambda graph, x: graph("Transpose", x),
    "Cast": lambda graph, x: graph("Cast", graph("Cast", x, to=TensorProto.FLOAT), to=TensorProto.FLOAT16),
    "Concat": lambda graph, x: graph("Concat", x, np.ones((1, 3), np.float16), axis=0),
    "Gather": lambda graph, x: graph("Gather", x, [1, 0]),
    "Pad": lambda graph, x: graph("Pad", x, [0, 1, 0, 0], np.float16(2)),
    "Slice": lambda graph, x: graph("Slice", x, [1], [2]),
    "Where": lambda graph, x: graph("Where", [True, False, True], x, np.float16(1)),
}


def test_halves_do_not_overflow_between_operators():
    graph = OnnxGraph()
    x, kept = graph.input([2, 3], np.float16), graph.input([2], bool)
    for move in (*MOVES.values(), lambda graph, x: graph("Compress", x, kept, axis=0)):
        graph.output(graph("Div", move(graph, graph("Mul", x, np.float16(8))), np.float16(16)))
    graph.output(
        graph("Div", graph("Cast", graph.input([1], np.int64), to=TensorProto.FLOAT16), np.float16(4))
    )
    graph.output(graph("Cast", graph("Mul", x, np.float16(8)), to=TensorProto.FLOAT))
    inputs = [np.float16([[6e4, -6e4, 3], [1, 5e4, 2]]), [False, True], [100_000]]
    assert all(np.isfinite(it).all() for it in graph.check(inputs)(*inputs))


def test_halves_round_where_a_model_asks_for_it():
    graph = OnnxGraph()
    half = graph("Cast", graph.input([3]), to=TensorProto.FLOAT16)
    graph.output(
        *(graph("Cast", half, to=it) for it in (TensorProto.BOOL, TensorProto.FLOAT)), graph("IsInf", half)
    )
    graph.check([np.float32([1e5, 2.9999, 1e-9])])


def test_erf_is_accurate_near_zero_and_ends_at_exactly_one(context):
    sizes = [*np.linspace(0, 4.5, 9001), *np.geomspace(1e-30, 3e38, 300), np.inf, np.nan]
    x, graph = np.float32([sizes, np.negative(sizes)]), OnnxGraph()
    (y,) = clb.load(graph.output(graph("Erf", graph.input(x.shape))).build(), context=context)(x)
    np.testing.assert_allclose(y, np.vectorize(math.erf)(x.astype(float)), rtol=1e-6)
    assert np.nanmax(np.abs(y)) == 1 == np.abs(y[np.abs(x) >= 4]).min()
