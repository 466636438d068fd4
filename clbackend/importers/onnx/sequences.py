"""A sequence is no value here, but the steps that would make it. An operator that reads it retraces them."""

from __future__ import annotations

from onnx import NodeProto, TensorProto, helper

from clbackend import limits
from clbackend.errors import ModelError
from clbackend.importers.onnx import schemas
from clbackend.importers.onnx.drafts import Listed, Located, Scope, Step
from clbackend.importers.onnx.file import OnnxOperator
from clbackend.importers.onnx.operators.sequences import MAKING, MOST_ELEMENTS, READERS, STEPS


def add_node(node: NodeProto, scope: Scope, label: str) -> bool:
    """False unless it makes, changes or reads a sequence whose steps are known."""
    name, draft, names = node.op_type, scope.draft, list(node.input)
    listed = scope.sequences.get(names[0]) if names else None
    takes_one = name in (*STEPS, *READERS, "Identity") and name not in MAKING
    if node.domain or not (listed if takes_one else name in MAKING):
        return False
    if len(node.output) != 1:
        raise ModelError(f"it has {len(node.output)} outputs, and gives 1")
    options = {it.name: schemas.value_of(it) for it in node.attribute}
    found = map(scope.find, names[1:] if takes_one else names)
    step = Step(name, options, tuple(Located(draft, it) for it in found if it is not None))
    if not (takes_one and listed):
        first = draft.types[step.tensors[0].number].tensor_type.elem_type if step.tensors else None
        listed = Listed(options.get("dtype", TensorProto.FLOAT) if first is None else first, ())
    steps = listed.steps if name == "Identity" else (*listed.steps, step)
    limits.check_limit("a sequence", len(steps), "steps", MOST_ELEMENTS)
    if name not in READERS:
        scope.sequences[node.output[0]] = listed._replace(steps=steps)
        return True
    code = TensorProto.INT64 if name == "SequenceLength" else listed.element_type
    output = draft.declare("" if scope.is_call else node.output[0], helper.make_tensor_type_proto(code, None))
    scope.bind(node.output, [output])
    inputs = tuple(draft.own(*tensor) for it in steps for tensor in it.tensors)
    options = {**options, "steps": tuple((it.name, it.options, len(it.tensors)) for it in listed.steps)}
    opset = scope.opsets.get("", 0)
    draft.operators.append(
        OnnxOperator(name, inputs, (output,), options, label=label, opset=opset, positions=(0,))
    )
    return True
