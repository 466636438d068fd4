"""The generated bindings of each format, behind one interface. Their slots collide, so they never mix."""

from __future__ import annotations

import functools
import importlib
import re
from abc import ABC, abstractmethod
from typing import Any

import flatbuffers
from flatbuffers.number_types import Int8Flags, Int32Flags, Uint32Flags

Table = Any  # An instance of a generated class; the bindings carry no annotations.

_TFLITE_NAMES = {"AdjointLhs": "AdjX", "AdjointRhs": "AdjY"}  # Of the fields that circle spells otherwise.
_NEWER_THAN_BINDINGS = {
    "BuiltinOperator": {209: "STABLEHLO_CASE"},
    "BuiltinOptions2": {23: "StablehloCaseOptions"},
    "TensorType": {19: "INT2", 20: "UINT4", 21: "FLOAT8_E4M3FN", 22: "FLOAT8_E5M2"},
}


class _CaseOptions:
    """What the bindings would have for this table."""

    def Init(self, content: bytes, position: int) -> None:
        self._tab = flatbuffers.Table(content, position)

    def BranchSubgraphIndices(self) -> None:
        """Read as a whole, through the next."""

    def BranchSubgraphIndicesAsNumpy(self) -> Any:
        offset = self._tab.Offset(4)
        return self._tab.GetVectorAsNumpy(Int32Flags, offset) if offset else None


class Schema(ABC):
    """One format's bindings, imported at first use."""

    package: str

    def __init__(self) -> None:
        self.binding = functools.cache(self._binding)
        self.names = functools.cache(self._names)

    def _binding(self, name: str) -> Any:
        """The generated class of a table or enumeration."""
        return getattr(importlib.import_module(f"{self.package}.{name}"), name)

    def _names(self, enumeration: str) -> dict[int, str]:
        """An enumeration's or a union's members, by number."""
        return {number: name for name, number in vars(self.binding(enumeration)).items() if name[0] != "_"}

    @abstractmethod
    def builtin_code(self, opcode: Table) -> int:
        """The operator's number, which outgrew its byte and gained a second field."""

    @abstractmethod
    def is_channels_first(self, subgraph: Table) -> bool: ...

    @abstractmethod
    def unsupported_storage(self, tensor: Table) -> str | None:
        """How the tensor is stored, if in a way that only this format has."""

    @abstractmethod
    def quantization_details(self) -> dict[int, str]:
        """The kinds of quantization other than a scale and zero point, by tag."""


class _TFLite(Schema):
    package = "tflite"

    def _names(self, enumeration: str) -> dict[int, str]:
        return super()._names(enumeration) | _NEWER_THAN_BINDINGS.get(enumeration, {})

    def _binding(self, name: str) -> Any:
        return _CaseOptions if name == "StablehloCaseOptions" else super()._binding(name)

    def builtin_code(self, opcode: Table) -> int:
        # The binding's BuiltinCode() is patched to ignore the wide field below 127, unlike LiteRT.
        return int(max(opcode.DeprecatedBuiltinCode(), _field_without_accessor(opcode, 3, Int32Flags)))

    def is_channels_first(self, subgraph: Table) -> bool:
        return False

    def unsupported_storage(self, tensor: Table) -> str | None:
        external_buffer = _field_without_accessor(tensor, 10, Uint32Flags)  # Newer than the bindings.
        return "stored in another file" if external_buffer else None

    def quantization_details(self) -> dict[int, str]:
        return {1: "custom", 2: "blockwise", 3: "multi-axis"}


class _Circle(Schema):
    package = "circle_schema.v0_10.circle"

    def builtin_code(self, opcode: Table) -> int:
        byte = opcode.DeprecatedBuiltinCode()  # Signed: circle's own operators are negative.
        is_placeholder = byte == self.binding("BuiltinOperator").PLACEHOLDER_FOR_GREATER_OP_CODES
        return int(opcode.BuiltinCode() if is_placeholder else byte)

    def is_channels_first(self, subgraph: Table) -> bool:
        data_format = _field_without_accessor(subgraph, 5, Int8Flags)  # Deprecated, but old files set it.
        return data_format != int(self.binding("DataFormat").CHANNELS_LAST)

    def unsupported_storage(self, tensor: Table) -> str | None:
        return "compressed" if tensor.CompressionType() else None

    def quantization_details(self) -> dict[int, str]:
        return {1: "custom", 2: "microscaling (MX)", 3: "blockwise"}


SCHEMAS: dict[str, Schema] = {"tflite": _TFLite(), "circle": _Circle()}


@functools.cache
def fields_of(binding: type) -> dict[str, str]:
    """A table's fields: TFLite's name for each, and the name of its accessor."""
    members = vars(binding)
    companions = {name + suffix for name in members for suffix in ("AsNumpy", "Length", "IsNone")}
    return {
        re.sub(r"(?<!^)(?=[A-Z])", "_", _TFLITE_NAMES.get(name, name)).lower(): name
        for name, member in members.items()
        if callable(member) and name != "Init" and name not in companions
    }


def _field_without_accessor(table: Table, field_id: int, flags: Any) -> int:
    return int(table._tab.GetSlot(4 + 2 * field_id, 0, flags))
