"""`OrtValue` and `IOBinding` beside ONNX Runtime's."""

from functools import cache

import numpy as np
import onnxruntime as theirs
import pytest

import clbackend as clb
import clbackend.onnxruntime as ours
from tests.support.onnx_models import OnnxGraph

ROW = np.float32([[1, 2, 3]])


@cache
def session_of(runtime):
    """Puts a row into a cache, and gives the sums of the old cache's columns too."""
    graph = OnnxGraph()
    past, row = graph.input(["rows", 3], name="past"), graph.input([1, 3], name="row")
    present = graph("ScatterND", past, graph.input([1, 1], np.int64, "at"), row)
    graph.output(present, graph("ReduceSum", present, np.int64([0])))
    return runtime.InferenceSession(graph.build())


def bound(runtime, at=0):
    session = session_of(runtime)
    binding = session.io_binding()
    binding.bind_cpu_input("row", ROW)
    binding.bind_cpu_input("at", np.int64([[at]]))
    return session, binding, *(it.name for it in session.get_outputs())


def shares_arrays(runtime):
    session, binding, present, sums = bound(runtime)
    past, totals = np.zeros((4, 3), np.float32), np.zeros((1, 3), np.float32)
    binding.bind_ortvalue_input("past", runtime.OrtValue.ortvalue_from_numpy(past))
    binding.bind_ortvalue_output(sums, runtime.OrtValue.ortvalue_from_numpy(totals))
    binding.bind_output(present)
    for fill in (1, 2):
        past[...] = fill
        session.run_with_iobinding(binding)
        yield totals.tolist(), [it.tolist() for it in binding.copy_outputs_to_cpu()]


def shares_addresses(runtime):
    session, binding, present, _ = bound(runtime)
    past, memory = runtime.OrtValue.ortvalue_from_numpy(np.ones((4, 3), np.float32)), np.zeros(14, np.float32)
    binding.bind_input("past", past.device_name(), 0, past.element_type(), past.shape(), past.data_ptr())
    binding.bind_output(present, "cpu", 0, np.float32, (4, 3), memory[1:].ctypes.data)
    for fill in (1, 2):
        past.update_inplace(np.full((4, 3), fill, np.float32))
        session.run_with_iobinding(binding)
        yield memory.tolist()


def updates_a_cache(runtime):
    session, binding, present, sums = bound(runtime)
    cached = runtime.OrtValue.ortvalue_from_numpy(np.zeros((4, 3), np.float32))
    binding.bind_ortvalue_input("past", cached)
    binding.bind_ortvalue_output(present, cached)
    binding.bind_output(sums)
    for at in range(3):
        binding.bind_cpu_input("at", np.int64([[at]]))
        session.run_with_iobinding(binding)
        yield binding.get_outputs()[1].numpy().tolist()
    cached.numpy()[1] = 7
    session.run_with_iobinding(binding)
    yield (view := cached.numpy()).tolist()
    binding.bind_cpu_input("at", np.int64([[3]]))
    session.run_with_iobinding(binding)
    yield view.tolist()


def feeds_outputs_back(runtime):
    session, make = session_of(runtime), runtime.OrtValue.ortvalue_from_numpy
    states = [make(np.zeros((4, 3), np.float32))]
    for at in range(2):
        feed = {"past": states[-1], "row": make(ROW), "at": make(np.int64([[at]]))}
        states.append(session.run_with_ort_values(None, feed)[0])
    yield session.run(None, feed)[1].tolist()
    for it in states:
        yield np.asarray(it).tolist(), np.from_dlpack(it).tolist(), it.shape(), it.tensor_size_in_bytes()


def names_types(runtime):
    for code in (*range(1, 8), *range(9, 14), 16, 17, 19):
        value = runtime.OrtValue.ortvalue_from_shape_and_type([2], code)
        yield value.data_type(), value.element_type(), value.tensor_size_in_bytes()


@pytest.mark.parametrize(
    "program", [shares_arrays, shares_addresses, updates_a_cache, feeds_outputs_back, names_types]
)
def test_a_program_sees_what_it_does_with_onnx_runtime(program):
    assert list(program(ours)) == list(program(theirs))


def test_a_cache_is_updated_where_it_lies_on_the_device():
    session, binding, present, _ = bound(ours)
    cached = ours.OrtValue.ortvalue_from_shape_and_type([4, 3], np.float32)
    binding.bind_ortvalue_input("past", cached)
    binding.bind_ortvalue_output(present, cached)
    session.run_with_iobinding(binding)
    first = cached._contents
    binding.bind_cpu_input("at", np.int64([[1]]))
    session.run_with_iobinding(binding)
    assert cached._contents._place == first._place and first.numpy().sum() == 2 * ROW.sum()


def test_a_value_on_another_device_is_a_copy():
    session, binding, present, _ = bound(ours)
    value = ours.OrtValue.ortvalue_from_numpy(past := np.zeros((4, 3), np.float32), "cuda")
    past[...] = value.numpy()[...] = 5
    binding.bind_input("past", "cuda", 0, np.float32, value.shape(), value.data_ptr())
    binding.bind_output(present, "cuda")
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].numpy().sum() == ROW.sum()
    with pytest.raises(clb.UnsupportedError, match="cannot be bound by its address"):
        binding.bind_input("past", "cuda", 0, np.float32, past.shape, past.ctypes.data)


@pytest.mark.parametrize(
    ("at", "shape", "dtype", "words"),
    [
        (9, (4, 3), np.float32, "out of range"),
        (0, (3, 4), np.float32, r"bound to a value of float32\[3, 4\]"),
        (0, (4, 3), np.int32, "bound to a value of int32"),
    ],
)
def test_the_run_itself_raises(at, shape, dtype, words):
    session, binding, present, _ = bound(ours, at)
    binding.bind_cpu_input("past", np.zeros((4, 3), np.float32))
    binding.bind_ortvalue_output(present, ours.OrtValue.ortvalue_from_shape_and_type(shape, dtype))
    with pytest.raises(RuntimeError, match=words):
        session.run_with_iobinding(binding)
