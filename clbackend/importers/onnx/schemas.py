"""What the standard says of an operator: its attributes' defaults, its outputs' types, and its function."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, TensorProto, TypeProto, defs, helper

from clbackend.errors import ModelError
from clbackend.importers.onnx.tensors import small_array

_FAILURES = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError, ValueError)
_SCHEMAS_KEPT = 256  # Looking one up copies it, and a model has thousands of nodes of a few kinds.
_NOT_EXPANDED = ("SequenceMap",)  # It would be refused under the names of its parts.
# ONNX Runtime has these in earlier opsets too. The first schema of GroupNormalization refuses every node.
_FIRST_OPSETS = {"GroupNormalization": 21, "LayerNormalization": 17, "ThresholdedRelu": 10}
# It also has these, in the standard's domain, which has no schema for them.
WITHOUT_SCHEMA = (
    "Affine",
    "Crop",
    "DynamicSlice",
    "ImageScaler",
    "ParametricSoftplus",
    "Scale",
    "ScaledTanh",
    "SimplifiedLayerNormalization",
)


def schema_of(node: NodeProto, opsets: Mapping[str, int]) -> defs.OpSchema | None:
    if not node.domain and isinstance(node.op_type, str):
        return _schema(node.op_type, max(opsets.get("", 0), _FIRST_OPSETS.get(node.op_type, 0)))
    return None


@lru_cache(_SCHEMAS_KEPT)
def _schema(name: str, opset: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(name, opset)
    except defs.SchemaError:
        return None


def opsets_of(owner: onnx.ModelProto | FunctionProto) -> dict[str, int]:
    return {
        str(it.domain).replace("ai.onnx", "", it.domain == "ai.onnx"): it.version for it in owner.opset_import
    }


@lru_cache(_SCHEMAS_KEPT)
def defaults_of(schema: defs.OpSchema | None) -> dict[str, AttributeProto]:
    attributes = schema.attributes.items() if schema else ()
    return {name: it.default_value for name, it in attributes if it.default_value.type}


def value_of(attribute: AttributeProto) -> Any:
    """Lists are tuples, and texts are strings."""
    if not attribute.type:
        raise ModelError(f"its attribute {attribute.name!r} has no type")
    value = helper.get_attribute_value(attribute)
    if isinstance(value, list):
        return tuple(it.decode(errors="replace") if isinstance(it, bytes) else it for it in value)
    if isinstance(value, TensorProto):
        return small_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def output_types(
    schema: defs.OpSchema,
    node: NodeProto,
    opset: int,
    inputs: Sequence[TypeProto | None],
    constants: Sequence[TensorProto | None] = (),
) -> list[TypeProto]:
    """Also checks the node against its schema. Shapes are only hints: a branch never taken may break them."""
    numbered = NodeProto(
        op_type=node.op_type,
        input=[f"x{at}" if it else "" for at, it in enumerate(inputs)],
        output=[f"y{at}" if it else "" for at, it in enumerate(node.output)],
        attribute=node.attribute,
    )

    def inferred(
        types: Sequence[TypeProto | None], contents: Sequence[TensorProto | None] = ()
    ) -> list[TypeProto]:
        named = {name: it for name, it in zip(numbered.input, types, strict=True) if it}
        known = {name: it for name, it in zip(numbered.input, contents, strict=False) if it}
        found = onnx.shape_inference.infer_node_outputs(
            schema, numbered, named, known, opset_imports=[helper.make_opsetid("", opset)]
        )
        return [found.get(it, TypeProto()) for it in numbered.output]

    with suppress(*_FAILURES):
        return inferred(inputs, constants)
    try:
        return inferred([it and without_shape(it) for it in inputs])
    except _FAILURES as error:
        raise ModelError(str(error).splitlines()[0]) from error


def question_of(
    node: NodeProto, opset: int, inputs: Sequence[TypeProto | None], constants: Sequence[TensorProto | None]
) -> Hashable:
    """All that decides `output_types`."""
    messages = (*inputs, *constants, *node.attribute)
    counts = opset, len(inputs), *map(bool, node.output)
    return node.op_type, counts, *[None if it is None else it.SerializeToString() for it in messages]


def without_shape(described: TypeProto) -> TypeProto:
    code = described.tensor_type.elem_type
    return helper.make_tensor_type_proto(code, None) if code else described


def function_of(
    schema: defs.OpSchema, node: NodeProto, opset: int, inputs: Sequence[TypeProto | None]
) -> FunctionProto | None:
    """The standard's own definition of the operator, where it has one."""
    schema_any: Any = schema
    plain, dependent = (
        max((it for it in versions if it <= opset), default=min(versions, default=0))
        for versions in (
            schema_any.function_opset_versions,
            schema_any.context_dependent_function_opset_versions,
        )
    )
    if node.op_type in _NOT_EXPANDED or not (plain or dependent):
        return None
    types = [(it or TypeProto()).SerializeToString() for it in inputs]
    try:
        stored = (
            schema_any.get_context_dependent_function_with_opset_version(
                dependent, node.SerializeToString(), types
            )
            if dependent > plain
            else schema_any.get_function_with_opset_version(plain)
        )
    except _FAILURES as error:
        raise ModelError(str(error).splitlines()[0]) from error
    return FunctionProto.FromString(stored) if stored else None
