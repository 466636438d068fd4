"""Fitting pictures and arrays to a model's inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from clbackend.cli import files
from clbackend.cli.common import CommandError
from clbackend.dtypes import integer_range, is_narrow, kind_of, widened
from clbackend.fixedpoint import round_half_away
from clbackend.formats.model_file import FileTensor, Subgraph
from clbackend.formats.network import Network
from clbackend.formats.text import printable
from clbackend.quant import Quant, scales_of, zero_points_of
from clbackend.values import Array, DType
from clbackend.verification import random_inputs

if TYPE_CHECKING:
    from PIL.Image import Image

_HALF_RANGE = 127.5


@dataclass(frozen=True)
class Normalization:
    """The model sees (pixel - mean) / std, with one number or one for each channel. None is the default."""

    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None


def inputs_of(subgraph: Subgraph) -> list[FileTensor]:
    return [subgraph.tensors[index] for index in subgraph.inputs]


def given_or_seeded(paths: Sequence[str], network: Network) -> list[Array]:
    if not paths:
        return random_inputs(network, np.random.default_rng(0))
    return read_inputs(paths, inputs_of(network.file.subgraphs[0]), Normalization())[0]


def read_inputs(
    paths: Sequence[str], tensors: Sequence[FileTensor], normalization: Normalization
) -> tuple[list[Array], Image | None]:
    """An array for each of `tensors`, and the first picture given. A .npz file's arrays may go by name."""
    names = [it.name for it in tensors]
    named: dict[str, tuple[str, Image | Array]] = {}
    in_order: list[tuple[str, Image | Array]] = []
    for path in paths:
        content = files.read(path)
        if not isinstance(content, dict):
            in_order.append((path, content))
        elif content.keys() <= set(names) - named.keys():
            named |= {name: (path, array) for name, array in content.items()}
        elif len(content) == 1 or all(name.startswith("arr_") for name in content):
            in_order += [(path, array) for array in content.values()]
        else:
            raise CommandError(f"{path}: holds {_listed(list(content))}, but the inputs are {_listed(names)}")
    if len(in_order) != sum(name not in named for name in names):
        count = len(named) + len(in_order)
        raise CommandError(f"the model takes {len(names)} input(s), {_listed(names)}, but {count} were given")

    arrays, first_picture = [], None
    for tensor in tensors:
        path, given = named.get(tensor.name) or in_order.pop(0)
        try:
            if isinstance(given, np.ndarray):
                arrays.append(_from_array(given, tensor))
            else:
                arrays.append(_from_picture(given, tensor, normalization))
                first_picture = first_picture or given
        except CommandError as error:
            wanted = f"'{printable(tensor.name)}', {tensor.dtype}{list(tensor.shape_signature)}"
            raise CommandError(f"{path} does not suit the input {wanted}: {error}") from None
    return arrays, first_picture


def real_values(stored: Array, quant: Quant | None) -> Array:
    stored = widened(stored)
    if quant is None:
        return stored
    scales, zero_points = _broadcast(quant, stored.ndim)
    return np.asarray((stored - zero_points) * scales, np.float32)


def _from_array(array: Array, tensor: FileTensor) -> Array:
    dtype = _dtype(tensor)
    if array.ndim == len(tensor.shape) - 1 and tensor.shape[0] == 1:
        array = array[None]
    if array.dtype.newbyteorder("=") == dtype:
        return array.astype(dtype, copy=False)
    if is_narrow(dtype) and array.dtype == np.dtype((np.void, dtype.itemsize)):
        return array.view(dtype)  # All that np.save keeps of a narrow type is its size.
    if array.dtype.kind not in "biuf":
        raise CommandError(f"it holds {array.dtype}")
    if array.dtype.kind == "f" and tensor.quant is not None:
        return _quantized(array, tensor.quant, dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(dtype)
    if kind_of(dtype) not in "fc" and not np.array_equal(widened(converted), array):
        raise CommandError(f"its {array.dtype} values do not all fit")
    return converted


def _from_picture(picture: Image, tensor: FileTensor, normalization: Normalization) -> Array:
    from PIL.Image import Resampling

    if len(tensor.shape) not in (3, 4):
        raise CommandError("a picture needs rows, columns and channels")
    lengths = tensor.shape[-3:]
    is_planar = lengths[2] not in files.CHANNEL_MODES
    axes = (1, 2, 0) if is_planar else (0, 1, 2)
    height, width, channels = (lengths[axis] for axis in axes)
    if channels not in files.CHANNEL_MODES:
        raise CommandError("a picture has 1, 3 or 4 channels")
    # Where the model takes any size, the stored one is often a placeholder of 1.
    free_height, free_width = (tensor.shape_signature[-3:][axis] < 0 for axis in axes[:2])
    size = (picture.width if free_width else width, picture.height if free_height else height)
    resized = picture.convert(files.CHANNEL_MODES[channels]).resize(size, Resampling.BILINEAR)
    image = _normalized(np.atleast_3d(np.asarray(resized)), tensor, normalization)
    image = image.transpose(2, 0, 1) if is_planar else image
    return np.ascontiguousarray(np.broadcast_to(image, (*tensor.shape[:-3], *image.shape)))


def _normalized(pixels: Array, tensor: FileTensor, normalization: Normalization) -> Array:
    dtype = _dtype(tensor)
    if kind_of(dtype) not in "fc" and normalization == Normalization():
        # A quantized input's range was calibrated on pictures, so let the pixels span it.
        if dtype.itemsize == 1 or (dtype.itemsize == 2 and tensor.quant is not None):
            least, greatest = integer_range(dtype)
            return ((pixels.astype(np.int32) * (greatest - least) + 127) // 255 + least).astype(dtype)
        return pixels.astype(dtype)
    mean, std = (
        np.array(given or [_HALF_RANGE], np.float32) for given in (normalization.mean, normalization.std)
    )
    if not {mean.size, std.size} <= {1, pixels.shape[2]}:
        raise CommandError(f"--mean and --std take one number, or one for each of {pixels.shape[2]} channels")
    real: Array = (pixels - mean) / std
    return (
        real.astype(dtype) if kind_of(dtype) in "bfc" else _quantized(real, tensor.quant or Quant(1), dtype)
    )


def _quantized(real: Array, quant: Quant, dtype: DType) -> Array:
    if not np.isfinite(real).all():
        raise CommandError("NaN and infinity cannot be quantized")
    scales, zero_points = _broadcast(quant, real.ndim)
    stored = round_half_away(real / scales.astype(np.float32)) + zero_points
    return np.asarray(np.clip(stored, *integer_range(dtype)), dtype)


def _broadcast(quant: Quant, rank: int) -> tuple[Array, Array]:
    shape = [-1 if axis == quant.axis else 1 for axis in range(rank)]
    return scales_of(quant).reshape(shape), zero_points_of(quant).reshape(shape)


def _dtype(tensor: FileTensor) -> DType:
    if tensor.dtype is None:
        raise CommandError(f"inputs of type {tensor.type_name} are not supported")
    return tensor.dtype


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{printable(name)}'" for name in names)
