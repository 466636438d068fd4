"""What model files of every format say. Each importer's `file.py` adds the rest. Every index is checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from clbackend.importers.mapping import Content
from clbackend.ir.constants import Constant
from clbackend.ir.definitions import Definition
from clbackend.ir.quant import Quant
from clbackend.ir.values import Array, DType, StaticShape


@dataclass(frozen=True, eq=False)
class FileTensor:
    name: str
    shape: StaticShape  # May be a placeholder, except for constants and the model's inputs.
    shape_signature: (
        StaticShape  # -1 marks a length that may change; equals `shape` where the file gives none.
    )
    type_name: str  # In upper case: "FLOAT32", "STRING".
    dtype: DType | None  # None where kernels cannot hold the type.
    quant: Quant | None  # None unless the tensor is an integer with usable parameters.
    contents: Constant | None = field(repr=False)
    has_rank: bool = True  # An input may leave even that open.

    @property
    def data(self) -> Array | None:
        """A constant's contents, read-only. Narrow integers are unpacked at each use."""
        return None if self.contents is None else self.contents.array().reshape(self.shape)


@dataclass(frozen=True, eq=False)
class FileOperator:
    name: str  # As the format has it: "CONV_2D", "Conv".
    inputs: tuple[int | None, ...]  # None where an optional input is left out.
    outputs: tuple[int, ...]
    options: Mapping[str, Any]
    definition: Definition | None = field(default=None, kw_only=True)  # If it is one of the user's own.


@dataclass(frozen=True, eq=False)
class Subgraph:
    name: str
    tensors: tuple[FileTensor, ...]
    operators: tuple[FileOperator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class FileSignature:
    subgraph: int
    inputs: Mapping[str, int]  # Name to tensor index.
    outputs: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class ModelFile:
    format: str  # "tflite", "circle" or "onnx".
    subgraphs: tuple[Subgraph, ...]
    signatures: Mapping[str, FileSignature]
    content: Content = field(repr=False)
    # Of its operators that no standard has, and so the user may define.
    custom_names: frozenset[str] = field(default=frozenset(), kw_only=True)
