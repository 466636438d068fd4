"""Hard inputs for conversions between types, and a comparison that allows no error."""

import numpy as np

import clbackend as clb
from clbackend.ir.dtypes import widened
from tests.conftest import context_for
from tests.support.reference import run_reference

EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)


def outcomes(cases, target="cpu", expected=None):
    content = cases.build()
    actual = clb.load(content, context=context_for(target))(*cases.arrays)
    return zip(actual, expected or run_reference(content, cases.arrays), cases.descriptions, strict=True)


def check_exactly(*arguments, **options):
    for ours, theirs, description in outcomes(*arguments, **options):
        assert ours.dtype == theirs.dtype, description
        ours, theirs = widened(ours), widened(theirs)
        np.testing.assert_array_equal(ours, theirs, description, strict=True)
        if theirs.dtype.kind == "f":
            assert (np.signbit(ours) == np.signbit(theirs))[theirs == 0].all(), description


def hard_numbers(dtype):
    """Every binade's ends, the ties of narrower types in it, and their neighbours."""
    if dtype == np.float16:
        return EVERY_HALF
    if np.dtype(dtype).kind in "iub":
        ties = [
            (1 << top) + (odd << top >> kept)
            for top in range(64)
            for kept in (11, 24, 53)
            for odd in (0, 1, 3)
        ]
        numbers = np.array([it + near for it in ties for near in (-1, 0, 1)], np.uint64)
        return np.concatenate([numbers, -numbers]).astype(dtype)
    fractions = [1, 1.5, *(1 + odd * 2.0**-kept for kept in (11, 24) for odd in (1, 3))]
    ties = np.append(
        np.outer(2.0 ** np.arange(-152, 130), fractions), [0, 65520, 1e-320, 1e300, np.inf, np.nan]
    )
    ties = ties.astype(np.finfo(dtype).dtype)
    reals = np.concatenate([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf), -ties])
    return reals.repeat(2)[1:-1].view(dtype) if dtype == np.complex64 else reals
