"""Models of the opsets before 7, which onnx's converter brings up to that."""

from __future__ import annotations

from typing import cast

from onnx import ModelProto, NodeProto, helper, version_converter

from clbackend.child import ChildError, call_in_child
from clbackend.errors import UnsupportedError
from clbackend.importers.mapping import Content
from clbackend.importers.onnx.schemas import opsets_of
from clbackend.text import printable

_OLDEST_READ = 7
# The converter lacks these, or needs their shapes. So they pass it in another domain, and stay as they are.
_KEPT = (
    *("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"),
    *("Gemm", "GRU", "LSTM", "PRelu", "RNN"),
)
_HIDDEN = "hidden"
_DROPPED_ATTRIBUTES = ("axis", "broadcast", "consumed_inputs", "output_sequence")


def upgraded(model: ModelProto, content: Content) -> ModelProto:
    """`model`, or else a new one from all of the file's bytes."""
    if (opset := opsets_of(model).get("", _OLDEST_READ)) >= _OLDEST_READ:
        return model
    try:  # In a process of its own, since the converter trusts its input.
        return cast(ModelProto, ModelProto.FromString(call_in_child(_converted, content[:])))
    except ChildError as error:
        reason = printable(str(error).splitlines()[0], limit=400)
        raise UnsupportedError(
            f"the model has opset {opset}, and onnx cannot convert it to {_OLDEST_READ}: {reason}"
        ) from error


def _converted(content: bytes) -> bytes:
    model = ModelProto.FromString(content)
    model.opset_import.add(domain=_HIDDEN, version=1)
    for node in model.graph.node:
        if not node.domain and node.op_type in _KEPT:
            _hide(node)
    model = version_converter.convert_version(model, _OLDEST_READ)
    for node in model.graph.node:
        if node.domain == _HIDDEN:
            node.domain = ""
    return bytes(model.SerializeToString())


def _hide(node: NodeProto) -> None:
    node.domain = _HIDDEN
    if node.op_type == "PRelu":
        node.attribute.append(helper.make_attribute("__by_channel", 1))
    for attribute in node.attribute:
        if attribute.name in _DROPPED_ATTRIBUTES:
            attribute.name = f"__{attribute.name}"  # A schema lets such a name pass.
