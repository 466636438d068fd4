"""Read and check the operators of a model file."""

from __future__ import annotations

from typing import Any

import numpy as np

from clbackend.errors import UnsupportedError
from clbackend.importers.tflite.file import TfliteOperator
from clbackend.importers.tflite.schemas import Schema, Table, fields_of
from clbackend.importers.tflite.source import Source, checked_index, damaged
from clbackend.ir.definitions import Definitions

_OMITTED = -1
_EDGE_TPU_OPERATOR = "edgetpu-custom-op"


class OperatorReader:
    def __init__(self, source: Source, schema: Schema, model: Table, definitions: Definitions) -> None:
        self._source, self._schema, self._model, self._definitions = source, schema, model, definitions
        self._opcode_count = source.length(model, "OperatorCodes")
        self._subgraph_count = source.length(model, "Subgraphs")
        self._opcodes: dict[int, tuple[str, bool]] = {}

    def read(self, operator: Table, index: int, tensor_count: int) -> TfliteOperator:
        owner = f"operator {index}"
        opcode_index = checked_index(owner, "operator code", operator.OpcodeIndex(), self._opcode_count)
        if opcode_index not in self._opcodes:
            self._opcodes[opcode_index] = self._opcode(owner, self._model.OperatorCodes(opcode_index))
        name, is_custom = self._opcodes[opcode_index]

        def tensor(index: int) -> int:
            return checked_index(owner, "tensor", index, tensor_count)

        numbers = self._source.numbers
        return TfliteOperator(
            name=name,
            is_custom=is_custom,
            definition=self._definitions.get(name) if is_custom else None,
            inputs=tuple(
                None if index == _OMITTED else tensor(index) for index in numbers(operator, "Inputs")
            ),
            outputs=tuple(map(tensor, numbers(operator, "Outputs"))),
            intermediates=tuple(map(tensor, numbers(operator, "Intermediates"))),
            options=self._options(owner, operator),
            custom_options=self._custom_options(owner, operator),
        )

    def _opcode(self, owner: str, opcode: Table) -> tuple[str, bool]:
        """The operator's name, and whether it is a custom one."""
        code = self._schema.builtin_code(opcode)
        name = self._schema.names("BuiltinOperator").get(code, f"BUILTIN_{code}")
        if name != "CUSTOM":
            return name, False
        name = self._source.text(opcode.CustomCode())
        if not name:
            raise damaged(f"{owner} is a custom operator without a name")
        if name == _EDGE_TPU_OPERATOR:
            raise UnsupportedError(
                f"this model is compiled for the Edge TPU ({name}); use the one that it was compiled from"
            )
        return name, True

    def _options(self, owner: str, operator: Table) -> dict[str, Any]:
        for union in ("BuiltinOptions", "BuiltinOptions2"):
            tag = getattr(operator, f"{union}Type")()
            # A tag newer than the bindings belongs to an operator that is refused later, by name.
            table_name = self._schema.names(union).get(tag) if tag else None
            if table_name and (stored := getattr(operator, union)()):
                table = self._schema.binding(table_name)()
                table.Init(stored.Bytes, stored.Pos)
                fields = fields_of(self._schema.binding(table_name))
                options = {field: self._option(table, accessor) for field, accessor in fields.items()}
                self._check_subgraph_indices(owner, options)
                return options
        return {}

    def _option(self, table: Table, accessor: str) -> Any:
        if hasattr(table, f"{accessor}AsNumpy"):
            return self._source.numbers(table, accessor)
        value = getattr(table, accessor)()
        return self._source.text(value) if value is None or isinstance(value, bytes) else value

    def _check_subgraph_indices(self, owner: str, options: dict[str, Any]) -> None:
        for field, value in options.items():
            if field.endswith("subgraph_index"):
                checked_index(owner, "subgraph", value, self._subgraph_count)
            for index in value if field.endswith("subgraph_indices") else ():
                checked_index(owner, "subgraph", index, self._subgraph_count)

    def _custom_options(self, owner: str, operator: Table) -> bytes:
        offset, size = operator.LargeCustomOptionsOffset(), operator.LargeCustomOptionsSize()
        stored = self._source.outside(owner, offset, size)
        if stored is None:
            stored = self._source.view(operator, "CustomOptions", np.uint8)
        self._source.charge(stored.size)
        return stored.tobytes()
