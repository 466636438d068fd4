"""From ONNX's nested graphs of names to numbered subgraphs, with every function written out."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    defs,
    helper,
    numpy_helper,
)

from clbackend import limits
from clbackend.errors import ModelError, UnsupportedError
from clbackend.importers.model_file import Subgraph
from clbackend.importers.onnx import schemas, sequences
from clbackend.importers.onnx.appending import join_within_loops
from clbackend.importers.onnx.control import CONTROL_FLOW
from clbackend.importers.onnx.custom import ruled_types
from clbackend.importers.onnx.drafts import Draft, Scope
from clbackend.importers.onnx.file import OnnxOperator
from clbackend.importers.onnx.operators import SUPPORTED
from clbackend.importers.onnx.operators.contributed import TYPED_LIKE
from clbackend.importers.onnx.ordering import in_order
from clbackend.importers.onnx.tensors import DTYPES, Weights
from clbackend.ir.definitions import Definition, Definitions
from clbackend.ir.values import MAX_RANK
from clbackend.text import printable

_GENERATORS = ("BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch")
_CONSTANT_TYPES = {"value_float": np.float32, "value_int": np.int64, "value_string": object}


class Flattener:
    def __init__(self, model: ModelProto, weights: Weights, definitions: Definitions) -> None:
        self._model, self._weights, self._definitions = model, weights, definitions
        self.custom_names: set[str] = set()
        self._functions = {(it.domain, it.name, it.overload): it for it in model.functions}
        self._drafts: list[Draft] = []
        self._unsupported: dict[str, None] = {}
        self._nodes = 0
        self._answers: dict[Hashable, list[TypeProto]] = {}  # Each layer asks for the same types.

    @property
    def refusals(self) -> list[str]:
        tensors = (it for draft in self._drafts for it in draft.tensors)
        types = {it.type_name: None for it in tensors if it.dtype is None and it.type_name != "UNDEFINED"}
        return [*self._unsupported, *(f"values of type {it}" for it in types)]

    def subgraphs(self) -> tuple[Subgraph, ...]:
        opsets, newest = schemas.opsets_of(self._model), defs.onnx_opset_version()
        if not opsets:
            raise ModelError("the ONNX model is damaged or cut short: it names no opset")
        if (opset := opsets.setdefault("", newest)) > newest:
            raise UnsupportedError(
                f"the model has opset {opset}, and those up to {newest} are read; "
                "a later release of the package onnx may know it"
            )
        if self._model.training_info:
            self._unsupported["training"] = None
        self._graph(self._model.graph, Scope(Draft(str(self._model.graph.name)), opsets), ())
        limits.check_limit(
            "the model", sum(len(it.tensors) for it in self._drafts), "tensors", limits.MAX_TENSORS
        )
        return tuple(it.finished() for it in self._drafts)

    def _graph(self, graph: GraphProto, scope: Scope, given: Sequence[TypeProto]) -> int:
        """`given` has the types of the inputs, if it is a subgraph. Returns its number."""
        draft, number = scope.draft, len(self._drafts)
        self._drafts.append(draft)
        limits.check_limit("the model", len(self._drafts), "subgraphs", limits.MAX_SUBGRAPHS)
        join_within_loops(graph)
        draft.declared = {
            it.name: it.type for it in (*graph.value_info, *graph.output) if it.type.tensor_type.elem_type
        }
        if graph.sparse_initializer:
            self._unsupported["sparse initializers"] = None
        constants = {it.name: self._constant(draft, it) for it in graph.initializer}
        scope.bind(constants, constants.values())
        inputs = [it for it in graph.input if it.name not in constants]
        if draft.parent and len(inputs) != len(given):
            raise ModelError(f"its graph has {len(inputs)} inputs, and should have {len(given)}")
        for position, it in enumerate(inputs):
            described = it.type if it.type.tensor_type.elem_type or not given else given[position]
            draft.inputs.append(draft.declare(it.name, described))
        scope.bind((it.name for it in inputs), draft.inputs)
        self._add_nodes(graph.node, scope)
        if None in (outputs := [scope.find(it.name) for it in graph.output]):
            raise ModelError("an output has no name")
        draft.outputs += [it for it in outputs if it is not None]
        if draft.parent:
            for index, declared in zip(draft.outputs, graph.output, strict=True):
                draft.refine(index, declared.type)
        return number

    def _constant(self, draft: Draft, tensor: TensorProto, name: str = "") -> int:
        contents = self._weights.add(tensor) if tensor.data_type in DTYPES else None
        described = helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))
        index = draft.declare(name or tensor.name, described, contents)
        if (
            tensor.data_type == TensorProto.INT64
            and math.prod(tensor.dims) <= 2 * MAX_RANK
            and not tensor.external_data
        ):
            draft.hints[index] = tensor
        return index

    def _add_nodes(self, nodes: Sequence[NodeProto], scope: Scope) -> None:
        self._nodes += len(nodes) + 1
        limits.check_limit("the model, with its functions,", self._nodes, "operators", limits.MAX_OPERATORS)
        limits.check_limit("the model", scope.depth, "levels of nesting", limits.MAX_NESTING)
        for position in in_order(nodes):
            node = nodes[position]
            label = f"{scope.prefix}{position} {printable(str(node.op_type))}"
            try:
                self._add_node(_resolved(node, scope.attributes), scope, label)
            except ModelError as error:
                if str(error).startswith("operator "):
                    raise
                raise ModelError(f"operator {label}: {error}") from error.__cause__

    def _add_node(self, node: NodeProto, scope: Scope, label: str) -> None:
        if sequences.add_node(node, scope, label):
            return
        draft, inputs = scope.draft, [scope.find(it) for it in node.input]
        types = [None if it is None else draft.types[it] for it in inputs]
        name, opset = f"{node.domain}.{node.op_type}".removeprefix("."), scope.opsets.get("", 0)
        schema = schemas.schema_of(node, scope.opsets)
        attributes = schemas.defaults_of(schema) | {it.name: it for it in node.attribute}
        if not schema:
            self.custom_names.add(name)
            if definition := self._definitions.get(name):
                self._add_custom(definition, node, scope, inputs, label)
                return
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            self._call(function, node, scope, inputs, attributes, label)
            return
        if name == "Constant" and "sparse_value" not in attributes:
            scope.bind(node.output, [self._constant(draft, _tensor_of(node), "".join(map(str, node.output)))])
            return
        is_typed = all(it is None or it.tensor_type.elem_type for it in types)
        is_known = (
            name in SUPPORTED
            and bool(schema or node.domain or name in schemas.WITHOUT_SCHEMA)
            and (name, opset) != ("Scan", 8)
        )
        if (
            schema
            and not is_known
            and (function := schemas.function_of(schema, node, opset, types) if is_typed else None)
        ):
            schemas.output_types(schema, node, opset, types)
            self._call(function, node, scope, inputs, attributes, label)
            return
        options: dict[str, Any] = {}
        captured: list[int] = []
        if is_known and name in CONTROL_FLOW:
            results, captured = self._add_bodies(name, attributes, scope, types, options)
        elif schema and is_typed and not any(it.HasField("g") for it in node.attribute):
            hints = [None if it is None else draft.hints.get(it) for it in inputs]
            if (key := schemas.question_of(node, opset, types, hints)) not in self._answers:
                self._answers[key] = schemas.output_types(schema, node, opset, types, hints)
            results = self._answers[key]
        else:
            count = len(node.output) if is_known and not schema else 0
            results = [_contributed_type(node.op_type, types, at) for at in range(count)]
        if is_known:
            options |= self._options({at: it for at, it in attributes.items() if at not in options})
        elif is_typed or not schema or not (schema.has_function or schema.has_context_dependent_function):  # type: ignore[attr-defined]
            self._unsupported[_refusal(name, not schema)] = None
        positions = tuple(at for at, it in enumerate(node.output) if it or name in CONTROL_FLOW)
        if is_known and is_typed and len(node.output) > len(results):
            raise ModelError(f"it has {len(node.output)} outputs, and gives {len(results)}")
        draft.operators.append(
            OnnxOperator(
                name,
                (*inputs, *captured),
                _declare_outputs(node, scope, positions, results),
                options,
                label=label,
                opset=opset,
                positions=positions,
                captured=len(captured),
            )
        )

    def _add_custom(
        self, definition: Definition, node: NodeProto, scope: Scope, inputs: Sequence[int | None], label: str
    ) -> None:
        """An output has the type that the file declares, or the rule gives, or else the first input's."""
        draft, options = scope.draft, self._options({it.name: it for it in node.attribute})
        ruled = ruled_types(definition, options, [None if it is None else draft.tensors[it] for it in inputs])
        like_input = _contributed_type("", [None if it is None else draft.types[it] for it in inputs], 0)
        results = [
            (not scope.is_call and draft.declared.get(name)) or (ruled[at] if at < len(ruled) else like_input)
            for at, name in enumerate(node.output)
        ]
        positions = tuple(at for at, it in enumerate(node.output) if it)
        draft.operators.append(
            OnnxOperator(
                f"own {definition.name}",  # So nothing takes it for one of ours that it replaces.
                tuple(inputs),
                _declare_outputs(node, scope, positions, results),
                options,
                definition=definition,
                label=label,
                opset=scope.opsets.get("", 0),
                positions=positions,
            )
        )

    def _options(self, attributes: Mapping[str, AttributeProto]) -> dict[str, Any]:
        try:
            return {name: schemas.value_of(it) for name, it in attributes.items()}
        except UnsupportedError as error:
            self._unsupported[str(error)] = None
            return {}

    def _call(
        self,
        function: FunctionProto,
        node: NodeProto,
        caller: Scope,
        inputs: Sequence[int | None],
        attributes: Mapping[str, AttributeProto],
        label: str,
    ) -> None:
        if len(inputs) > len(function.input) or len(node.output) > len(function.output):
            raise ModelError("it has more inputs or outputs than its function")
        given = {it.name: it for it in function.attribute_proto} | dict(attributes)
        opsets = {**caller.opsets, **schemas.opsets_of(function)}
        scope = Scope(caller.draft, opsets, attributes=given, prefix=f"{label} > ", depth=caller.depth + 1)
        scope.bind(function.input, [*inputs, *[None] * len(function.input)])
        self._add_nodes(function.node, scope)
        wanted = [(outer, inner) for outer, inner in zip(node.output, function.output, strict=False) if outer]
        results, tensors = [scope.find(it) for _, it in wanted], caller.draft.tensors
        caller.bind((it for it, _ in wanted), results)
        for (name, _), it in zip(wanted, results, strict=True):
            if it is not None and not (tensors[it].name or caller.is_call):
                tensors[it] = replace(tensors[it], name=str(name))

    def _add_bodies(
        self,
        name: str,
        attributes: Mapping[str, AttributeProto],
        scope: Scope,
        types: Sequence[TypeProto | None],
        options: dict[str, Any],
    ) -> tuple[list[TypeProto], list[int]]:
        """Gives the types of the outputs, and what the bodies read from around them."""
        given = [schemas.without_shape(it or TypeProto()) for it in types]
        if name == "Loop":
            given[:2] = [
                helper.make_tensor_type_proto(it, ()) for it in (TensorProto.INT64, TensorProto.BOOL)
            ]
        bodies = []
        for role in CONTROL_FLOW[name]:
            if role not in attributes or not attributes[role].HasField("g"):
                raise ModelError(f"it has no {role}")
            bodies.append(Draft(role, scope.draft))
            options[role] = self._graph(attributes[role].g, scope.within(bodies[-1]), given * (name != "If"))
        captured = [
            *{it: None for body in bodies for it in body.twins if not scope.draft.tensors[it].contents}
        ]
        for body in bodies:
            body.inputs += [body.own(scope.draft, it) for it in captured]
        if len({len(it.outputs) for it in bodies}) > 1:
            raise ModelError("its branches have different numbers of outputs")
        results = bodies[0].outputs
        if name == "Loop":  # Its first is the condition.
            results = results[1:]
        return [schemas.without_shape(bodies[0].types[it]) for it in results], captured


