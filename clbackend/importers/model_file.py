"""What a model file says, in one form for every format. Every index here has been checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from clbackend.importers.mapping import Content
from clbackend.importers.tflite.sparsity import Sparsity
from clbackend.ir.constants import Constant
from clbackend.ir.quant import Quant
from clbackend.ir.values import Array, DType, Shape


@dataclass(frozen=True, eq=False)
class FileTensor:
    name: str
    shape: Shape  # May be a placeholder, except for constants and the model's inputs.
    shape_signature: Shape  # -1 marks a length that may change; equals `shape` where the file gives none.
    type_name: str  # As in the schema: "FLOAT32", "STRING", "RESOURCE".
    dtype: DType | None  # None where kernels cannot hold the type.
    quant: Quant | None  # None unless the tensor is an integer with usable parameters.
    stored_quantization: tuple[Array, Array, int]  # Scales, zero points and axis, just as stored.
    contents: Constant | None = field(repr=False)
    is_variable: bool = False
    sparsity: Sparsity | None = None  # In the file; `contents` are dense all the same.
    has_rank: bool = True  # An ONNX input may leave even that open.

    @property
    def is_sparse(self) -> bool:
        return self.sparsity is not None

    @property
    def data(self) -> Array | None:
        """A constant's contents, read-only. Narrow integers are unpacked at each use."""
        return None if self.contents is None else self.contents.array().reshape(self.shape)


@dataclass(frozen=True, eq=False)
class FileOperator:
    name: str  # As in the schema, "CONV_2D"; for a custom operator, its custom code.
    is_custom: bool
    inputs: tuple[int | None, ...]  # None where an optional input is left out.
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: Mapping[str, Any]  # By the schema's field names: "stride_w". Enumerations are their numbers.
    custom_options: bytes = b""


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
