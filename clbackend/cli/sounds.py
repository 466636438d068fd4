"""Fitting a .wav file to a model's input, window by window. The libraries are imported at first use."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from clbackend.cli import stored
from clbackend.cli.common import CommandError
from clbackend.cli.input_options import InputOptions, OptionError
from clbackend.importers.metadata import AudioFormat
from clbackend.importers.model_file import FileTensor
from clbackend.ir.dtypes import integer_range, kind_of
from clbackend.ir.quant import zero_points_of
from clbackend.ir.values import INT16, Array
from clbackend.text import printable

_BLOCK_FRAMES = 2**16
_MOST_CHANNELS = 2  # Where the model does not say. A longer second axis is more likely a spectrogram's.
_RATES = range(1000, 768_001)  # Others come from a damaged header, and resampling them could fill memory.


class UnreadableSoundError(CommandError):
    """The file would suit no model."""


@dataclass(frozen=True, eq=False)
class Sound:
    path: str
    piped: bytes | None = None  # The contents of what cannot be opened twice.

    @contextmanager
    def opened(self) -> Iterator[Any]:
        soundfile = _library("soundfile")
        with open(self.path, "rb") if self.piped is None else io.BytesIO(self.piped) as file:
            try:
                with soundfile.SoundFile(file) as sound:
                    yield sound
            except soundfile.LibsndfileError as error:
                raise UnreadableSoundError(
                    f"{self.path}: cannot read the sound: {error.error_string}"
                ) from error


def is_wav(start: bytes) -> bool:
    return start[:4] in (b"RIFF", b"RIFX", b"RF64") and start[8:12] == b"WAVE"


@dataclass(frozen=True, eq=False)
class Window:
    array: Array  # As the input takes it, padded with silence.
    start: float  # In seconds, as is `end`, which leaves the padding out.
    end: float


class FittedSound:
    """The sample rate is the user's, else the model's, else, if that may be assumed, the file's own."""

    def __init__(
        self, sound: Sound, tensor: FileTensor, stated: AudioFormat | None, options: InputOptions
    ) -> None:
        self._sound, self.tensor = sound, tensor
        dtype = stored.dtype_of(tensor)
        if kind_of(dtype) != "f" and tensor.quant is None and dtype != INT16:
            raise CommandError("a sound needs floats, quantized integers or int16")
        self._time_axis, self._frames, self.channels = _layout(tensor, stated.channels if stated else None)
        with sound.opened() as opened:
            own_rate, frames = int(opened.samplerate), opened.frames
        if not frames:
            raise UnreadableSoundError(f"{sound.path}: holds no samples")
        wanted = options.rate or (stated and stated.sample_rate)
        if not options.may_assume:
            _check_takes_waveform(tensor, has_rate=bool(wanted))
        self.rate, self.is_rate_assumed = wanted or own_rate, not wanted
        if self.rate != own_rate and not (self.rate in _RATES and own_rate in _RATES):
            raise CommandError(f"{own_rate} Hz cannot be resampled to {self.rate} Hz")
        self.count = math.ceil(frames * self.rate / own_rate / self._frames) if self._frames else 1

    def windows(self) -> Iterator[Window]:
        """One after another, without overlap. An input of free length gets the whole sound."""
        blocks, start = self._blocks(), 0
        for samples in _regrouped(blocks, self._frames) if self._frames else [np.concatenate([*blocks])]:
            end = start + len(samples)
            yield Window(self._as_input(samples), start / self.rate, end / self.rate)
            start = end
        if not start:
            raise UnreadableSoundError(f"{self._sound.path}: shorter than one sample at {self.rate} Hz")

    def _blocks(self) -> Iterator[Array]:
        """[frames, channels] from -1 to 1, at the model's rate."""
        with self._sound.opened() as opened:
            stream = None
            if opened.samplerate != self.rate:
                stream = _library("soxr").ResampleStream(opened.samplerate, self.rate, self.channels)
            is_last = False
            while not is_last:
                block = opened.read(_BLOCK_FRAMES, "float32", always_2d=True)
                is_last = len(block) < _BLOCK_FRAMES
                if block.shape[1] != self.channels:
                    block = block.mean(axis=1, keepdims=True).repeat(self.channels, axis=1)
                yield stream.resample_chunk(block, is_last) if stream else block

    def _as_input(self, samples: Array) -> Array:
        samples = np.pad(samples, [(0, (self._frames or len(samples)) - len(samples)), (0, 0)])
        shape, dtype = list(self.tensor.shape), stored.dtype_of(self.tensor)
        is_planar = math.prod(shape[: self._time_axis]) > 1
        shape[self._time_axis] = -1
        samples = np.ascontiguousarray(samples.T if is_planar else samples).reshape(shape)
        if kind_of(dtype) == "f":
            return stored.converted(samples, dtype)
        if self.tensor.quant is not None:
            return stored.quantized(samples, self.tensor)
        return np.asarray(np.rint(np.nan_to_num(samples).clip(-1, 32767 / 32768) * 32768), INT16)


def _check_takes_waveform(tensor: FileTensor, has_rate: bool) -> None:
    """A flat spectrogram has the shape of a waveform."""
    name, dtype = printable(tensor.name), stored.dtype_of(tensor)
    if tensor.quant and np.all(zero_points_of(tensor.quant) == integer_range(dtype)[0]):
        raise OptionError(
            f"the input '{name}' holds no negative values, so it takes features and not a waveform; "
            "give those in a .npy, since no --rate suits it"
        )
    if not has_rate:
        raise OptionError(
            f"the model does not say that '{name}' takes a waveform, or at what rate; "
            "if it does, give --rate, and if it takes features such as a spectrogram, give those in a .npy"
        )


def _layout(tensor: FileTensor, channels: int | None) -> tuple[int, int | None, int]:
    """The axis of time, the frames in a window (None for any number), and the channels."""
    shape = tensor.shape
    free = [axis for axis, length in enumerate(tensor.shape_signature) if length < 0]
    if shape and 0 not in shape:
        is_free = bool(free) and max(shape) <= (channels or _MOST_CHANNELS)  # It stores a placeholder.
        axis = free[-1] if is_free else shape.index(max(shape))
        if not is_free and set(free) - {0, axis}:
            raise CommandError("it takes any number of frames of features, which go in a .npy")
        across = math.prod(shape) // shape[axis]
        if across == channels or (not channels and across <= _MOST_CHANNELS):
            return axis, None if is_free else shape[axis], across
        if channels and across == 1 and (is_free or shape[axis] % channels == 0):  # They are interleaved.
            return axis, None if is_free else shape[axis] // channels, channels
    raise CommandError("a sound needs an axis of samples, and at most one of channels; features go in a .npy")


def _regrouped(blocks: Iterable[Array], length: int) -> Iterator[Array]:
    """The same rows, `length` at a time, and then the rest."""
    rest = None
    for block in blocks:
        rest = block if rest is None else np.concatenate([rest, block])
        while len(rest) >= length:
            yield rest[:length]
            rest = rest[length:]
    if rest is not None and len(rest):
        yield rest


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except (ImportError, OSError) as error:  # On musl, neither comes with its native code.
        raise UnreadableSoundError(
            f"this sound needs the package {name}, which does not load: {error}"
        ) from error
