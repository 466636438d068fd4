import itertools

import numpy as np
import pytest

import clbackend as clb
from clbackend.ops.elementwise.promoted import RELATIONS
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.quantized import EDGE_FLOATS, QUANTIZED, every_pair, random_quant

EVERY_TYPE = (np.bool_, np.int8, np.uint8, np.int16, np.int32, np.int64, np.float32)
UNSIGNED = (np.uint16, np.uint32)


def test_comparisons():
    cases = Cases()
    floats = [cases.given(EDGE_FLOATS), cases.given(EDGE_FLOATS[:, np.newaxis])]
    for name in RELATIONS:
        cases.add(name.upper(), floats, bool)
    for name in ("EQUAL", "LESS"):
        for dtype in QUANTIZED:
            cases.add(name, every_pair(cases, dtype), bool)
        for dtype in (np.int32, np.int64):
            values = np.arange(-9, 10, dtype=dtype) << (8 * np.dtype(dtype).itemsize - 5)
            cases.add(name, [cases.given(values), cases.given(values[:, np.newaxis])], bool)
    cases.check(context_for("cpu"))


def test_comparisons_where_the_reference_goes_wrong():
    context, values = context_for("cpu"), np.int8([1, 2, 3])
    assert clb.less(clb.tensor(values, context=context), np.int8([2])).numpy().tolist() == [
        True,
        False,
        False,
    ]
    a, b = (
        clb.tensor(it, clb.Quant(scale), context=context) for it, scale in ((values, 4), (values[::-1], 12))
    )
    assert clb.equal(a, b).numpy().tolist() == [False, False, True]


@pytest.mark.parametrize("target", ["cpu", "generic"])
def test_logic_and_selection(target):
    cases = Cases()
    flags = [cases.random((3, 19), bool) for _ in range(2)]
    for name in ("LOGICAL_AND", "LOGICAL_OR", "NOT_EQUAL"):
        cases.add(name, flags, bool)
    cases.add("LOGICAL_NOT", flags[:1], bool)
    for dtype in (np.bool_, np.int16, np.int64, np.float32):
        cases.add("SELECT_V2", [flags[0], cases.random((2, 1, 19), dtype), cases.random((), dtype)], dtype)
    for shape in ((), (19,), (19, 19)):
        choices = [cases.random((19, 19), np.uint8) for _ in range(2)]
        cases.add("SELECT", [cases.random(shape, bool), *choices], np.uint8)
    cases.check(context_for(target))


def test_maximum_and_minimum():
    cases = Cases()
    for name in ("MAXIMUM", "MINIMUM"):
        edges = EDGE_FLOATS[np.abs(EDGE_FLOATS) != 1e30]
        cases.add(name, [cases.given(edges), cases.given(edges[:, np.newaxis])], np.float32)
        for dtype in QUANTIZED:
            cases.add(name, every_pair(cases, dtype), dtype, random_quant(cases.rng, dtype))
    for dtype in (np.int32, np.int64):
        cases.add("MAXIMUM", [cases.random((37,), dtype), cases.random((37,), dtype)], dtype)
    cases.check(context_for("cpu"))


def test_wide_unsigned_integers_are_selected_and_moved():
    cases = Cases()
    for dtype in UNSIGNED:
        operands = [cases.random((3, 37), it) for it in (bool, dtype, dtype)]
        chosen = cases.add("SELECT_V2", operands, dtype)
        cases.add("TRANSPOSE", [chosen, cases.constant([1, 0])], dtype)
    cases.check(context_for("cpu"))


def cast_cases(sources, as_constants=False):
    cases = Cases()
    limits = np.float32([sign * 2.0**bits for bits in (7, 8, 15, 16, 31, 32, 63) for sign in (1, -1)])
    floats = np.concatenate([EDGE_FLOATS, limits, np.nextafter(limits, np.float32(0))])
    for source, target in itertools.product(sources, EVERY_TYPE + UNSIGNED):
        values = (
            floats if source == np.float32 else cases.rng.integers(-(2**62), 2**62, 37) >> np.arange(26, 63)
        )
        values = (values > 0) if source == np.bool_ else values.astype(source)
        cases.add("CAST", [(cases.constant if as_constants else cases.given)(values)], target)
    return cases


def test_casts_between_all_types():
    cast_cases(EVERY_TYPE + UNSIGNED).check(context_for("cpu"))


def test_casts_on_a_gpu():
    cast_cases([np.float32]).check(context_for("mali"))


def test_casts_of_constants():
    cast_cases(EVERY_TYPE + UNSIGNED, as_constants=True).check(context_for("cpu"))
