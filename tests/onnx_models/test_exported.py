"""What exporters write beside the usual layers: sequences, float64, sampling, and old opsets."""

from functools import partial

import numpy as np
import pytest
from onnx import TensorProto, helper

import clbackend as clb
from tests.conftest import context_for
from tests.support.onnx_models import OnnxGraph
from tests.support.reference import assert_matches, random_array


@pytest.fixture
def cpu():
    return context_for("cpu")


def test_sequences_of_a_known_length(cpu):
    graph = OnnxGraph()
    x, position = graph.input([3, "length"]), graph.input([], np.int64)
    rows, pairs = graph("SplitToSequence", x, keepdims=0), graph("SplitToSequence", x, 2, axis=-1)
    uneven = graph("Identity", graph("SplitToSequence", x, [1, 2]))
    edited = graph(
        "SequenceInsert", graph("SequenceErase", rows), graph("Neg", graph("SequenceAt", rows, -1)), -1
    )
    body = graph.subgraph()
    turn, goes_on = body.input([], np.int64), body.input([], bool)
    body.output(body("Identity", goes_on), body("Abs", body("SequenceAt", edited, turn)))
    graph.output(
        *(graph("SequenceAt", it, position) for it in (rows, pairs, uneven)),
        graph("SequenceLength", pairs),
        graph("SequenceAt", graph("SplitToSequence", x, 1, keepdims=0), 2),
        graph("ConcatFromSequence", edited, axis=-1, new_axis=1),
        graph("ConcatFromSequence", graph("SequenceInsert", uneven, x), axis=0),
        graph("Loop", graph("SequenceLength", edited), "", body=body),
    )
    model = graph.check([(3, 5), -1], [(3, 8), 1], context=cpu)
    with pytest.raises(clb.ShapeError, match="position 2 is out of range for a sequence of 2"):
        model(np.ones((3, 8), np.float32), np.int64(2))


@pytest.mark.parametrize("turns", [3, "rows"])
def test_a_loop_may_append_to_a_sequence_that_is_joined_afterwards(turns, cpu):
    graph = OnnxGraph()
    x, repeats = graph.input([turns, 2]), graph.input([turns], np.int64)
    rows, counts = graph("SplitToSequence", x), graph("SplitToSequence", repeats)
    body = graph.subgraph()
    turn, goes_on, lists = (
        body.input([], np.int64),
        body.input([], bool),
        [body.input(None) for _ in range(2)],
    )
    for port in body._inputs[2:]:
        port.type.CopyFrom(helper.make_sequence_type_proto(port.type))
    row = body("SequenceAt", rows, turn)
    repeated = body("Expand", row, body("Concat", body("SequenceAt", counts, turn), [1], axis=0))
    body.output(body("Identity", goes_on), *map(partial(body, "SequenceInsert"), lists, (row, repeated)))
    empty = graph("SequenceEmpty")
    ends = graph("Loop", graph("SequenceLength", rows), "", empty, empty, body=body, outputs=2)
    graph.output(
        graph("ConcatFromSequence", ends[0], axis=-1, new_axis=1),
        graph("ConcatFromSequence", ends[1], axis=0),
    )
    calls = [[2, 0, 3], [0, 4, 1], [1, 2, 1, 1, 5]][: 2 if turns == 3 else 3]
    graph.check(*([(len(it), 2), it] for it in calls), context=cpu)


def test_a_sequence_that_a_loop_carries_otherwise_is_refused():
    graph = OnnxGraph()
    x, body = graph.input([3]), graph.subgraph()
    _, goes_on, listed = body.input([], np.int64), body.input([], bool), body.input(None)
    body._inputs[-1].ClearField("type")
    body.output(goes_on, body("SequenceInsert", listed, x))
    graph.output(graph("SequenceAt", graph("Loop", 3, "", graph("SequenceEmpty"), body=body), 0))
    with pytest.raises(clb.UnsupportedError, match="SEQUENCE"):
        clb.load(graph.build())


def test_float64_of_constants_and_lengths_keeps_its_digits(cpu):
    graph = OnnxGraph()
    x = graph.input(["length"])
    length = graph("Cast", graph("Shape", x), to=TensorProto.DOUBLE)
    count = graph("Cast", graph("Floor", graph("Mul", length, 0.7 - 1e-12)), to=TensorProto.INT64)
    rates = graph("Pow", 1e4, graph("Div", graph("Range", 0.0, 8.0, 2.0), -8.0))
    angles = graph("Mul", graph("Unsqueeze", graph("Clip", graph("Add", length, 1e9), 0.0), [0]), rates)
    graph.output(graph("Slice", x, [0], count), graph("Cast", graph("Sin", angles), to=TensorProto.FLOAT))
    graph.output(graph("Less", graph("Concat", length, [2.5], axis=0), 10 + 1e-12))
    graph.check([(10,)], [(31,)], context=cpu)


def test_float64_of_data_is_refused():
    graph = OnnxGraph()
    graph.output(graph("Sqrt", graph("Cast", graph.input([2], np.int64), to=TensorProto.DOUBLE)))
    with pytest.raises(clb.UnsupportedError, match="float64"):
        clb.load(graph.build())


