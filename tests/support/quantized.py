"""Inputs and quantization parameters for tests of elementwise operators."""

import numpy as np

import clbackend as clb

EIGHT_BIT = (np.int8, np.uint8)
QUANTIZED = (*EIGHT_BIT, np.int16)
EDGE_FLOATS = np.float32(
    [0, -0.0, 0.5, -0.5, 1, -1, 2.5, -2.5, 3, -3, 6, 1e-30, 1e30, -1e30, np.inf, -np.inf, np.nan]
)


def every_value(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def random_quant(rng, dtype, spread=1):
    """Parameters whose reals span some 5 to 20 times `spread`, with zero well inside."""
    if dtype == np.int16:
        return clb.Quant(spread * rng.uniform(1e-4, 4e-4))
    return clb.Quant(spread * rng.uniform(0.02, 0.08), np.iinfo(dtype).min + rng.integers(28, 228))


def every_input(cases, dtype, spread=1):
    """A model input that holds every value of the type."""
    return cases.given(every_value(dtype), random_quant(cases.rng, dtype, spread))


def every_pair(cases, dtype, quants=None):
    """Two inputs that broadcast to all 8-bit pairs, or pair each 16-bit value with a random one."""
    first, second = quants or (random_quant(cases.rng, dtype) for _ in range(2))
    values = every_value(dtype)
    others = cases.rng.permutation(values) if dtype == np.int16 else values[:, np.newaxis]
    return [cases.given(values, first), cases.given(others, second)]
