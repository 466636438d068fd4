"""The largest model that is read. Every limit is far above real models, and is checked before allocating."""

from __future__ import annotations

from clbackend.errors import UnsupportedError
from clbackend.ir.values import MAX_RANK, MAX_TENSOR_BYTES, MAX_UNSTORED_BYTES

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
    "check_limit",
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


def check_limit(owner: str, count: int, unit: str, limit: int) -> None:
    if count > limit:
        raise UnsupportedError(f"{owner} has {count} {unit}, and the limit is {limit}")
