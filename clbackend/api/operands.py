"""Arguments that several eager functions take alike."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from clbackend import arguments
from clbackend.api.eager import TensorLike
from clbackend.api.tensor import host_array
from clbackend.ops.reductions.reduce_window import ReduceWindow


def positions(given: TensorLike) -> TensorLike:
    """Python's integers as int32, whatever the type of the tensor that they index."""
    if hasattr(given, "dtype"):
        return given
    array = host_array("indices", given)
    is_int32 = not array.size or (array.dtype.kind == "i" and (array.astype(np.int32) == array).all())
    return array.astype(np.int32) if is_int32 else array


def window_reduction(
    owner: str,
    function: str,
    window: Sequence[int],
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
) -> ReduceWindow:
    lengths = arguments.integers(owner, "window", window)
    steps, gaps = (
        (1,) * len(lengths) if given is None else arguments.integers(owner, role, given)
        for role, given in (("strides", strides), ("dilations", dilations))
    )
    return ReduceWindow(function, lengths, steps, gaps)
