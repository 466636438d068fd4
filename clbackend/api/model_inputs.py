"""Checking what a model is called with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clbackend.api.context import Context
from clbackend.api.tensor import Tensor, current_trace, host_array, tensor
from clbackend.errors import DeviceError, QuantizationError, ShapeError
from clbackend.ir.dtypes import kind_of, widened
from clbackend.ir.quant import Quant
from clbackend.ir.values import Array, DType, StaticShape
from clbackend.runtime.opencl import interop
from clbackend.text import printable


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of a model. `shape` is for the input shapes that the file stores."""

    name: str
    shape: StaticShape
    dtype: DType
    quant: Quant | None


def in_order(given: Mapping[str, Any], namings: Sequence[Sequence[str]]) -> list[Any]:
    """The values of `given`, whose keys must be exactly one of the `namings` of the inputs."""
    for names in namings:
        if len(given) == len(names) and set(given) == set(names):
            return [given[name] for name in names]
    wanted = ", ".join(f"'{printable(name)}'" for name in namings[0])
    raise ShapeError(f"the model's inputs are named {wanted}, not {', '.join(map(repr, given))}")


def checked(given: Any, info: TensorInfo, context: Context, has_rank: bool) -> Array | Tensor:
    """A Tensor, or a dense native array. Lengths are left to the operators, since any may change."""
    owner = f"input '{printable(info.name)}'"
    if interop.is_pyopencl_array(given):
        given = tensor(given, context=context)
    if isinstance(given, Tensor):
        if not current_trace.get() and given.context is not context:
            raise DeviceError(f"{owner} belongs to another context than the model")
        if given.quant not in (None, info.quant):
            raise QuantizationError(f"{owner} has {given.quant}, but the model takes {info.quant}")
    else:
        given = (
            host_array(owner, given) if hasattr(given, "dtype") else _from_numbers(owner, given, info.dtype)
        )
    if given.dtype.newbyteorder("=") != info.dtype:
        raise ShapeError(f"{owner} must be {info.dtype}, not {given.dtype}")
    if has_rank and len(given.shape) != len(info.shape):
        raise ShapeError(
            f"{owner} must have rank {len(info.shape)}, as {list(info.shape)} has, not {list(given.shape)}"
        )
    return given if isinstance(given, Tensor) else np.require(given, info.dtype, ["C", "A"])


def _from_numbers(owner: str, numbers: Any, dtype: DType) -> Array:
    """Python's own numbers have no width, so they take the input's where it can hold them."""
    array = host_array(owner, numbers)
    if kind_of(dtype) == "f" and array.dtype.kind in "if":
        return array.astype(dtype)
    if kind_of(dtype) in "iu" and array.dtype.kind == "i" and (widened(array.astype(dtype)) == array).all():
        return array.astype(dtype)
    return array
