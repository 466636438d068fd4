"""Reductions, pools and resizes."""

import numpy as np

from clbackend import Quant
from tests.drivers.corpus.registry import BYTES, CORPUS, UNSIGNED, indices, operator
from tests.support.control_flow import put
from tests.support.weighted import window

operator("mean of columns", "MEAN", ((1, 7, 5, 19), np.int8, BYTES), [1, 2], out=(np.int8, Quant(0.01, -2)))
operator("sum of rows", "SUM", ((3, 277), np.float32), [1])
operator("arg max", "ARG_MAX", ((3, 277), np.uint8, UNSIGNED), [1], out=(np.int32,), output_type=np.int32)
operator("product", "REDUCE_PROD", ((5, 3), np.int8, BYTES), [1], out=(np.int8, Quant(0.5, 0)))
operator("softmax", "SOFTMAX", ((2, 533), np.int8, BYTES), out=(np.int8, Quant(1 / 256, -128)), beta=1.0)
operator("float softmax", "SOFTMAX", ((3, 21), np.float32), beta=1.0)
operator("l2 norm", "L2_NORMALIZATION", ((3, 21), np.int8, BYTES), out=(np.int8, Quant(1 / 128, 0)))
operator("running sums", "CUMSUM", ((3, 5, 4), np.float32), np.int32(1), exclusive=True, reverse=True)
operator("segments", "UNSORTED_SEGMENT_SUM", ((5, 3), np.float32), indices(2, 0, -1, 2, 1), np.int32(3))
operator("log softmax", "LOG_SOFTMAX", ((3, 21), np.int8, BYTES), out=(np.int8, Quant(1 / 16, 127)))


_POOL = {"filter_height": 3, "filter_width": 2, **window((2, 2))}
operator("average", "AVERAGE_POOL_2D", ((1, 5, 7, 19), np.int8, BYTES), **_POOL)
operator("plane", "MAX_POOL_2D", ((1, 2, 34, 1), np.int8, BYTES), **_POOL)
operator("maximum", "MAX_POOL_2D", ((1, 5, 7, 20), np.float32), **_POOL)
operator("bilinear", "RESIZE_BILINEAR", ((1, 3, 4, 19), np.uint8, UNSIGNED), [5, 7], half_pixel_centers=True)
operator("bilinear planes", "RESIZE_BILINEAR", ((2, 3, 4, 2), np.int8, BYTES), [5, 9])


def _windows(cases):
    geometry = [cases.constant(np.int64([2, 2]))] * 3
    inputs = [cases.random((5, 7), np.float32), cases.constant(0.0), *geometry]
    cases.add("REDUCE_WINDOW", inputs, np.float32, reduce_function=1)


CORPUS["windows"] = _windows


def _deviation(cases):
    squares = put(cases, "SQUARED_DIFFERENCE", cases.random((3, 277), "f4"), cases.random((3, 1), "f4"))
    cases.add("SQRT", [put(cases, "MEAN", squares, [1])], np.float32)


CORPUS["deviation"] = _deviation
operator("norm", "L2_NORMALIZATION", ((3, 133), np.float32))
