"""Read a .tflite or .circle file into a checked `ModelFile`."""

from __future__ import annotations

import os
import struct
from functools import partial
from itertools import chain

from clbackend import limits
from clbackend.errors import Error, ModelError, UnsupportedError
from clbackend.importers.mapping import LEAST_MAPPED_BYTES, Content, mapped_copy
from clbackend.importers.tflite.identify import HEAD_BYTES, identify
from clbackend.importers.tflite.model_file import FileSignature, ModelFile, Subgraph
from clbackend.importers.tflite.operator_reader import OperatorReader
from clbackend.importers.tflite.schemas import SCHEMAS, Table
from clbackend.importers.tflite.source import Source, checked_index, damaged
from clbackend.importers.tflite.tensor_reader import TensorReader
from clbackend.text import printable

PathOrBytes = str | os.PathLike[str] | bytes | bytearray | memoryview

# What struct, flatbuffers and NumPy raise, in that order, when the bindings follow an offset out of the file.
_OUT_OF_BOUNDS = (struct.error, TypeError, ValueError)
_CHUNK_BYTES = 2**20


def read_model(path_or_bytes: PathOrBytes) -> ModelFile:
    """Whatever the bytes, this returns a model or raises `ModelError` or `UnsupportedError`.

    Operators and tensor types that cannot run are only named here, so that the caller can list them all.
    """
    if isinstance(path_or_bytes, bytes | bytearray | memoryview):
        # Constants are views of the content, so a buffer that the caller could change is copied.
        return _parse(_private_copy(path_or_bytes))
    if not isinstance(path_or_bytes, str | os.PathLike):
        raise ModelError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
    path = os.fsdecode(path_or_bytes)
    try:
        return _parse(_read_file(path))
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"{printable(path, limit=400)}: {error}") from error.__cause__


def _private_copy(given: bytes | bytearray | memoryview) -> Content:
    view = memoryview(given)
    is_large = view.nbytes >= LEAST_MAPPED_BYTES and view.c_contiguous
    return (is_large and mapped_copy([view])) or bytes(given)


def _read_file(path: str) -> Content:
    try:
        with open(path, "rb") as file:
            # Look before reading it all: the wrong file may be huge, or endless.
            head = file.read(HEAD_BYTES)
            identify(head)
            size = os.fstat(file.fileno()).st_size
            limits.check_limit("the file", size, "bytes", limits.MAX_FILE_BYTES)
            if size >= LEAST_MAPPED_BYTES:
                if mapped := mapped_copy(chain([head], iter(partial(file.read, _CHUNK_BYTES), b""))):
                    return mapped
                file.seek(len(head))
            return head + file.read()
    except Error:
        raise
    except (OSError, ValueError) as error:
        raise ModelError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error


def _parse(content: Content) -> ModelFile:
    format_name = identify(content[:HEAD_BYTES])
    try:
        return _ModelReader(content, format_name).read()
    except Error:
        raise
    except _OUT_OF_BOUNDS as error:
        raise damaged(f"it points outside its {len(content)} bytes") from error


class _ModelReader:
    def __init__(self, content: Content, format_name: str) -> None:
        self._format = format_name
        self._schema = SCHEMAS[format_name]
        self._source = Source(content)
        self._model = self._schema.binding("Model").GetRootAs(content)
        self._tensors = TensorReader(self._source, self._schema, self._model)
        self._operators = OperatorReader(self._source, self._schema, self._model)

    def read(self) -> ModelFile:
        self._check_count([self._model], "Subgraphs", "subgraphs", limits.MAX_SUBGRAPHS)
        self._check_count([self._model], "SignatureDefs", "signatures", limits.MAX_SIGNATURES)
        tables = list(self._source.tables(self._model, "Subgraphs"))
        if not tables:
            raise damaged("it has no subgraph")
        self._check_count(tables, "Tensors", "tensors", limits.MAX_TENSORS)
        self._check_count(tables, "Operators", "operators", limits.MAX_OPERATORS)
        subgraphs = tuple(self._subgraph(table, index) for index, table in enumerate(tables))
        signatures = dict(
            self._signature(table, subgraphs) for table in self._source.tables(self._model, "SignatureDefs")
        )
        return ModelFile(self._format, subgraphs, signatures, self._source.content)

    def _check_count(self, tables: list[Table], field: str, unit: str, limit: int) -> None:
        limits.check_limit(
            "the model", sum(self._source.length(table, field) for table in tables), unit, limit
        )

    def _subgraph(self, table: Table, subgraph_index: int) -> Subgraph:
        owner, source = f"subgraph {subgraph_index}", self._source
        if self._schema.is_channels_first(table):
            raise UnsupportedError(f"{owner} has the channels-first data_format, which is not supported")
        tensor_count = source.length(table, "Tensors")
        inputs, outputs = (
            tuple(
                checked_index(owner, "tensor", index, tensor_count) for index in source.numbers(table, field)
            )
            for field in ("Inputs", "Outputs")
        )
        operators = tuple(
            self._operators.read(operator, index, tensor_count)
            for index, operator in enumerate(source.tables(table, "Operators"))
        )
        written = set(inputs).union(*(operator.outputs + operator.intermediates for operator in operators))
        tensors = self._tensors.read(source.tables(table, "Tensors"), written)
        return Subgraph(source.text(table.Name()), tensors, operators, inputs, outputs)

    def _signature(self, table: Table, subgraphs: tuple[Subgraph, ...]) -> tuple[str, FileSignature]:
        source = self._source
        name = source.text(table.SignatureKey())
        owner = f"signature '{printable(name)}'"
        subgraph = checked_index(owner, "subgraph", table.SubgraphIndex(), len(subgraphs))
        tensor_count = len(subgraphs[subgraph].tensors)
        inputs, outputs = (
            {
                source.text(entry.Name()): checked_index(owner, "tensor", entry.TensorIndex(), tensor_count)
                for entry in source.tables(table, field)
            }
            for field in ("Inputs", "Outputs")
        )
        return name, FileSignature(subgraph, inputs, outputs)
