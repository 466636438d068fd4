"""AudioSpectrogram and Mfcc."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from clbackend.errors import ShapeError
from clbackend.ir.constants import Constant
from clbackend.ir.sizes import larger
from clbackend.ir.values import FLOAT32, Array, Shape, TensorType, Value
from clbackend.kernels.copy import View
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitive
from clbackend.kernels.work import Work
from clbackend.limits import check_indexable
from clbackend.ops.elementwise.conversion import complex_parts
from clbackend.ops.elementwise.functions import combined
from clbackend.ops.helpers.checks import require_dtype, require_rank
from clbackend.ops.helpers.moving import copy_into
from clbackend.ops.nn.fully_connected import FullyConnected
from clbackend.ops.operator import Operator
from clbackend.ops.signal.fourier import RFFT2D

_LEAST_ENERGY = 1e-12


@dataclass(frozen=True)
class AudioSpectrogram(Operator):
    """From [samples, channels] to [channels, frames, bins], through a periodic Hann window."""

    name = "audio_spectrogram"
    window_size: int
    stride: int
    magnitude_squared: bool = False

    @property
    def _fft_length(self) -> int:
        return 1 << (self.window_size - 1).bit_length()

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, [FLOAT32])
        require_rank(self.name, "the input", x, 2)
        if self.window_size < 2 or self.stride < 1:
            raise ShapeError(
                f"{self.name}: window_size {self.window_size} must be at least 2, "
                f"and stride {self.stride} at least 1"
            )
        frames = larger((x.shape[0] - self.window_size) // self.stride + 1, 0)
        check_indexable(self.name, TensorType((x.shape[1], frames, self._fft_length + 2), FLOAT32))
        return TensorType((x.shape[1], frames, self._fft_length // 2 + 1), FLOAT32)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        channels, size, transform = x.shape[1], self.window_size, RFFT2D((1, self._fft_length))
        frames, faded = (Value(TensorType((*y.shape[:2], 1, size), FLOAT32)) for _ in range(2))
        yield copy_into(frames, View(x, (*y.shape[:2], size), (1, self.stride * channels, channels)))
        hann = _table((size,), lambda: np.hanning(size + 1)[:-1], "hann")
        yield Map(faded, combined("multiply", frames, hann))
        spectrum = Value(transform.configure(faded.type))
        yield from transform.lower(spectrum, faded)
        parts = complex_parts(spectrum)
        if self.magnitude_squared:
            yield Map(y, combined("add", *(combined("multiply", it, it) for it in parts)))
        else:
            yield Map(y, primitive("spectra.magnitude", FLOAT32, *parts))


@dataclass(frozen=True)
class Mfcc(Operator):
    """From a spectrogram of squared magnitudes to mel-frequency cepstral coefficients."""

    name = "mfcc"
    sample_rate: int
    lower_frequency_limit: int
    upper_frequency_limit: int
    filterbank_channel_count: int
    dct_coefficient_count: int

    def configure(self, x: TensorType) -> TensorType:
        require_dtype(self.name, "the input", x, [FLOAT32])
        require_rank(self.name, "the input", x, 3)
        low, high, bands = (
            self.lower_frequency_limit,
            self.upper_frequency_limit,
            self.filterbank_channel_count,
        )
        if (bins := int(x.shape[2])) < 2:
            raise ShapeError(f"{self.name}: the input, {x}, must have at least 2 bins")
        if self.sample_rate < 1 or not 0 <= low < high or self._heard(bins).stop > bins:
            raise ShapeError(
                f"{self.name}: frequencies {low} to {high} must rise from 0 or more "
                f"to at most half the sample rate, {self.sample_rate}"
            )
        if not 1 <= self.dct_coefficient_count <= bands:
            raise ShapeError(
                f"{self.name}: dct_coefficient_count {self.dct_coefficient_count} must be from 1 "
                f"to the {bands} channels of the filter bank"
            )
        for shape in (x.shape[:2], (bins,), (self.dct_coefficient_count,)):
            check_indexable(self.name, TensorType((*shape, bands), FLOAT32))
        return TensorType((*x.shape[:2], self.dct_coefficient_count), FLOAT32)

    def lower(self, y: Value, x: Value) -> Iterator[Work]:
        bins, bands = int(x.shape[2]), self.filterbank_channel_count
        heard, product = self._heard(bins), FullyConnected(keep_num_dims=True)
        squares, magnitudes = (Value(TensorType((*x.shape[:2], len(heard)), FLOAT32)) for _ in range(2))
        energies, logarithms = (Value(TensorType((*x.shape[:2], bands), FLOAT32)) for _ in range(2))
        if heard:
            yield copy_into(squares, View.of(x).slice(2, heard.start, heard.stop))
            yield Map(magnitudes, primitive("floats.builtin", FLOAT32, squares, called="sqrt"))
            bank = _table((bands, len(heard)), partial(self._filter_bank, bins), self, bins)
            yield from product.lower(energies, magnitudes, bank)
        floored = primitive("basic.clamp", FLOAT32, energies if heard else 0.0, _LEAST_ENERGY, np.inf)
        yield Map(logarithms, primitive("floats.builtin", FLOAT32, floored, called="log"))
        yield from product.lower(y, logarithms, _table((y.shape[2], bands), self._cosines, "cosines"))

    def _bin_width(self, bins: int) -> float:
        return 0.5 * self.sample_rate / (bins - 1)

    def _heard(self, bins: int) -> range:
        width = self._bin_width(bins)
        return range(
            int(1.5 + self.lower_frequency_limit / width), int(self.upper_frequency_limit / width) + 1
        )

    def _filter_bank(self, bins: int) -> Array:
        """Triangles, each from the centre of one neighbour to that of the other on the mel scale."""
        low, high = _mel(np.array([self.lower_frequency_limit, self.upper_frequency_limit]))
        bands = self.filterbank_channel_count
        places = (
            (_mel(np.array(self._heard(bins)) * self._bin_width(bins)) - low) * (bands + 1) / (high - low)
        )
        return np.asarray(np.maximum(1 - np.abs(places - np.arange(1, bands + 1)[:, None]), 0))

    def _cosines(self) -> Array:
        bands = self.filterbank_channel_count
        angles = np.outer(np.arange(self.dct_coefficient_count), np.arange(bands) + 0.5) * np.pi / bands
        return np.asarray(np.sqrt(2 / bands) * np.cos(angles))


def _mel(hertz: Array) -> Array:
    """Without the usual factor, which cancels."""
    return np.asarray(np.log1p(hertz / 700))


def _table(shape: Shape, entries: Callable[[], Array], *key: object) -> Value:
    return Value(TensorType(shape, FLOAT32), Constant(lambda: [entries().astype(FLOAT32)], (*key, shape)))