def test_products_of_wide_integers(cpu):
    graph, dtypes = OnnxGraph(), (np.int64, np.uint64, np.uint32)
    for dtype in dtypes:
        x = graph.input([2, "rows", 5], dtype)
        graph.output(*(graph("MatMul", x, random_array(graph.rng, it, dtype)) for it in ((5, 3), (5,))))
    graph.check([random_array(graph.rng, (2, 4, 5), it) for it in dtypes], context=cpu)


def test_roi_align_of_boxes_within_and_beyond_the_image(cpu):
    graph = OnnxGraph()
    operands = graph.input([2, 3, 9, 11]), graph.input(["boxes", 4]), graph.input(["boxes"], np.int64)
    for mode, samples, coordinates in [
        ("avg", 0, "half_pixel"),
        ("avg", 2, "output_half_pixel"),
        ("max", 0, "output_half_pixel"),
        ("max", 3, "half_pixel"),
    ]:
        attributes = {"mode": mode, "sampling_ratio": samples, "coordinate_transformation_mode": coordinates}
        graph.output(
            graph("RoiAlign", *operands, output_height=3, output_width=2, spatial_scale=0.5, **attributes)
        )
    odd = [[0, 0, 12, 18], [4, 4, 4, 4], [-900, -700, 800, 600], [50, 50, 60, 60]]
    boxes = np.float32([*odd, *np.sort(graph.rng.uniform(-4, 26, (20, 4)))])
    images = graph.rng.integers(0, 2, len(boxes))
    model = graph.check([(2, 3, 9, 11), boxes, images], [(2, 3, 9, 11), boxes[:0], images[:0]], context=cpu)
    x = np.ones((2, 3, 9, 11), np.float32)
    assert len(model(x, np.float32([[-1e30, np.nan, np.inf, 1e9]]), images[:1])[0]) == 1
    with pytest.raises(clb.ShapeError, match="index 2 is out of range"):
        model(x, boxes[:1], np.int64([2]))


def test_deformable_convolutions(cpu):
    graph = OnnxGraph(22)
    shapes = (2, 12, 6, 7), (2, 36, 3, 6), (2, 18, 3, 6), (2, 8, 5, 6)
    x, offsets, mask, others = map(graph.input, shapes)
    geometry = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 1], "group": 2, "offset_group": 3}
    graph.output(
        graph("DeformConv", x, graph.weights(4, 6, 3, 2), offsets, graph.weights(4), mask, **geometry),
        graph("DeformConv", x, graph.weights(5, 12, 2, 2), others),
    )
    graph.check(shapes, context=cpu)


def test_operators_in_opsets_that_the_standard_does_not_give_them(cpu):
    graph = OnnxGraph(9)
    x = graph.input([1, 2, 5, 6])
    graph.output(
        *(graph(it, x, alpha=0.5, beta=2.0) for it in ("Affine", "ParametricSoftplus", "ScaledTanh")),
        graph("ThresholdedRelu", x, alpha=0.3),
        graph("Scale", x, scale=3.0),
        graph("ImageScaler", x, scale=3.0, bias=[1.0, 2.0]),
        graph("Crop", x, border=[1, 0, 2, 1]),
        graph("Crop", x, border=[1, 2, 0, 0], scale=[2, 3]),
        graph("DynamicSlice", x, [1], [-1], [3]),
    )
    graph.check([(1, 2, 5, 6)], context=cpu)


def test_group_normalization_of_opset_18_has_a_scale_for_each_group(cpu):
    graph = OnnxGraph(18)
    x, factors = random_array(graph.rng, (2, 6, 5), np.float32), np.float32([[2, 3], [5, 7]])
    graph.output(graph("GroupNormalization", graph.input(x.shape), *factors, num_groups=2))
    rows = x.reshape(2, 2, -1)
    unit = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    expected = unit * factors[0, :, None] + factors[1, :, None]
    assert_matches(clb.load(graph.build(), context=cpu)(x)[0], expected.reshape(x.shape))


def test_an_opset_below_7_gives_what_its_successor_does(cpu):
    old, new = OnnxGraph(3), OnnxGraph(9)
    filters, statistics = (
        random_array(old.rng, (4, 4, 1, 1), np.float32),
        old.rng.uniform(1, 2, (4, 4)).astype("f"),
    )
    x = old("Conv", old("PRelu", old.input(["batch", 4, 4, 4]), statistics[3]), filters)
    x = old("BatchNormalization", x, *statistics, is_test=1, consumed_inputs=[0, 0, 0, 1, 1])
    x = old("Dropout", old("Mul", x, statistics[0], broadcast=1, axis=1), is_test=1)
    x = old("Gemm", old("Reshape", x, shape=[-1, 4]), statistics, statistics[1], broadcast=1)
    old.output(x, old("Greater", x, statistics[2], broadcast=1))
    x = new("PRelu", new.input(["batch", 4, 4, 4]), statistics[3, :, None, None])
    x = new("BatchNormalization", new("Conv", x, filters), *statistics)
    x = new(
        "Gemm",
        new("Reshape", new("Mul", x, statistics[0, :, None, None]), [-1, 4]),
        statistics,
        statistics[1],
    )
    new.output(x, new("Greater", x, statistics[2])).check(
        [(2, 4, 4, 4)], model=clb.load(old.build(), context=cpu)
    )
