"""Read a .tflite or .circle file into a checked `TfliteFile`."""

from __future__ import annotations

import struct

from clbackend import limits
from clbackend.errors import Error, UnsupportedError
from clbackend.importers.mapping import Content
from clbackend.importers.model_file import FileSignature
from clbackend.importers.tflite.file import TfliteFile, TfliteSubgraph
from clbackend.importers.tflite.operator_reader import OperatorReader
from clbackend.importers.tflite.schemas import SCHEMAS, Table
from clbackend.importers.tflite.source import Source, checked_index, damaged
from clbackend.importers.tflite.tensor_reader import TensorReader
from clbackend.ir.definitions import Definitions
from clbackend.text import printable

# What struct, flatbuffers and NumPy raise, in that order, when the bindings follow an offset out of the file.
_OUT_OF_BOUNDS = (struct.error, TypeError, ValueError)


def parse(content: Content, format_name: str, definitions: Definitions) -> TfliteFile:
    try:
        return _ModelReader(content, format_name, definitions).read()
    except Error:
        raise
    except _OUT_OF_BOUNDS as error:
        raise damaged(f"it points outside its {len(content)} bytes") from error


class _ModelReader:
    def __init__(self, content: Content, format_name: str, definitions: Definitions) -> None:
        self._format = format_name
        self._schema = SCHEMAS[format_name]
        self._source = Source(content)
        self._model = self._schema.binding("Model").GetRootAs(content)
        self._tensors = TensorReader(self._source, self._schema, self._model)
        self._operators = OperatorReader(self._source, self._schema, self._model, definitions)

    def read(self) -> TfliteFile:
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
        custom = frozenset(it.name for subgraph in subgraphs for it in subgraph.operators if it.is_custom)
        return TfliteFile(self._format, subgraphs, signatures, self._source.content, custom_names=custom)

    def _check_count(self, tables: list[Table], field: str, unit: str, limit: int) -> None:
        limits.check_limit(
            "the model", sum(self._source.length(table, field) for table in tables), unit, limit
        )

    def _subgraph(self, table: Table, subgraph_index: int) -> TfliteSubgraph:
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
        return TfliteSubgraph(source.text(table.Name()), tensors, operators, inputs, outputs)

    def _signature(self, table: Table, subgraphs: tuple[TfliteSubgraph, ...]) -> tuple[str, FileSignature]:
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
