"""What an ONNX file tells the programs that call it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from clbackend.storable import storable


@storable
class DeclaredValue(NamedTuple):
    """An input or output, as the file declares it."""

    name: str
    type: str  # "tensor(float)".
    shape: tuple[int | str | None, ...]


@storable
class OnnxInterface(NamedTuple):
    inputs: Sequence[DeclaredValue]
    outputs: Sequence[DeclaredValue]
    about: Mapping[str, Any]  # By the names that ONNX Runtime's `ModelMetadata` has.
