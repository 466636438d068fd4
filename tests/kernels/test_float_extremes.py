"""Float convolutions on extreme inputs and weights, each output against its own direct sum."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.depthwise import Depthwise
from clbackend.kernels.expression import Result
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.ops.helpers.windows import slide
from tests.conftest import context_for
from tests.support.filtering import filtering
from tests.support.tasks import run_tasks

LARGEST = np.finfo(FLOAT32).max


def task_for(x, weights):
    """A layer with SAME padding. Weights without a filter axis make it depthwise."""
    windows = slide("test", x.shape[:2], weights.shape[-3:-1], (1, 1), "same", (1, 1))
    filters = weights.shape[0 if weights.ndim == 4 else 2]
    y, source = (Value(TensorType((1, *x.shape[:2], it), FLOAT32)) for it in (filters, x.shape[2]))
    common = (y, Result(FLOAT32), source, Value.constant(weights), 1, *windows, filters, FLOAT32, 0, 0)
    return filtering(Convolution, *common, x.shape[2]) if weights.ndim == 4 else filtering(Depthwise, *common)


def direct_sum(x, weights, dtype):
    """In the reference's order, and skipping the padding."""
    (height, width, depth), (taps_y, taps_x) = x.shape, weights.shape[-3:-1]
    sums = np.zeros((height, width, len(weights) if weights.ndim == 4 else depth), dtype)
    for tap_y, tap_x in product(range(taps_y), range(taps_x)):
        down, right = tap_y - (taps_y - 1) // 2, tap_x - (taps_x - 1) // 2
        outputs = sums[max(-down, 0) : height - max(down, 0), max(-right, 0) : width - max(right, 0)]
        inputs = x[max(down, 0) : height + min(down, 0), max(right, 0) : width + min(right, 0)].astype(dtype)
        if weights.ndim == 3:
            outputs += inputs * weights[tap_y, tap_x]
        else:
            for channel in range(depth):
                outputs += inputs[..., channel, None] * weights[:, tap_y, tap_x, channel]
    return sums


def check(context, layers, variant=None):
    """`layers` maps labels to inputs and weights."""
    tasks = [task_for(*it) for it in layers.values()]
    inputs = {task.x: x[None] for task, (x, _) in zip(tasks, layers.values(), strict=True)}
    results = run_tasks(context, tasks, inputs, variant)
    for (actual,), (label, (x, weights)) in zip(results, layers.items(), strict=True):
        with np.errstate(all="ignore"):
            reference, exact = direct_sum(x, weights, np.float32), direct_sum(x, weights, np.float64)
            bound = 1e-4 * direct_sum(np.abs(x), np.abs(weights), np.float64)
            is_close = np.isfinite(exact) & (np.abs(actual - exact) <= bound)
        # Where the reference overflows, its result and the exact one are both right.
        assert not np.isfinite(reference[~is_close]).any(), label
        np.testing.assert_array_equal(actual[~is_close], reference[~is_close], err_msg=label)


def ordinary(x_shape, weights_shape):
    rng = np.random.default_rng(0)
    return rng.standard_normal(x_shape, FLOAT32), rng.uniform(-0.9, 0.9, weights_shape).astype(FLOAT32)


def changed(array, where, value):
    array = array.copy()
    array[where] = value
    return array


def with_extreme_inputs(x, weights):
    return {
        "no data": (changed(x, np.s_[2:7, 3:8], -LARGEST), weights),
        "no data under small weights": (changed(x, np.s_[2:7, 3:8], -LARGEST), weights / 256),
        "an infinity": (changed(x, np.s_[4, 5, -1], np.inf), weights),
        "a NaN": (changed(x, np.s_[0, 0, 1], np.nan), weights),
    }


@pytest.mark.parametrize(
    ("target", "depth", "filters"), [("cpu", 37, 45), ("cpu", 256, 32), ("mali", 36, 44), ("mali", 264, 8)]
)
def test_winograd_is_as_good_as_the_direct_sum(target, depth, filters):
    x, weights = ordinary((11, 14, depth), (filters, 3, 3, depth))
    no_top_row, one_hole = changed(weights, np.s_[:, 0], 0), changed(weights, np.s_[-1, 2, 1, 3], 0)
    left_column = changed(weights, np.s_[:, :, 1:], 0)
    layers = with_extreme_inputs(x, weights) | {
        "ordinary": (x, weights),
        "sparse": (x * (x > 2), weights * (weights > 0.7)),
        "one channel behind one zero": (changed(x, np.s_[6, 6, 3], 1e12), one_hole),
        "a mask beside zeros": (changed(x * 0, np.s_[::4], -1e9), no_top_row),
        "a huge tap on zeros": (np.maximum(x, 0), changed(weights, np.s_[1, 0, 0, 2], 1e9)),
        "tiny values": (changed(x, np.s_[::4], -1e9) * 1e-20, no_top_row),
    }
    for size in (10, 30, 1e2, 3e2, 1e3, 3e3, 1e4, 3e4, 1e6, 1e9, 1e30):
        layers[f"rows of {size}"] = (changed(x, np.s_[::4], -size), no_top_row)
        layers[f"rows of {size}, one sign"] = (changed(np.abs(x), np.s_[::4], size), np.abs(no_top_row))
        layers[f"a region of {size}"] = (changed(np.abs(x), np.s_[:, 4:], size), np.abs(left_column))
    variant = "winograd" if target == "cpu" else "gpu_winograd"
    for layer in layers.values():
        assert variant in {it.variant for it in Selector(Target(target)).candidates(task_for(*layer))}
    layers["the largest weight"] = (x / 100, changed(weights, np.s_[0, 1, :2, 0], LARGEST))
    check(context_for(target), layers, variant)


def test_an_infinite_weight_skips_the_padding(context):
    layers = {}
    for shape in ((9, 3, 3, 16), (3, 3, 16)):
        x, weights = ordinary((8, 8, 16), shape)
        for value in (np.inf, -np.inf, np.nan):
            layers[f"{value} in {shape}"] = (x, changed(weights, np.s_[..., 0, 0, 5], value))
    check(context, layers)


def test_an_infinite_weight_keeps_the_fast_kernel_where_there_is_no_padding():
    x, weights = ordinary((8, 8, 16), (9, 1, 1, 16))
    task = task_for(x, changed(weights, np.s_[0, 0, 0, 0], np.inf))
    assert not Selector(Target("cpu")).choose(task).is_portable
    assert Selector(Target("cpu")).choose(replace(task, rows=replace(task.rows, before=1))).is_portable


def test_zeros_that_fill_up_the_weights_meet_no_infinite_input(context):
    layers = {}
    for shape, channel in product([(9, 3, 2, 5), (2, 3, 3, 5), (3, 3, 19)], (0, -1)):
        x, weights = ordinary((9, 10, shape[-1]), shape)
        layers[f"channel {channel}, {shape}"] = (changed(x, np.s_[4, 5, channel], np.inf), weights)
    check(context, layers)


def test_other_cpu_kernels_overflow_only_where_the_reference_does():
    shapes = [(9, 3, 2, 5), (2, 3, 3, 5), (3, 1, 1, 32), (3, 3, 8), (3, 3, 19)]
    layers = {
        f"{label}, {shape}": layer
        for shape in shapes
        for label, layer in with_extreme_inputs(*ordinary((9, 10, shape[-1]), shape)).items()
    }
    check(context_for("cpu"), layers)
