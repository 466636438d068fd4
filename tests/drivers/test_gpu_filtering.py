"""The GPU convolution and depthwise kernels against NumPy, at the edges of their tiles."""

from collections import Counter
from dataclasses import replace

import pytest

from clbackend.api.context import engine_of
from clbackend.compiler.schedule import Job, Schedule
from clbackend.compiler.selection import select_kernels
from clbackend.execution.building import executable_of
from clbackend.ir.dimensions import Dimensions
from clbackend.ir.values import TensorType, Value
from clbackend.kernels.gpu import grid, watchdog
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector, tuning_key
from clbackend.kernels.window import Window
from clbackend.runtime.opencl.targets import target_without_device
from tests.conftest import context_for
from tests.drivers.filters import (
    DILATED,
    FLOAT,
    INT8,
    INT16,
    POINT,
    SAME,
    SPARSE,
    STRIDED,
    UINT8,
    UPSCALED,
    layer,
)
from tests.support.planning import pieces_by_step
from tests.support.reference import assert_matches
from tests.support.sizes import sizes_for


def tiled_layers():
    return [
        layer(UINT8, SAME, STRIDED, 67, 3),
        layer(UINT8, UPSCALED, SPARSE, 34, 21, transposed=True, groups=2, constant=False, batch=3),
        layer(INT8, POINT, POINT, 72, 32, batch=70),
        layer(FLOAT, DILATED, SAME, 99, 6, groups=3),
        layer(INT16, STRIDED, DILATED, 17, 8),
    ]


def edge_layers():
    """Rows that one tile spans, or that only padding, a crop or a single column makes."""
    cropped, far = Window(6, 9, taps=4, stride=2, before=-1), Window(3, 6, taps=3, dilation=4, before=7)
    return [
        layer(INT8, UPSCALED, cropped, 8, 16, transposed=True),
        layer(FLOAT, SAME, far, 4, 3),
        layer(INT8, STRIDED, POINT, 6, 32),
        layer(("i2", "i2", "i8", 0, 0), POINT, POINT, 5, 7),
    ]


def sliced_layers():
    return [
        layer(UINT8, POINT, POINT, 10, 1030, batch=1),
        layer(FLOAT, POINT, POINT, 6, 260, groups=2, batch=9),
        layer(INT8, SAME, STRIDED, 37, 80),
        layer(FLOAT, UPSCALED, SPARSE, 8, 28, transposed=True),
    ]


def depthwise_layers():
    return [
        layer(UINT8, SAME, STRIDED, 32, constant=False),
        layer(INT8, STRIDED, SAME, 3),
        layer(FLOAT, DILATED, SAME, 13),
        layer(INT16, SAME, DILATED, 8),
        layer(INT8, POINT, Window(20, 20, taps=9, before=4), 6),
    ]


def dot_layers():
    """Columns whose last word has each number of rows."""
    five, row = Window(6, 6, taps=5, before=2), Window(19, 19, taps=3, before=1)
    return [
        layer(INT8, SAME, row, 8),
        layer(UINT8, STRIDED, STRIDED, 12, constant=False),
        layer(UINT8, five, five, 6),
        layer(INT8, DILATED, DILATED, 4),
        layer(INT8, Window(5, 4, taps=4, stride=2, before=3), Window(5, 5), 2),
        layer(INT8, five, SAME, 4),
    ]


@pytest.mark.parametrize(
    ("variant", "layers", "dot_product"),
    [
        ("register_tiles", tiled_layers, "khr"),
        ("register_tiles", edge_layers, None),
        ("local_tiles", tiled_layers, None),
        ("sliced", sliced_layers, "khr"),
        ("register_tiles", depthwise_layers, None),
        ("dot_columns", dot_layers, "khr"),
    ],
)
def test_each_layer_with_a_setting_of_its_own(variant, layers, dot_product):
    engine = engine_of(context_for("gpu"))
    check_layers(engine, replace(engine.target, dot_product=dot_product), layers(), variant)


def test_the_widest_tiles_of_few_registers():
    engine = engine_of(context_for("mali"))
    target = replace(engine.target, dot_product="khr", steps_addresses=True)
    products = [
        layer(FLOAT, POINT, POINT, 8, 8, batch=19),
        layer(INT8, POINT, POINT, 16, 32, batch=9, groups=2),
    ]
    tiled = check_layers(engine, target, products, "register_tiles")
    sliced = check_layers(engine, target, [layer(INT8, POINT, POINT, 12, 80, batch=17)], "sliced")
    assert all(dict(step.action.kernel.constants)["holds_weights"] for step in (*tiled.steps, *sliced.steps))
    check_layers(
        engine, replace(target, compute_units=1, threads_per_unit=1), dot_layers()[:3], "dot_columns"
    )


@pytest.mark.parametrize(("variant", "count"), [("local_tiles", 8), ("sliced", 6)])
def test_every_shape_of_work_group(variant, count):
    engine = engine_of(context_for("gpu"))
    depth = 20 if variant == "local_tiles" else 260
    layers = [layer(FLOAT, POINT, POINT, 70, depth, batch=130 + index) for index in range(count)]
    selection = check_layers(engine, replace(engine.target, vendor_registers=255), layers, variant)
    assert len({step.choice for step in selection.steps}) == count


