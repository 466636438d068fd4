"""Readers of transforms, audio features, hashing and NumericVerify."""

from __future__ import annotations

from clbackend.importers.tflite.node import Application, FileNode, Reader, named
from clbackend.importers.tflite.operators.detection import custom_integer, custom_number
from clbackend.ops.elementwise.numeric_verify import NumericVerify
from clbackend.ops.nn.lsh import LshProjection
from clbackend.ops.signal.audio import AudioSpectrogram, Mfcc
from clbackend.ops.signal.complex_parts import ComplexPart
from clbackend.ops.signal.fourier import RFFT2D
from clbackend.ops.signal.hadamard import HadamardRotation

_LEAST_TOLERANCE = 0.1  # With less, NumericVerify never fails.
_IS_SPARSE = {1: True, 2: False}


def _spectrogram(node: FileNode) -> Application:
    size, stride, is_squared = (
        custom_integer(node, it, 0) for it in ("window_size", "stride", "magnitude_squared")
    )
    return AudioSpectrogram(size, stride, bool(is_squared)), [node.input(0)]


def _mfcc(node: FileNode) -> Application:
    names = (
        "lower_frequency_limit",
        "upper_frequency_limit",
        "filterbank_channel_count",
        "dct_coefficient_count",
    )
    return Mfcc(node.integer(1), *(custom_integer(node, it, 0) for it in names)), [node.input(0)]


def _numeric_verify(node: FileNode) -> Application:
    tolerance = custom_number(node, "tolerance", 0)
    fails = custom_integer(node, "log_if_failed", 0) and tolerance >= _LEAST_TOLERANCE
    return NumericVerify(tolerance if fails else None), node.operands(0, 1)


def _lsh_projection(node: FileNode) -> Application:
    is_sparse = named("type of projection", node.option("type"), _IS_SPARSE)
    return LshProjection(is_sparse), [node.input(0), node.input(1), node.optional(2)]


READERS: dict[str, Reader] = {
    "AudioSpectrogram": _spectrogram,
    "COMPLEX_ABS": lambda node: (ComplexPart("complex_abs"), [node.input(0)]),
    "IMAG": lambda node: (ComplexPart("imag"), [node.input(0)]),
    "LSH_PROJECTION": _lsh_projection,
    "Mfcc": _mfcc,
    "NumericVerify": _numeric_verify,
    "REAL": lambda node: (ComplexPart("real"), [node.input(0)]),
    "RFFT2D": lambda node: (RFFT2D(node.integers(1)), [node.input(0)]),
    "aeq.hadamard_rotation": lambda node: (
        HadamardRotation(custom_integer(node, "hadamard_size", 0)),
        [node.input(0)],
    ),
}
