"""The largest model that is read. Every limit is far above real models, and is checked before allocating."""

from __future__ import annotations

from collections.abc import Sequence

from clbackend.errors import ShapeError, UnsupportedError
from clbackend.ir.sizes import Length
from clbackend.ir.values import MAX_RANK, MAX_TENSOR_BYTES, MAX_UNSTORED_BYTES, TensorType

__all__ = [
    "MAX_FILE_BYTES",
    "MAX_LABEL_BYTES",
    "MAX_MEMORY_BYTES",
    "MAX_NESTING",
    "MAX_OPERATORS",
    "MAX_PICTURE_SIDE",
    "MAX_RANK",
    "MAX_SHAPE_ELEMENTS",
    "MAX_SIGNATURES",
    "MAX_SUBGRAPHS",
    "MAX_TENSORS",
    "MAX_TENSOR_BYTES",
    "MAX_UNSTORED_BYTES",
    "check_indexable",
    "check_limit",
    "check_memory",
]

MAX_FILE_BYTES = 2**34
MAX_SUBGRAPHS = 2**12
MAX_SIGNATURES = 2**12
MAX_TENSORS = 2**17  # In all subgraphs together.
MAX_OPERATORS = 2**16  # Likewise.
MAX_NESTING = 2**5  # Of loops, branches and composites.
MAX_PICTURE_SIDE = 2**14  # That a picture is resized to.
MAX_LABEL_BYTES = 2**23
MAX_MEMORY_BYTES = 2**33  # State, and the activations that are live together.
MAX_SHAPE_ELEMENTS = 2**8  # Of a tensor that a shape is computed from.


def check_limit(owner: str, count: Length, unit: str, limit: int) -> None:
    if count > limit:
        raise UnsupportedError(f"{owner} has {count} {unit}, and the limit is {limit}")


def check_memory(nbytes: Length, largest_writer: Sequence[str]) -> None:
    """`largest_writer` has the labels of the operator whose result is the largest."""
    try:
        check_limit("the model", nbytes, "bytes of activations and state", MAX_MEMORY_BYTES)
    except UnsupportedError as error:
        culprit = (
            f"; its largest tensor comes from operator {', '.join(largest_writer)}" if largest_writer else ""
        )
        raise UnsupportedError(f"{error}{culprit}") from None


def check_indexable(owner: str, tensor: TensorType, *, is_stored: bool = True) -> None:
    if len(tensor.shape) > MAX_RANK:
        raise ShapeError(f"{owner}: {tensor} has rank {len(tensor.shape)}, and the limit is {MAX_RANK}")
    if any(it < 0 for it in tensor.shape):
        raise ShapeError(f"{owner}: {tensor} would have a negative length")
    most_bytes = MAX_TENSOR_BYTES if is_stored else MAX_UNSTORED_BYTES
    if tensor.nbytes > most_bytes or any(it > MAX_TENSOR_BYTES for it in tensor.shape):
        raise ShapeError(
            f"{owner}: {tensor} is beyond what 32-bit indices reach ({tensor.nbytes:,} bytes; "
            f"the limit is {MAX_TENSOR_BYTES:,})"
        )
