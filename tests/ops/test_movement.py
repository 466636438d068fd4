"""The operators that only move data, in models, against the reference."""

import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases

Q = clb.Quant(0.5, 7)
TYPES = [(np.float32, None), (np.uint8, Q), (np.int8, Q), (np.int16, clb.Quant(0.5)), (np.int64, None)]

# Operator, input shape, constant inputs, options.
UNARY = [
    ("RESHAPE", (2, 3, 4), [[4, -1]], {}),
    ("RESHAPE", (2, 3, 4), [], {"new_shape": [-1, 2]}),
    ("RESHAPE", (1, 1), [], {"new_shape": [0]}),
    ("RESHAPE", (0, 6), [[-1, 3]], {}),
    ("SQUEEZE", (1, 3, 1, 2), [], {}),
    ("SQUEEZE", (1, 3, 1, 2), [], {"squeeze_dims": [-2]}),
    ("EXPAND_DIMS", (3, 2), [-1], {}),
    ("EXPAND_DIMS", (3, 2), [[1]], {}),
    ("PAD", (1, 3, 4, 2), [[[0, 0], [1, 2], [0, 1], [3, 0]]], {}),
    ("PAD", (5,), [np.array([[2, 1]], np.int64)], {}),
    ("MIRROR_PAD", (3, 4), [[[2, 1], [0, 3]]], {"mode": "REFLECT"}),
    ("MIRROR_PAD", (3, 4), [[[3, 0], [1, 4]]], {"mode": "SYMMETRIC"}),
    ("SLICE", (4, 5, 6), [[1, 0, 2], [2, -1, 3]], {}),
    ("SLICE", (4, 5), [[4, 1], [-1, 2]], {}),
    ("REVERSE_V2", (3, 4, 5), [[1]], {}),
    ("REVERSE_V2", (3, 4, 5), [[-1, 1]], {}),
    ("TILE", (2, 3), [[3, 2]], {}),
    ("BROADCAST_TO", (3, 1), [[2, 3, 4]], {}),
    ("DEPTH_TO_SPACE", (2, 2, 3, 18), [], {"block_size": 3}),
    ("SPACE_TO_DEPTH", (2, 4, 6, 3), [], {"block_size": 2}),
]
NOT_IN_REFERENCE = {(name, np.int16) for name in ("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "TILE")}


@pytest.mark.parametrize(("dtype", "quant"), TYPES)
def test_one_input(dtype, quant):
    cases = Cases("tflite")
    for name, shape, constants, options in UNARY:
        if (name, dtype) not in NOT_IN_REFERENCE:
            inputs = [cases.random(shape, dtype, quant), *map(cases.constant, constants)]
            cases.add(name, inputs, dtype, quant, **options)
    cases.check(context_for("generic"))


@pytest.mark.parametrize(("dtype", "quant"), TYPES)
def test_several_inputs_or_outputs(dtype, quant):
    cases = Cases()

    def add(name, inputs, **options):
        cases.add(name, inputs, dtype, quant, **options)

    def random(*shape):
        return cases.random(shape, dtype, quant)

    add("CONCATENATION", [random(2, 1, 3), random(2, 0, 3), random(2, 4, 3)], axis=-2)
    add("CONCATENATION", [random(2, 3)] * 2, axis=0)
    for axis in (0, -1):
        add("PACK", [random(2, 3) for _ in range(3)], axis=axis, values_count=3)
        add("SPLIT", [cases.constant(axis), random(4, 6)], count=2, num_splits=2)
    add("SPLIT_V", [random(2, 7), cases.constant([2, -1, 1]), cases.constant(1)], count=3, num_splits=3)
    if dtype != np.int64:
        add("UNPACK", [random(2, 3, 4)], count=3, num=3, axis=-2)
    add("PADV2", [random(2, 3), cases.constant([[1, 1], [0, 2]]), random()])
    add("PADV2", [random(2, 3), cases.constant([[0, 0], [1, 0]]), cases.constant(dtype(9), quant)])
    if dtype != np.uint8:
        add("FILL", [cases.constant([2, 3]), random()])
    cases.check(context_for("generic"))


def test_strided_slice():
    cases = Cases()
    x = cases.random((4, 5, 6), np.float32)
    for begin, end, strides, options in [
        ([1, 0, 2], [3, 5, 6], [1, 2, 3], {}),
        ([-1, 4, 100], [-100, 0, 2], [-1, -2, -1], {}),
        ([3, 1], [1, 4], [1, 1], {}),
        ([1, 1, 1], [2, 2, 2], [1, -1, 1], {"begin_mask": 3, "end_mask": 6}),
        ([-1, 2, 0], [0, 3, 6], [1, 1, 1], {"shrink_axis_mask": 3}),
        ([1, 2, 3], [2, 3, 4], [1, 1, 1], {"shrink_axis_mask": 7}),
        ([0, 1], [0, 4], [1, 2], {"ellipsis_mask": 1}),
        (
            [1, 0, 0, 2],
            [3, 0, 0, 3],
            [1, 1, 1, 1],
            {"new_axis_mask": 2, "ellipsis_mask": 4, "shrink_axis_mask": 8},
        ),
        ([0, 1], [0, 3], [1, 1], {"new_axis_mask": 1}),
        ([1, 1, 2], [2, 3, 4], [1, 1, 2], {"offset": True}),
        ([3, 4, 5], [-2, -3, -4], [-1, -1, -2], {"offset": True}),
    ]:
        cases.add("STRIDED_SLICE", [x, *map(cases.constant, (begin, end, strides))], np.float32, **options)
    cases.check(context_for("generic"))


def test_uint8_concatenation_rescales(context):
    cases = Cases()
    every_byte = np.arange(256, dtype=np.uint8)[None]
    for _ in range(8):
        quants = [clb.Quant(cases.rng.uniform(0.01, 0.1), cases.rng.integers(256)) for _ in range(3)]
        quants.append(clb.Quant(quants[0].scale / 2, 3))  # Every other result is a tie.
        cases.add(
            "CONCATENATION", [cases.given(every_byte, it) for it in quants], np.uint8, quants[0], axis=1
        )
    cases.check(context)


def test_shape_arithmetic_folds():
    cases = Cases()
    x = cases.random((2, 3, 4), np.float32)
    shape = cases.add("SHAPE", [x], np.int32, out_type=np.int32)
    bounds = map(cases.constant, ([0], [1], [1]))
    batch = cases.add("STRIDED_SLICE", [shape, *bounds], np.int32, shrink_axis_mask=1)
    width = cases.add("GATHER", [shape, cases.constant(2)], np.int32)
    packed = cases.add("PACK", [width, cases.constant(-1), batch], np.int32, values_count=3)
    cases.add("RESHAPE", [x, packed], np.float32)
    cases.add("SHAPE", [x], np.int64, out_type=np.int64)
    cases.check(context_for("generic"))


@pytest.mark.parametrize(
    ("name", "constants", "options", "message"),
    [
        ("UNPACK", [], {"num": 2**30}, "num is 1073741824, but there are 1 outputs"),
        ("UNPACK", [], {"num": 1}, "must have length 1"),
        ("PACK", [], {"values_count": 2}, "values_count is 2"),
        ("SPLIT_V", [[1, 1], 0], {"num_splits": 1}, "2 sizes for 1 outputs"),
        ("EXPAND_DIMS", [[0, 1]], {}, "one integer"),
        ("MIRROR_PAD", [[[0, 0], [0, 0]]], {"mode": 5}, "5 names no mirror mode"),
        ("TILE", [[2**30, 2**30]], {}, "limit"),
        ("PAD", [], {}, "input 1 is missing"),
    ],
)
def test_damaged_operators_are_refused(name, constants, options, message):
    cases = Cases()
    cases.add(
        name, [cases.random((2, 3), np.float32), *map(cases.constant, constants)], np.float32, **options
    )
    with pytest.raises(clb.Error, match=message):
        clb.load(cases.build(), context=context_for("generic"))(*cases.arrays)
