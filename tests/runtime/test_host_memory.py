import numpy as np

from clbackend.ir.values import FLOAT32, TensorType
from clbackend.runtime.pocl.host_memory import NewArrays


def test_a_huge_result_is_reused_only_once_every_view_of_it_is_gone():
    results, huge = NewArrays(), TensorType((8, 2**20), FLOAT32)
    first, address = results.new(huge)
    assert (first.shape, first.ctypes.data, first.flags.writeable) == ((8, 2**20), address, True)
    row = first[3].view(np.int32)
    row[:] = 7
    del first
    second, _ = results.new(huge)
    assert not np.shares_memory(second, row) and (row == 7).all()
    del row
    _filler = np.empty_like(second)  # It would take that memory, had it been freed.
    assert results.new(huge)[1] == address
