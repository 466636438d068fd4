"""Readers of transforms, audio features, hashing and NumericVerify."""

from __future__ import annotations

from clbackend.errors import ModelError
from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.importers.tflite.operators.detection import custom_option
from clbackend.importers.tflite.operators.movement import single_integer
from clbackend.ops.elementwise.numeric_verify import NumericVerify
from clbackend.ops.nn.lsh import LshProjection
from clbackend.ops.signal.audio import AudioSpectrogram, Mfcc
from clbackend.ops.signal.complex_parts import ComplexPart
from clbackend.ops.signal.fourier import RFFT2D
from clbackend.ops.signal.hadamard import HadamardRotation

_LEAST_TOLERANCE = 0.1  # With less, NumericVerify never fails.
_SPARSE, _DENSE = 1, 2


def _integer(node: FileNode, name: str) -> int:
    """As in the reference, a missing option is 0, and a fraction is cut off."""
    if not abs(found := custom_option(node.operator.custom_options, name) or 0) < 2**31:
        raise ModelError(f"option {name} is {found}, which is not an int32")
    return int(found)


def _spectrogram(node: FileNode) -> Application:
    size, stride, is_squared = (_integer(node, it) for it in ("window_size", "stride", "magnitude_squared"))
    return AudioSpectrogram(size, stride, bool(is_squared)), [node.input(0)]


def _mfcc(node: FileNode) -> Application:
    names = (
        "lower_frequency_limit",
        "upper_frequency_limit",
        "filterbank_channel_count",
        "dct_coefficient_count",
    )
    return Mfcc(int(single_integer(node, 1)), *(_integer(node, it) for it in names)), [node.input(0)]


def _numeric_verify(node: FileNode) -> Application:
    tolerance = float(custom_option(node.operator.custom_options, "tolerance") or 0)
    fails = _integer(node, "log_if_failed") and tolerance >= _LEAST_TOLERANCE
    return NumericVerify(tolerance if fails else None), [node.input(0), node.input(1)]


def _lsh_projection(node: FileNode) -> Application:
    if (code := node.option("type")) not in (_SPARSE, _DENSE):
        raise ModelError(f"{code} names no type of projection")
    return LshProjection(code == _SPARSE), [node.input(0), node.input(1), node.optional(2)]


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
        HadamardRotation(_integer(node, "hadamard_size")),
        [node.input(0)],
    ),
}
