"""The GPU convolution and depthwise kernels against NumPy, at the edges of their tiles."""

from dataclasses import replace

import pytest

from clbackend.api.context import engine_of
from clbackend.families.window import Window
from clbackend.graph.executable import Executable
from clbackend.graph.graph import Job, Schedule
from clbackend.graph.plan import make_plan
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector, tuning_key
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
from tests.support.reference import assert_matches


def tiled_layers():
    return [
        layer(UINT8, SAME, STRIDED, 67, 3),
        layer(UINT8, UPSCALED, SPARSE, 34, 21, transposed=True, groups=2, constant=False, batch=3),
        layer(INT8, POINT, POINT, 72, 32, batch=70),
        layer(FLOAT, DILATED, SAME, 99, 6, groups=3),
        layer(INT16, STRIDED, DILATED, 17, 8),
    ]


def sliced_layers():
    return [layer(UINT8, POINT, POINT, 10, 1030, batch=1), layer(FLOAT, POINT, POINT, 6, 260, groups=2)]


def depthwise_layers():
    return [
        layer(UINT8, SAME, STRIDED, 32, constant=False),
        layer(INT8, STRIDED, SAME, 3),
        layer(FLOAT, DILATED, SAME, 13),
        layer(INT16, SAME, DILATED, 8),
    ]


@pytest.mark.parametrize(
    ("variant", "layers"),
    [
        ("register_tiles", tiled_layers),
        ("local_tiles", tiled_layers),
        ("sliced", sliced_layers),
        ("register_tiles", depthwise_layers),
    ],
)
def test_each_layer_with_a_setting_of_its_own(variant, layers):
    engine, layers = engine_of(context_for("gpu")), layers()
    selector = Selector(replace(engine.target, compute_units=1))
    for it in layers:
        choices = [choice for choice in selector.candidates(it.task) if choice.variant == variant]
        unused = [choice for choice in reversed(choices) if choice not in selector.tuned.values()]
        selector.tuned[tuning_key(it.task)] = (unused or choices)[0]
    check_layers(engine, selector, layers, variant)


def test_every_shape_of_local_tile():
    engine = engine_of(context_for("gpu"))
    layers = [layer(FLOAT, POINT, POINT, 65, 20, batch=130)]
    selector = Selector(engine.target)
    choices = [choice for choice in selector.candidates(layers[0].task) if choice.variant == "local_tiles"]
    assert len(choices) > 8
    layers += [layer(FLOAT, POINT, POINT, 65, 20, batch=130 + index) for index in range(1, len(choices))]
    selector.tuned = {tuning_key(it.task): choice for it, choice in zip(layers, choices, strict=True)}
    check_layers(engine, selector, layers, "local_tiles")


def check_layers(engine, selector, layers, variant):
    inputs = {value: array for it in layers for value, array in it.inputs.items()}
    schedule = Schedule([Job(it.task) for it in layers], list(inputs), [it.task.y for it in layers])
    executable = Executable(engine, schedule, selector)
    assert {step.choice.variant for step in executable.plan.steps} == {variant}
    for it, actual in zip(layers, executable.run(list(inputs.values())), strict=True):
        assert_matches(actual, it.expected, it.task.signature)


@pytest.mark.parametrize("name", ["mali", "gpu"])
def test_small_layers_still_fill_the_device(name):
    selector = Selector(Target(name, compute_units=4))
    small, large = Window(7, 7), Window(56, 56)

    def outputs_per_item(task):
        (step, *_) = make_plan(Schedule([Job(task)], [task.x], [task.y]), selector).steps
        assert step.action.items >= 4 * 512
        return task.y.size / step.action.items

    one_row = layer(INT8, POINT, POINT, 1000, 1024, batch=1)
    layers = [one_row, layer(INT8, small, small, 320, 8, batch=1), layer(INT8, large, large, 64, 8, batch=1)]
    shares = [outputs_per_item(it.task) for it in layers]
    assert shares[0] < 1 < shares[1] < shares[2]
