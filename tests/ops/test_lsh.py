"""LSH_PROJECTION, in which one wrong bit of a hash changes half of the results."""

import numpy as np
import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.reference import assert_matches, random_array, run_reference

SPARSE, DENSE = 1, 2


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_keys_of_every_length(target):
    cases = Cases()
    seeds = cases.random((5, 7), np.float32)
    for width in (1, 3, 4, 12, 13, 28, 29, 60, 61, 124, 125, 300):
        cases.add("LSH_PROJECTION", [seeds, cases.random((3, width), np.uint8)], np.int32, type=DENSE)
    x, weights = cases.random((9000,), np.int32), cases.random((9000,), np.float32)
    for given in (seeds, cases.random((3, 32), np.float32), cases.random((3, 31), np.float32)):
        cases.add("LSH_PROJECTION", [given, x, weights], np.int32, type=SPARSE)
    cases.check(context_for(target))


def test_the_rows_may_be_free():
    cases = Cases()
    inputs = [cases.random((4, 8), np.float32), cases.input((5, 2), np.int32, signature=(-1, 2))]
    cases.add("LSH_PROJECTION", inputs, np.int32, type=DENSE)
    model = clb.load(content := cases.build(), context=context_for("cpu"))
    for rows in (5, 1, 4000):
        arrays = [*cases.arrays, random_array(cases.rng, (rows, 2), np.int32)]
        assert_matches(model(*arrays)[0], run_reference(content, arrays)[0])


def test_the_eager_function():
    cases = Cases()
    inputs = [cases.random(shape, np.float32) for shape in ((4, 8), (5, 2), (5,))]
    cases.add("LSH_PROJECTION", inputs, np.int32, type=SPARSE)
    actual = clb.lsh_projection(*cases.arrays, sparse=True)
    assert_matches(actual.numpy(), run_reference(cases.build(), cases.arrays)[0])


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 33), (3,)], "at most 32 columns"),
        ([(2, 2), (0, 3)], "an axis and an element"),
        ([(2, 2), (1, 20000)], "at most 65,536 bytes"),
        ([(2, 2), (3,), (4,)], r"weights must have shape \(3,\)"),
    ],
)
def test_refusals(shapes, message):
    with pytest.raises(clb.Error, match=message):
        clb.lsh_projection(*(np.zeros(it, np.float32) for it in shapes))
