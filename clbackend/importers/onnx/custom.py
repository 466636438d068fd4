"""Nodes of the operators that the user has defined. Floats of 16 bits reach them as float32."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import TypeProto, helper

from clbackend.errors import Error, ModelError, UnsupportedError
from clbackend.importers.model_file import FileTensor
from clbackend.importers.onnx.node import OnnxNode
from clbackend.ir.definitions import Definition
from clbackend.ir.values import FLOAT32, DType, TensorType, Value
from clbackend.ops.custom.operator import Custom
from clbackend.ops.elementwise.base import HALVES


def read_custom(node: OnnxNode) -> Sequence[Value]:
    operator = node.operator
    assert operator.definition is not None
    inputs = [it and node.cast(it, _widened(it.dtype)) for it in node.inputs]
    results = node.apply_many(Custom.of(operator.definition, operator.options), *inputs)
    for position, dtype in zip(operator.positions, node.out_dtypes, strict=True):
        if position >= len(results):
            raise ModelError(f"it has {operator.positions[-1] + 1} outputs, and gives {len(results)}")
        if _widened(results[position].dtype) != _widened(dtype):
            raise UnsupportedError(
                f"its output {position} is {results[position].dtype}, which the file's value_info must say"
            )
    return results


def ruled_types(
    definition: Definition, options: Mapping[str, Any], inputs: Sequence[FileTensor | None]
) -> list[TypeProto]:
    """Those of the outputs, if the rule accepts the shapes so far known, which may be placeholders."""
    types = [TensorType(it.shape, _widened(it.dtype or FLOAT32)) if it else None for it in inputs]
    try:
        outputs = Custom.of(definition, options).configure(*types)
    except Error:
        return []
    has_rank = all(it.has_rank for it in inputs if it)
    # What it computes from widened inputs is narrow again in the file.
    narrow = next((it.dtype for it in inputs if it and it.dtype in HALVES), None) or FLOAT32
    return [
        helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(narrow if it.dtype == FLOAT32 else it.dtype),
            [None] * len(it.shape) if has_rank else None,
        )
        for it in outputs
    ]


def _widened(dtype: DType) -> DType:
    return FLOAT32 if dtype in HALVES else dtype
