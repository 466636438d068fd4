"""Sharing memory and queues with the caller's own pyopencl code."""

import gc

import numpy as np
import pytest

import clbackend as clb
from clbackend.runtime.opencl import cl
from tests.execution.test_waiting import gate
from tests.support.devices import new_context
from tests.support.elements import assert_same_bits

NUMBERS = np.arange(256, dtype=np.int32)


@pytest.fixture(scope="module")
def queue():
    return cl.CommandQueue(cl.Context([clb.default_context().device.handle]))


@pytest.fixture
def array(queue):
    from pyopencl.array import to_device

    return to_device(queue, NUMBERS)


def test_memory_is_shared_both_ways(queue, array):
    x = clb.tensor(array)
    assert x.context.queue == queue
    assert clb.tensor(array).context is x.context
    array.set(-NUMBERS)
    assert_same_bits(x, -NUMBERS)
    exported = x.to_pyopencl()
    assert exported.base_data.int_ptr == array.base_data.int_ptr
    clb.reverse_v2(NUMBERS, axis=0, out=x)
    np.testing.assert_array_equal(exported.get(), NUMBERS[::-1])


def test_a_call_follows_the_commands_on_an_exported_array():
    with new_context("cpu") as context:
        x, y = (clb.tensor(NUMBERS, context=context) for _ in range(2))
        clb.neg(x, out=y).numpy()
        exported = x.to_pyopencl()
        with gate(exported.queue):
            filling = cl.enqueue_fill_buffer(
                exported.queue, exported.base_data, np.int32(7), 0, NUMBERS.nbytes
            )
            clb.neg(x, out=y)
        filling.wait()
        assert (y.numpy() == -7).all()


def test_operators_take_pyopencl_arrays(array):
    assert_same_bits(clb.transpose(array.reshape(8, 32)), NUMBERS.reshape(8, 32).T)


@pytest.mark.parametrize("start", [3, 16])
def test_slices_are_read_and_written_in_place(array, start):
    source, out = clb.tensor(array[start : start + 20]), clb.tensor(array[start + 20 : start + 40])
    clb.reverse_v2(source, axis=0, out=out)
    expected = NUMBERS.copy()
    expected[start + 20 : start + 40] = NUMBERS[start : start + 20][::-1]
    np.testing.assert_array_equal(array.get(), expected)
    np.testing.assert_array_equal(out.to_pyopencl().get(), expected[start + 20 : start + 40])


def test_partial_overlaps_are_refused(queue, array):
    first, shifted = clb.tensor(array[:64]), clb.tensor(array[4:68])
    with pytest.raises(clb.ShapeError, match="overlaps"):
        clb.mul(first, first, out=shifted)
    part = type(array)(queue, (64,), np.int32, data=array.base_data.get_sub_region(0, 256))
    with pytest.raises(clb.ShapeError, match="overlaps"):
        clb.reverse_v2(part, axis=0, out=shifted)


def test_an_exported_array_outlives_its_tensor():
    exported = clb.reverse_v2(NUMBERS, axis=0).to_pyopencl()
    gc.collect()
    clb.reverse_v2(-NUMBERS, axis=0).numpy()
    np.testing.assert_array_equal(exported.get(), NUMBERS[::-1])


def test_arrays_from_pyopencl_s_pool_stay_allocated(queue):
    from pyopencl.array import to_device
    from pyopencl.tools import ImmediateAllocator, MemoryPool

    pool = MemoryPool(ImmediateAllocator(queue))
    x = clb.tensor(to_device(queue, NUMBERS, pool))
    to_device(queue, -NUMBERS, pool)
    assert_same_bits(x, NUMBERS)


def test_empty_and_scalar_arrays(array):
    assert clb.tensor(array[:0]).to_pyopencl().shape == (0,)
    assert_same_bits(clb.tensor(array[5]), np.array(5, np.int32))


def test_what_cannot_be_shared_is_refused(array):
    with pytest.raises(clb.ShapeError, match="C-contiguous"):
        clb.tensor(array[::2])
    with pytest.raises(clb.DeviceError, match="another OpenCL context"):
        clb.tensor(array, context=clb.default_context())


def test_closing_a_context_leaves_the_caller_s_queue_alone(queue, array):
    clb.Context(queue).close()
    np.testing.assert_array_equal(array.get(), NUMBERS)


def test_an_out_of_order_queue_is_refused(queue):
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pytest.raises(clb.DeviceError, match="in-order"):
        clb.Context(cl.CommandQueue(queue.context, properties=unordered))
