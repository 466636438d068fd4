import numpy as np
import pytest

import clbackend as clb
from clbackend.runtime.opencl import cl, memory


@pytest.fixture
def engine():
    with clb.Context(target="generic") as context:
        yield context._engine


def failing(function, times, code=cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE):
    """`function` as on a driver that fails the first `times` calls."""
    remaining = iter(range(times))

    def call(*arguments, **options):
        if next(remaining, None) is None:
            return function(*arguments, **options)
        raise cl.RuntimeError(cl._cl._ErrorRecord(msg="failed", code=code, routine="driver"))

    return call


def test_a_buffer_is_recycled_only_once_it_is_dropped(engine):
    block = engine.pool.allocate(5000)
    address = block.buffer.int_ptr
    other = engine.pool.allocate(5000)
    assert other.buffer.int_ptr != address
    del block
    assert engine.pool.allocate(4999).buffer.int_ptr == address


@pytest.mark.parametrize(("size", "count", "kept"), [(2**16, 40, 16), (256, 300, 256), (2**21, 1, 0)])
def test_the_pool_is_bounded(monkeypatch, size, count, kept):
    monkeypatch.setattr(memory, "_MAX_IDLE_BYTES", 2**20)
    pool = clb.Context(target="generic")._engine.pool
    blocks = [pool.allocate(size) for _ in range(count)]
    blocks.clear()
    assert pool.idle_bytes == kept * size


def test_buffers_of_mixed_sizes_keep_the_bound_and_have_one_owner(monkeypatch):
    monkeypatch.setattr(memory, "_MAX_IDLE_BYTES", 2**20)
    pool, random = clb.Context(target="generic")._engine.pool, np.random.default_rng(0)
    blocks, most_idle = [], 0
    for size, kept in zip(2 ** random.integers(8, 20, 2000), random.integers(40, size=2000), strict=True):
        blocks = [pool.allocate(int(size)), *blocks[:kept]]
        assert len({it.buffer.int_ptr for it in blocks}) == len(blocks)
        most_idle = max(most_idle, pool.idle_bytes)
    assert 2**19 < most_idle <= 2**20
    pool.close()
    blocks.clear()
    assert pool.idle_bytes == 0


def test_running_out_frees_the_pool_and_retries(engine, monkeypatch):
    engine.pool.allocate(4096)
    assert engine.pool.idle_bytes == 4096
    monkeypatch.setattr(cl, "Buffer", failing(cl.Buffer, 1))
    block = engine.pool.allocate(8192)
    assert (block.nbytes, engine.pool.idle_bytes) == (8192, 0)


def test_running_out_twice_names_the_sizes_and_leaves_the_context_usable(engine, monkeypatch):
    engine.pool.allocate(4096)
    monkeypatch.setattr(cl, "Buffer", failing(cl.Buffer, 2))
    with pytest.raises(clb.DeviceError, match=r"8,192 bytes, even after freeing 4,096 .* has [\d,]+ in all"):
        engine.upload(np.zeros(8192, np.int8))
    assert engine.upload(np.zeros(8192, np.int8)).nbytes == 8192


@pytest.mark.parametrize(
    "transfer",
    [
        lambda engine, block, array: engine.write(block, 0, array),
        lambda engine, block, array: engine.read([(block, 0, array)]),
        lambda engine, block, array: engine.copy(block, 0, block, 16, 16),
    ],
)
def test_a_failed_transfer_is_a_device_error(engine, monkeypatch, transfer):
    monkeypatch.setattr(cl, "enqueue_copy", failing(cl.enqueue_copy, 1))
    with pytest.raises(clb.DeviceError, match="failed"):
        transfer(engine, engine.pool.allocate(32), np.zeros(16, np.int8))


def test_an_upload_that_cannot_map_copies(monkeypatch):
    array, context = np.arange(2**17, dtype=np.int32), clb.Context(target="generic")
    monkeypatch.setattr(
        cl, "enqueue_map_buffer", failing(cl.enqueue_map_buffer, 1, cl.status_code.MAP_FAILURE)
    )
    np.testing.assert_array_equal(clb.tensor(array, context=context).numpy(), array)
