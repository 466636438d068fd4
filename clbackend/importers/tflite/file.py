"""What a .tflite or .circle file says, beyond what every format does."""

from __future__ import annotations

from dataclasses import dataclass

from clbackend.importers.model_file import FileOperator, FileTensor, ModelFile, Subgraph
from clbackend.importers.tflite.sparsity import Sparsity
from clbackend.ir.values import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class TfliteTensor(FileTensor):
    stored_quantization: tuple[Array, Array, int]  # Scales, zero points and axis, just as stored.
    is_variable: bool
    sparsity: Sparsity | None  # In the file; `contents` are dense all the same.


@dataclass(frozen=True, eq=False, kw_only=True)
class TfliteOperator(FileOperator):
    """`options` go by the schema's field names, such as "stride_w". Enumerations are their numbers."""

    is_custom: bool  # Then its name is its custom code.
    custom_options: bytes
    intermediates: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class TfliteSubgraph(Subgraph):
    tensors: tuple[TfliteTensor, ...]
    operators: tuple[TfliteOperator, ...]


@dataclass(frozen=True, eq=False)
class TfliteFile(ModelFile):
    subgraphs: tuple[TfliteSubgraph, ...]