@pytest.mark.parametrize("constant", [True, False])
def test_sums_beyond_float32_stay_exact_without_a_dot_product(constant):
    layers = [layer(INT8, POINT, Window(2, 1, taps=2), 4, 2048, constant=constant, fill=127)]
    assert abs(layers[0].expected).min() > 2**25
    engine = engine_of(context_for("gpu"))
    for variant in ("register_tiles", "sliced"):
        check_layers(engine, replace(engine.target, dot_product=None), layers, variant)


def test_long_layers_are_cut_into_launches(monkeypatch):
    """Also as if they had too many work-items to be taken apart by a float's inverse."""
    monkeypatch.setattr(watchdog, "STEPS_PER_CORE", 5000)
    monkeypatch.setattr(grid, "_EXACT_BY_INVERSE", 0)
    engine = engine_of(context_for("gpu"))
    target = replace(engine.target, compute_units=1)
    for variant, layers in (
        ("register_tiles", [layer(FLOAT, SAME, SAME, 8, 4), layer(FLOAT, SAME, SAME, 8)]),
        ("local_tiles", [layer(FLOAT, SAME, SAME, 16, 4, batch=5)]),
        ("sliced", [layer(FLOAT, SAME, SAME, 8, 8)]),
    ):
        selection = check_layers(engine, target, layers, variant)
        steps = zip(selection.steps, pieces_by_step(selection), strict=True)
        launches = Counter(step.task for step, pieces in steps for _ in pieces)
        assert min(launches.values()) > 2


@pytest.mark.parametrize("name", ["mali", "gpu", "generic"])
@pytest.mark.parametrize("depth", [None, 64])
def test_no_launch_comes_near_the_watchdog(name, depth):
    target, side = Target(name, compute_units=2), Window(1024, 1024, taps=3, before=1)
    small = layer(INT8, SAME, SAME, 64, depth, batch=1).task
    x, y = (Value(TensorType((1024, 1024, 64), it.dtype)) for it in (small.x, small.y))
    task = replace(small, x=x, y=y, rows=side, columns=side)
    selection = select_kernels(Schedule([Job(task)], [x], [y]), Selector(target))
    items = [piece.items for pieces in pieces_by_step(selection) for piece in pieces]
    assert task.multiply_adds * max(items) / sum(items) <= 2 * watchdog.launch_steps(target)


def check_layers(engine, target, layers, variant):
    """Each takes a setting of the variant that no other has, while there are any."""
    selector = Selector(target)
    for it in layers:
        choices = [choice for choice in selector.candidates(it.task) if choice.variant == variant]
        unused = [choice for choice in choices if choice not in selector.tuned.values()]
        selector.tuned[tuning_key(it.task)] = (unused or choices)[0]
    inputs = {value: array for it in layers for value, array in it.inputs.items()}
    schedule = Schedule([Job(it.task) for it in layers], list(inputs), [it.task.y for it in layers])
    executable, selection = executable_of(engine, schedule, selector)
    assert {step.choice.variant for step in selection.steps} == {variant}
    for it, actual in zip(layers, executable.run(executable.plan(), list(inputs.values())), strict=True):
        assert_matches(actual, it.expected, it.task.signature)
    return selection


@pytest.mark.parametrize("name", ["mali", "gpu"])
def test_small_layers_still_fill_the_device(name):
    selector = Selector(Target(name, compute_units=4))
    small, large = Window(7, 7), Window(56, 56)

    def outputs_per_item(task):
        (step, *_) = select_kernels(Schedule([Job(task)], [task.x], [task.y]), selector).steps
        assert step.action.items >= selector.target.threads // 2
        return task.y.size / step.action.items

    one_row = layer(INT8, POINT, POINT, 1000, 1024, batch=1)
    layers = [one_row, layer(INT8, small, small, 320, 8, batch=1), layer(INT8, large, large, 64, 8, batch=1)]
    shares = [outputs_per_item(it.task) for it in layers]
    assert shares[0] < 1 < shares[1] <= shares[2]


@pytest.mark.parametrize("name", ["g610", "h100"])
def test_a_free_length_takes_the_tile_that_suits_the_call(name):
    dimensions, task = Dimensions(), layer(FLOAT, POINT, POINT, 512, 512, batch=1).task
    rows = dimensions.free(64, 64, at_least=1)
    x, y = (Value(TensorType((rows, 512), task.x.dtype)) for _ in range(2))
    schedule = Schedule([Job(replace(task, x=x, y=y, batch=rows))], [x], [y])
    selection = select_kernels(schedule, Selector(target_without_device(name)))

    def settings_at(count):
        (step,) = selection.steps_at(sizes_for(dimensions, [count]))
        return dict(step.choice.settings)

    assert settings_at(1)["slices"] >= 8 and settings_at(1)["pixels"] == 1
    assert settings_at(4000).get("slices", 1) <= (4 if name == "g610" else 1)
    assert settings_at(300)["pixels"] >= 4
    assert len(selection.kernels) <= 4
