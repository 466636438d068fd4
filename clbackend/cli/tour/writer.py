"""Writing a .tflite file of one input and one output, for the demo and the doctor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from clbackend.ir.quant import Quant
from clbackend.ir.values import Array, DType, StaticShape


class Writer:
    """A tensor is known by its index. Names of operators, tables and fields are those of the schema."""

    def __init__(self) -> None:
        self._builder = flatbuffers.Builder()
        self._buffers = [self._table("Buffer")]  # Buffer 0 is for tensors without contents.
        self._tensors: list[int] = []
        self._operators: list[int] = []
        self._code_indices: dict[int, int] = {}

    def tensor(self, shape: StaticShape, dtype: DType, quant: Quant | None = None, buffer: int = 0) -> int:
        fields = {"Shape": self._numbers(shape), "Type": getattr(tflite.TensorType, dtype.name.upper())}
        if quant:
            fields["Quantization"] = self._table(
                "QuantizationParameters",
                Scale=self._numbers([quant.scale], np.float32),
                ZeroPoint=self._numbers([quant.zero_point], np.int64),
            )
        self._tensors.append(self._table("Tensor", Buffer=buffer, **fields))
        return len(self._tensors) - 1

    def constant(self, data: Array, quant: Quant | None = None) -> int:
        self._buffers.append(self._table("Buffer", Data=self._builder.CreateByteVector(data.tobytes())))
        return self.tensor(data.shape, data.dtype, quant, len(self._buffers) - 1)

    def operator(self, name: str, inputs: Sequence[int], output: int, options: str, **fields: float) -> None:
        """`options` names the table that holds `fields`, and is empty for an operator that needs none."""
        code = getattr(tflite.BuiltinOperator, name)
        members = {
            "OpcodeIndex": self._code_indices.setdefault(code, len(self._code_indices)),
            "Inputs": self._numbers(inputs),
            "Outputs": self._numbers([output]),
        }
        if options:
            members["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, options)
            members["BuiltinOptions"] = self._table(options, **fields)
        self._operators.append(self._table("Operator", **members))

    def finish(self, first: int, last: int) -> bytes:
        subgraph = self._table(
            "SubGraph",
            Tensors=self._tables(self._tensors),
            Inputs=self._numbers([first]),
            Outputs=self._numbers([last]),
            Operators=self._tables(self._operators),
        )
        last_old_code = tflite.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES
        codes = [
            self._table("OperatorCode", DeprecatedBuiltinCode=min(code, last_old_code), BuiltinCode=code)
            for code in self._code_indices
        ]
        model = self._table(
            "Model",
            Version=3,
            OperatorCodes=self._tables(codes),
            Subgraphs=self._tables([subgraph]),
            Buffers=self._tables(self._buffers),
        )
        self._builder.Finish(model, b"TFL3")
        return bytes(self._builder.Output())

    def _table(self, name: str, **fields: float) -> int:
        getattr(tflite, f"{name}Start")(self._builder)
        for field, value in fields.items():
            getattr(tflite, f"{name}Add{field}")(self._builder, value)
        return int(getattr(tflite, f"{name}End")(self._builder))

    def _numbers(self, numbers: Sequence[float], dtype: Any = np.int32) -> int:
        return int(self._builder.CreateNumpyVector(np.array(numbers, dtype)))

    def _tables(self, tables: Sequence[int]) -> int:
        self._builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            self._builder.PrependUOffsetTRelative(table)
        return int(self._builder.EndVector())
