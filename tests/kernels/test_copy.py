import numpy as np
import pytest

from clbackend.ir.values import TensorType, Value
from clbackend.kernels.copy import Copy, View
from tests.conftest import context_for
from tests.support.tasks import run_tasks

# A source's shape, and the view of it that is copied.
VIEWS = [
    ((3, 5, 37), lambda it: it.transpose((1, 0, 2))),
    ((2, 23, 5, 131), lambda it: it.transpose((0, 2, 1, 3))),
    ((2, 70001), lambda it: it.slice(1, 3, None)),
    ((2, 67, 45), lambda it: it.transpose((0, 2, 1))),
    ((530, 275), lambda it: it.transpose((1, 0))),
    ((530, 2048), lambda it: it.slice(1, 3, 600).transpose((1, 0))),  # Its rows crowd a cache.
    ((2, 2101, 3), lambda it: it.transpose((0, 2, 1))),
    ((2, 3, 41), lambda it: it.transpose((0, 2, 1))),
    ((2, 2, 5, 19, 3), lambda it: it.transpose((2, 0, 3, 1, 4))),
    ((3, 45), lambda it: it.slice(1, None, None, -1)),
    ((9, 11, 5), lambda it: it.slice(0, 1, None, 3).slice(2, 1, 4)),
    ((7, 1), lambda it: it.broadcast_to((7, 43))),
    ((3, 1), lambda it: it.broadcast_to((3, 403))),
    ((48, 80), lambda it: it.transpose((1, 0))),
    ((2, 34, 16), lambda it: it.slice(1, None, None, -1).transpose((0, 2, 1))),
    ((64, 3), lambda it: it.transpose((1, 0))),
    ((40, 1), lambda it: it.broadcast_to((40, 3))),
]


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_every_kind_of_copy_agrees_with_numpy(context, dtype):
    check_copies(context, dtype)


@pytest.mark.parametrize("vector_lanes", [8, 16])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_both_widths_of_a_cpu(dtype, vector_lanes):
    check_copies(context_for("cpu"), dtype, vector_lanes=vector_lanes)


def test_a_small_gpu_takes_several_vectors_of_a_run_at_a_time():
    check_copies(context_for("gpu"), "u4", compute_units=1, threads_per_unit=16)


def check_copies(context, dtype, **target_changes):
    rng, inputs, tasks = np.random.default_rng(0), {}, []
    for shape, view_of in VIEWS:
        x = Value(TensorType(shape, np.dtype(dtype)))
        inputs[x] = rng.integers(0, np.iinfo(dtype).max, shape, dtype)
        view = view_of(View.of(x))
        tasks.append(Copy(view, View.of(Value(TensorType(view.shape, x.dtype)))))
    for task, result in zip(tasks, run_tasks(context, tasks, inputs, **target_changes), strict=True):
        np.testing.assert_array_equal(result, task.source.within(inputs[task.source.value]), task.signature)