def _declare_outputs(
    node: NodeProto, scope: Scope, positions: Sequence[int], types: Sequence[TypeProto]
) -> tuple[int, ...]:
    outputs = tuple(
        scope.draft.declare(
            "" if scope.is_call else node.output[at], types[at] if at < len(types) else TypeProto()
        )
        for at in positions
    )
    scope.bind((node.output[at] for at in positions), outputs)
    return outputs


def _refusal(name: str, is_custom: bool) -> str:
    if name.startswith("com.microsoft.nchwc."):  # The file does not say how wide its blocks of channels are.
        return (
            "the NCHWc operators, which ONNX Runtime lays out for one processor "
            "(load the original model, or save it at ORT_ENABLE_EXTENDED)"
        )
    if name.removeprefix("com.microsoft.") in _GENERATORS:
        return f"operator {name} (export the model without it, and generate in a loop of calls)"
    return f"{'custom operator' if is_custom else 'operator'} {printable(name)}"


def _contributed_type(name: str, inputs: Sequence[TypeProto | None], output: int) -> TypeProto:
    if name.endswith("EmbedLayerNormalization") and output == 1:
        return helper.make_tensor_type_proto(TensorProto.INT32, None)
    given = next(iter(inputs[TYPED_LIKE.get(name, 0) :]), None)
    usual = TensorProto.UINT8 if name == "QuantizeLinear" else TensorProto.FLOAT
    return schemas.without_shape(given) if given else helper.make_tensor_type_proto(usual, None)


def _resolved(node: NodeProto, given: Mapping[str, AttributeProto]) -> NodeProto:
    """Within a function, an attribute may stand for one of the call's."""
    if node.domain != "ai.onnx" and not any(it.ref_attr_name for it in node.attribute):
        return node
    resolved = NodeProto(op_type=node.op_type, overload=node.overload, input=node.input, output=node.output)
    resolved.domain = "" if node.domain == "ai.onnx" else node.domain
    for it in node.attribute:
        if source := given.get(it.ref_attr_name) if it.ref_attr_name else it:
            resolved.attribute.append(source)
            resolved.attribute[-1].name = it.name
    return resolved


def _tensor_of(constant: NodeProto) -> TensorProto:
    for it in constant.attribute:
        if it.name == "value" and it.HasField("t"):
            return cast(TensorProto, it.t)
        if dtype := _CONSTANT_TYPES.get(str(it.name).removesuffix("s")):
            return numpy_helper.from_array(np.array(schemas.value_of(it), dtype))
    raise ModelError("it has no value")
