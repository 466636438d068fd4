"""Products that read through transposes, and reductions that compute what they reduce."""

import numpy as np
import pytest

from clbackend.kernels.copy import Copy
from clbackend.kernels.reduction import Reduce
from tests.compiler.test_passes import Net


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_product_reads_through_transposes(context, dtype):
    net = Net(dtype)

    def product(a, b, **options):
        return net.then("BATCH_MATMUL", a, b, scale=2.0, **options)

    def heads(order, batch=2):
        return net.then("TRANSPOSE", net.image(batch, 9, 3, 20), order)

    shared, square = net.image(7, 11), net.then("TRANSPOSE", net.image(2, 6, 6), [0, 2, 1])
    work = net.work_for(
        product(heads([0, 2, 1, 3]), heads([0, 2, 3, 1], batch=1)),
        product(heads([2, 0, 3, 1]), heads([2, 0, 1, 3]), adj_x=True, adj_y=True),
        product(net.then("RESHAPE", heads([0, 2, 1, 3], batch=1), [3, 9, 20]), net.image(20, 5)),
        product(shared, net.then("TRANSPOSE", shared, [1, 0])),
        product(net.then("SLICE", net.image(2, 6, 9), [0, 1, 1], [2, 5, 7]), net.image(2, 7, 3)),
        product(square, square),
        context=context,
    )
    # The third is one tall matrix, whose rows are not evenly spaced in the source.
    assert sum(isinstance(it, Copy) for it in work) == 1


def test_copies_that_strides_cannot_replace_stay():
    net = Net("float32")
    wanted = net.then("TRANSPOSE", net.image(2, 6, 6), [0, 2, 1])
    operands = [
        wanted,
        net.then("TRANSPOSE", net.image(6, 6, 2), [2, 0, 1]),  # Neither rows nor columns are contiguous.
        net.then("REVERSE_V2", net.image(2, 6, 6), [1]),
        net.then("RESHAPE", net.then("TRANSPOSE", net.image(2, 4, 9), [0, 2, 1]), [2, 6, 6]),
    ]
    products = [net.then("BATCH_MATMUL", it, net.image(2, 6, 5)) for it in operands]
    assert sum(isinstance(it, Copy) for it in net.work_for(wanted, *products)) == 4


@pytest.mark.parametrize("length", [32, 77])
def test_a_deviation_is_one_reduction(context, length):
    net = Net("float32")
    x, other = net.image(2, 5, length), net.image(2, 5, length)
    squares = net.then("SQUARED_DIFFERENCE", x, net.then("MEAN", x, [-1], keep_dims=True))
    deviation = net.then("RSQRT", net.then("ADD", net.then("MEAN", squares, [-1]), np.float32(1e-5)))
    scaled = net.then("MUL", net.then("MUL", other, x), net.image(1))
    work = net.work_for(deviation, net.then("REDUCE_MAX", scaled, [2]), context=context)
    assert [bool(it.prologue) for it in work] == [False, True, True]


def test_terms_that_a_row_cannot_compute_are_stored():
    net = Net("float32")
    x = net.image(40, 40, 40)
    wanted = net.then("ABS", x)
    cases = [
        (wanted, [2]),
        (net.then("MUL", x, net.image(40)), [2]),
        (net.then("MUL", x, net.image(40, 1)), [2]),
        (net.then("MUL", x, net.image(40, 40, 1)), [1, 2]),
        (net.then("MUL", net.image(40, 1), net.image(40)), [1]),
        (net.then("NEG", x), [1]),
    ]
    work = net.work_for(wanted, *(net.then("REDUCE_MAX", *it) for it in cases))
    assert [it.prologue for it in work if isinstance(it, Reduce)] == [None] * len(cases)
