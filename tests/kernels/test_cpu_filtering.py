"""The CPU's convolutions against the portable ones, which the operators' tests hold to the reference."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from clbackend.api.context import engine_of
from clbackend.ir.values import FLOAT32, INT32, TensorType, Value
from clbackend.kernels.convolution import Convolution
from clbackend.kernels.depthwise import Depthwise
from clbackend.kernels.expression import Result, primitive
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.kernels.window import Window
from clbackend.ops.helpers.windows import slide
from tests.conftest import context_for
from tests.support.filtering import filtering
from tests.support.reference import assert_matches, random_array
from tests.support.tasks import run_tasks

# Batch, size, taps, stride, dilation, depth, filters, groups.
CONVOLUTIONS = [
    (1, (23, 19), (1, 1), (1, 1), (1, 1), 16, 96, 1),
    (1, (7, 7), (1, 1), (1, 1), (1, 1), 37, 149, 1),
    (2, (17, 21), (3, 3), (2, 2), (1, 1), 3, 24, 1),
    (1, (9, 12), (3, 2), (1, 2), (2, 3), 18, 10, 2),
    (1, (1, 1), (1, 1), (1, 1), (1, 1), 300, 101, 1),
    (2, (1, 300), (1, 75), (1, 2), (1, 1), 1, 1, 1),
    (1, (9, 11), (3, 3), (1, 1), (1, 1), 32, 3, 1),
]
# Batch, size, padding, dilation, depth, filters.
THREE_BY_THREE = [
    (2, (13, 18), "same", (1, 1), 64, 48),
    (1, (24, 27), "valid", (1, 1), 67, 149),
    (1, (31, 35), "same", (2, 3), 48, 64),
    (1, (8, 8), "same", (1, 1), 900, 32),
]
# Batch, size, taps, stride, padding before, outputs, depth, filters.
TRANSPOSED = [
    (2, (5, 6), (3, 4), (2, 2), (0, 1), (10, 11), 20, 19),
    (1, (3, 4), (2, 1), (3, 2), (0, 0), (10, 8), 3, 8),
    (1, (6, 7), (4, 4), (2, 2), (1, 1), (12, 14), 11, 2),
]
# Batch, size, taps, stride, dilation, channels.
DEPTHWISE = [
    (2, (9, 70), (3, 3), (1, 1), (1, 1), 40),
    (1, (11, 10), (5, 2), (2, 2), (1, 1), 16),
    (1, (6, 5), (3, 3), (1, 1), (4, 4), 11),
    (2, (7, 9), (5, 3), (2, 1), (1, 2), 77),  # Outputs share columns with every other one.
    (2, (6, 13), (5, 5), (2, 2), (2, 1), 35),
    (1, (3, 40), (2, 7), (1, 3), (1, 1), 17),
    (1, (3, 40), (3, 3), (1, 2), (1, 2), 16),  # Strided and dilated, so that none shares.
    (1, (2, 5), (3, 3), (1, 1), (1, 1), 530),  # Work-items divide the channels.
    (1, (1, 700), (1, 5), (1, 1), (1, 3), 70),  # And here the columns.
    (2, (5, 9), (3, 3), (1, 2), (1, 1), 3),
    (1, (4, 7), (2, 3), (1, 1), (1, 2), 1),
    (1, (40, 30), (1, 2), (1, 1), (1, 1), 64),  # Large enough to be prefetched.
]
# Any CPU can run both: the wider instructions have portable bodies.
each_vector_width = pytest.mark.parametrize("vector_lanes", [8, 16])


class Tasks:
    def __init__(self, dtype, constant_weights):
        self.dtype, self.constant_weights = np.dtype(dtype), constant_weights
        self.rng, self.inputs, self.tasks = np.random.default_rng(1), {}, []

    def value(self, size, dtype, is_constant=False):
        contents = random_array(self.rng, (size,), dtype)
        if is_constant:
            return Value.constant(contents)
        self.inputs[value := Value(TensorType((size,), np.dtype(dtype)))] = contents
        return value

    def add(self, kind, batch, windows, channels, filters, weights_size, **fields):
        rows, columns = windows
        accumulator = FLOAT32 if self.dtype == FLOAT32 else INT32
        x_zero, weights_zero = {"int8": (-7, 0), "uint8": (201, 97)}.get(self.dtype.name, (0, 0))
        x = self.value(batch * rows.length * columns.length * channels, self.dtype)
        weights_dtype = np.int8 if self.dtype == np.int16 else self.dtype
        weights = self.value(weights_size, weights_dtype, self.constant_weights)
        y = Value(TensorType((batch, rows.outputs, columns.outputs, filters), accumulator))
        epilogue = primitive(
            "basic.add",
            accumulator,
            Result(accumulator),
            Value.constant(np.arange(filters, dtype=accumulator)),
        )
        self.tasks.append(
            filtering(
                kind,
                y,
                epilogue,
                x,
                weights,
                batch,
                rows,
                columns,
                filters,
                accumulator,
                x_zero,
                weights_zero,
                **fields,
            )
        )

    def add_convolutions(self):
        for batch, size, taps, stride, dilation, depth, filters, groups in CONVOLUTIONS:
            windows = slide("test", size, taps, stride, "same", dilation)
            weights_size = filters * taps[0] * taps[1] * depth
            self.add(
                Convolution, batch, windows, depth * groups, filters, weights_size, depth=depth, groups=groups
            )
        for batch, size, taps, stride, before, outputs, depth, filters in TRANSPOSED:
            windows = [Window(size[it], outputs[it], taps[it], stride[it], 1, before[it]) for it in (0, 1)]
            weights_size = filters * taps[0] * taps[1] * depth
            self.add(Convolution, batch, windows, depth, filters, weights_size, depth=depth, transposed=True)

    def check(self, variant, **target_changes):
        context = context_for("cpu")
        expected = run_tasks(context, self.tasks, self.inputs, "portable")
        actual = run_tasks(context, self.tasks, self.inputs, variant, **target_changes)
        for task, ours, theirs in zip(self.tasks, actual, expected, strict=True):
            assert_matches(ours, theirs, task.signature)


@pytest.mark.parametrize(
    ("dtype", "constant_weights", "variant", "dot_product"),
    [
        ("float32", True, "float_tiles", None),
        ("float32", False, "float_tiles", None),
        ("int8", False, "short_pairs", None),
        ("uint8", True, "short_pairs", None),
        ("int16", True, "short_pairs", None),
        ("int8", True, "byte_quads", "vnni"),
        ("uint8", True, "byte_quads", "vnni"),
        ("uint8", True, "byte_quads", "neon"),
    ],
)
@each_vector_width
def test_convolution(dtype, constant_weights, variant, dot_product, vector_lanes):
    tasks = Tasks(dtype, constant_weights)
    tasks.add_convolutions()
    tasks.check(variant, dot_product=dot_product, vector_lanes=vector_lanes)


def test_any_zero_point_folds_exactly_with_each_of_the_hosts_dot_products_and_without():
    tasks = Tasks("uint8", constant_weights=True)
    for depth, (x_zero, weights_zero) in product((31, 32, 4097), [(0, 255), (255, 0), (7, 128)]):
        tasks.add(Convolution, 8, (Window(1, 1), Window(1, 1)), depth, 8, 8 * depth, depth=depth)
        tasks.tasks[-1] = replace(tasks.tasks[-1], x_zero=x_zero, weights_zero=weights_zero)
    host = engine_of(context_for("cpu")).target
    for flag in host.cpu_flags:
        tasks.check("byte_quads", cpu_flags=(flag,))
    tasks.check("byte_quads", dot_product="vnni", cpu_flags=())


@pytest.mark.parametrize("relays", [True, False])
def test_what_exceeds_local_memory_is_staged_in_a_buffer(relays):
    changes = {"local_memory": 4096, "dot_product": None} | ({} if relays else {"relays": False})
    for dtype in ("float32", "int8"):
        tasks = winograd_tasks(dtype, THREE_BY_THREE[:1])
        windows = slide("test", (30, 30), (5, 5), (1, 1), "same", (1, 1))
        tasks.add(Convolution, 1, windows, 15, 16, 16 * 25 * 15, depth=15)
        selector = Selector(Target("cpu", **changes))
        for task in tasks.tasks:
            (launch,) = selector.emit(task, selector.choose(task))
            assert len(launch.writes) == 2
        tasks.check(None, **changes)


def winograd_tasks(dtype, layers):
    tasks = Tasks(dtype, constant_weights=True)
    for batch, size, padding, dilation, depth, filters in layers:
        windows = slide("test", size, (3, 3), (1, 1), padding, dilation)
        tasks.add(Convolution, batch, windows, depth, filters, filters * 9 * depth, depth=depth)
    assert all(Selector(Target("cpu")).choose(it).variant == "winograd" for it in tasks.tasks)
    return tasks


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
@each_vector_width
def test_winograd(dtype, vector_lanes):
    winograd_tasks(dtype, THREE_BY_THREE).check("winograd", dot_product=None, vector_lanes=vector_lanes)


def test_winograd_is_exact_on_the_largest_sums_that_it_takes():
    tasks = winograd_tasks("uint8", [(1, (8, 8), "same", (1, 1), 917, 32)])
    (task,) = tasks.tasks
    task.weights.data[:], tasks.inputs[task.x][:] = 255, 0
    tasks.tasks = [replace(task, x_zero=255, weights_zero=0)]
    tasks.check("winograd", dot_product=None)
    assert Selector(Target("cpu")).choose(replace(task, depth=918)).variant != "winograd"


@pytest.mark.parametrize(
    ("dtype", "constant_weights", "dot_product"),
    [("float32", True, None), ("int8", False, None), ("uint8", True, None), ("int16", True, "neon")],
)
@each_vector_width
def test_depthwise(dtype, constant_weights, dot_product, vector_lanes):
    tasks = Tasks(dtype, constant_weights)
    for batch, size, taps, stride, dilation, channels in DEPTHWISE:
        windows = slide("test", size, taps, stride, "same", dilation)
        tasks.add(Depthwise, batch, windows, channels, channels, taps[0] * taps[1] * channels)
    tasks.check("sweeps", dot_product=dot_product, vector_lanes=vector_lanes)
    if dtype == "float32":
        tasks.check("strips", multiplies_from_memory=False, vector_lanes=vector_lanes)
