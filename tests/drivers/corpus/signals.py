"""Transforms, hashes and random numbers."""

import numpy as np

from tests.drivers.corpus.registry import CORPUS
from tests.support.sampling import draw


def _spectra(cases):
    spectrum = cases.tensor((), np.complex64)
    cases.op("RFFT2D", [cases.random((2, 3, 30), np.float32), cases.constant([4, 32])], [spectrum])
    cases.add("COMPLEX_ABS", [spectrum], np.float32)
    cases.add("IMAG", [cases.given(np.complex128([1 + 2j, -3j]))], np.float64)


def _rotation(cases):
    y, options = cases.tensor((3, 16), np.float32), {"hadamard_size": 16, "random_binary_vector": [1]}
    cases.op("aeq.hadamard_rotation", [cases.random((3, 16), np.float32)], [y], custom_options=options)
    cases.output(y)


def _hashes(cases):
    """Rows of these widths take different paths through the hash."""
    seeds, weights = cases.random((2, 3), np.float32), cases.random((3,), np.float32)
    for width in (3, 41, 70):
        cases.add("LSH_PROJECTION", [seeds, cases.random((3, width), np.uint8), weights], np.int32, type=1)


def _random_bits(cases):
    for algorithm in (1, 2):
        outputs = cases.tensor((2,), np.uint64), cases.tensor((7,), np.uint32)
        cases.op("STABLEHLO_RNG_BIT_GENERATOR", [cases.random((2,), np.uint64)], outputs, algorithm=algorithm)
        cases.output(*outputs)


def _random_numbers(cases):
    for name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
        cases.output(draw(cases, name, [cases.constant([3, 7])], np.float32, 1, 2))
    logits = cases.random((2, 1030), np.float32)
    cases.output(draw(cases, "MULTINOMIAL", [logits, cases.constant(9)], np.int64, 1, 2))


CORPUS |= {
    "spectra": _spectra,
    "rotation": _rotation,
    "hashes": _hashes,
    "random bits": _random_bits,
    "random numbers": _random_numbers,
}
