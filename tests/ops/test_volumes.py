import numpy as np
import pytest

import clbackend as clb
from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.ops.nn.volumes import Conv3D
from clbackend.ops.operator import Node
from tests.conftest import context_for
from tests.support.control_flow import put
from tests.support.reference import assert_matches, invoke, reference_interpreter, run_reference
from tests.support.volumes import VolumeCases, convolve_volume

ONES = (1, 1, 1)


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_usual_layers(target):
    cases = VolumeCases()
    cases.forward((4, 5, 6), (3, 3, 3), ONES, "SAME", activation="RELU")
    cases.transposed((6, 4, 8), (3, 3, 3), (2, 2, 2), "SAME", activation="RELU")
    cases.check(context_for(target))


def test_windows_along_the_depth_or_within_planes():
    cases = VolumeCases()
    cases.forward((7, 3, 4), (3, 1, 1), (2, 1, 1), "SAME", (2, 1, 1))
    cases.forward((3, 5, 6), (1, 3, 2), (1, 2, 1), "VALID")
    cases.transposed((7, 3, 4), (3, 1, 1), (2, 1, 1), "SAME")
    cases.check(context_for("cpu"))


def test_random_windows():
    cases = VolumeCases()
    for _ in range(12):
        taps, stride, dilation = (cases.rng.integers(1, it).tolist() for it in ((9, 4, 4), [4] * 3, [4] * 3))
        padding = str(cases.rng.choice(["SAME", "VALID"]))
        size = cases.rng.integers(1, 6, 3) + (np.array(taps) - 1) * dilation * (padding == "VALID")
        for layer in (cases.forward, cases.transposed):
            layer(size.tolist(), taps, stride, padding, dilation)
    cases.check(context_for("generic"))


def test_weights_that_are_inputs_and_no_bias():
    cases = VolumeCases()
    cases.forward((8, 4, 4), (7, 2, 2), ONES, "SAME", constant=False, bias=False)
    cases.transposed((7, 5, 5), (2, 2, 2), (3, 1, 2), "SAME", (1, 2, 1), constant=False, bias=False)
    cases.check(context_for("generic"))


def test_an_infinite_weight_does_not_meet_the_padding():
    cases = VolumeCases()
    for layer in (cases.forward, cases.transposed):
        layer((4, 3, 3), (3, 2, 2), ONES, "SAME", bias=False)
        weights = cases.model.buffers[-1]
        weights.data = np.append(np.float32([np.inf]).view(np.uint8), weights.data[4:])
    cases.check(context_for("generic"))


def test_free_lengths():
    cases = VolumeCases()
    x = cases.input((1, 4, 4, 4, 3), np.float32, signature=(-1, -1, -1, -1, 3))
    convolve_volume(cases, x, (3, 3, 3, 3, 5), (2, 1, 2), "SAME")
    shape = put(cases, "SHAPE", x, dtype=np.int32, out_type=np.int32)
    shape = put(cases, "MUL", shape, [1, 2, 2, 2, 1], dtype=np.int32)
    convolve_volume(cases, x, (3, 2, 2, 3, 3), (2, 2, 2), "SAME", shape=shape)
    model, reference = (
        clb.load(cases.build(), context=context_for("generic")),
        reference_interpreter(cases.build()),
    )
    for size in ((1, 4, 4, 4), (2, 7, 3, 5), (3, 10, 6, 2), (1, 1, 2, 3)):
        array = cases.rng.standard_normal((*size, 3), "f")
        for ours, theirs in zip(model(array), invoke(reference, [array]), strict=True):
            assert_matches(ours, theirs, size)


@pytest.mark.parametrize(("size", "most_times"), [(16, 5), (300, 1)])
def test_scratch_memory_does_not_grow_with_the_depth_taps(size, most_times):
    x, weights = (Value(TensorType(it, FLOAT32)) for it in ((1, size, size, size, 2), (15, 3, 3, 2, 2)))
    work = Node.apply(Conv3D(), [x, weights]).lower()
    assert max(value.size for it in work for value in it.writes) == most_times * x.size


def test_eager_calls():
    cases = VolumeCases()
    cases.forward((3, 4, 4), (2, 2, 2), (1, 2, 2), "VALID", constant=False)
    cases.transposed((6, 4, 4), (2, 2, 2), (2, 2, 2), "SAME", constant=False)
    forward, transposed = run_reference(cases.build(), cases.arrays)
    arrays = [clb.tensor(it, context=context_for("generic")) for it in cases.arrays]
    assert_matches(clb.conv_3d(*arrays[:3], stride=(1, 2, 2), padding="valid").numpy(), forward)
    for options in ({}, {"padding": "valid"}, {"output_shape": (6, 4, 4)}):
        assert_matches(clb.conv_3d_transpose(*arrays[3:], stride=2, **options).numpy(), transposed)


@pytest.mark.parametrize(
    ("function", "shapes", "options", "message"),
    [
        ("conv_3d", [(4, 4, 4, 2), (1, 1, 1, 2, 2)], {}, "must have rank 5"),
        ("conv_3d", [(1, 4, 4, 4, 2), (1, 1, 1, 3, 2)], {}, "2 channels and the weights 3"),
        ("conv_3d", [(1, 4, 4, 4, 2), (1, 1, 1, 2, 2), (3,)], {}, "for 2 filters"),
        ("conv_3d", [(1, 4, 4, 4, 2), (5, 1, 1, 2, 2)], {"padding": "valid"}, "does not fit"),
        (
            "conv_3d",
            [(1, 4, 4, 4, 2), (1, 1, 1, 2, 2)],
            {"stride": (1, 0, 1)},
            r"\(1, 0, 1\) must be at least 1",
        ),
        ("conv_3d", [(1, 4, 4, 4, 2), (1, 1, 1, 2, 2)], {"stride": (1, 1)}, "depth, height, width"),
        ("conv_3d", [(1, 4, 4, 4, 2), (1, 1, 1, 2, 2)], {"padding": "full"}, "'same' or 'valid'"),
        ("conv_3d_transpose", [(1, 4, 4, 4, 2), (1, 1, 1, 2, 2)], {"output_shape": (4, 5, 4)}, "belongs to"),
        ("conv_3d_transpose", [(1, 4, 4, 4, 2), (1, 1, 1, 2, 2)], {"output_shape": (4,) * 5}, "a batch of 1"),
    ],
)
def test_refusals(function, shapes, options, message):
    with pytest.raises(clb.ShapeError, match=message):
        getattr(clb, function)(*(np.zeros(it, "f") for it in shapes), **options)
