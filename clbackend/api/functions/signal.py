"""Eager transforms and audio features."""

from __future__ import annotations

from collections.abc import Sequence

from clbackend.api.eager import TensorLike, call
from clbackend.api.tensor import Tensor
from clbackend.arguments import integer, integers
from clbackend.ops.signal.audio import AudioSpectrogram, Mfcc
from clbackend.ops.signal.complex_parts import ComplexPart
from clbackend.ops.signal.fourier import RFFT2D
from clbackend.ops.signal.hadamard import HadamardRotation


def rfft2d(x: TensorLike, fft_length: Sequence[int], *, out: Tensor | None = None) -> Tensor:
    """As `np.fft.rfft2(x, fft_length)`, for two powers of two. A first length of 1 transforms one row."""
    return call(RFFT2D(integers("rfft2d", "fft_length", fft_length)), (x,), out)


def real(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The real parts of complex numbers."""
    return call(ComplexPart("real"), (x,), out)


def imag(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The imaginary parts of complex numbers."""
    return call(ComplexPart("imag"), (x,), out)


def complex_abs(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The magnitudes of complex numbers."""
    return call(ComplexPart("complex_abs"), (x,), out)


def hadamard_rotation(x: TensorLike, size: int, *, out: Tensor | None = None) -> Tensor:
    """The orthonormal Walsh-Hadamard transform of each run of `size` elements along the last axis."""
    return call(HadamardRotation(integer("hadamard_rotation", "size", size)), (x,), out)


def audio_spectrogram(
    x: TensorLike,
    window_size: int,
    stride: int,
    *,
    magnitude_squared: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """From [samples, channels] to [channels, frames, bins], through a periodic Hann window."""
    name = AudioSpectrogram.name
    lengths = integer(name, "window_size", window_size), integer(name, "stride", stride)
    return call(AudioSpectrogram(*lengths, bool(magnitude_squared)), (x,), out)


def mfcc(
    x: TensorLike,
    sample_rate: int,
    *,
    lower_frequency_limit: int = 20,
    upper_frequency_limit: int = 4000,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
    out: Tensor | None = None,
) -> Tensor:
    """Mel-frequency cepstral coefficients, from a spectrogram of squared magnitudes."""
    given = {
        "sample_rate": sample_rate,
        "lower_frequency_limit": lower_frequency_limit,
        "upper_frequency_limit": upper_frequency_limit,
        "filterbank_channel_count": filterbank_channel_count,
        "dct_coefficient_count": dct_coefficient_count,
    }
    return call(Mfcc(*(integer(Mfcc.name, *it) for it in given.items())), (x,), out)
