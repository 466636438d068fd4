"""The reader of every operator that the user has defined."""

from __future__ import annotations

from typing import Any

from flatbuffers import flexbuffers

from clbackend.errors import ModelError
from clbackend.importers.tflite.node import Application, FileNode
from clbackend.importers.tflite.operators.detection import DAMAGE
from clbackend.ops.custom.operator import Custom

_MOST_GROWTH = 16  # A FlexBuffer may refer to one value many times, or to itself.


def read_custom(node: FileNode) -> Application:
    definition, stored = node.operator.definition, node.operator.custom_options
    assert definition is not None
    is_raw = "custom_options" in definition.options
    options: dict[str, Any] = {"custom_options": stored} if is_raw else _options(stored)
    if "out_quant" in definition.options:
        options["out_quant"] = node.out_quant
    return Custom.of(definition, options), [node.optional(it) for it in range(len(node.inputs))]


def _options(stored: bytes) -> dict[str, Any]:
    room = _MOST_GROWTH * len(stored)

    def plain(reference: Any) -> Any:
        nonlocal room
        if room < 0:
            raise ValueError("it never ends")
        room -= 1
        if reference.IsMap:
            entries = reference.AsMap
            return {plain(key): plain(it) for key, it in zip(entries.Keys, entries.Values, strict=True)}
        if reference.IsVector:
            return tuple(map(plain, reference.AsVector))
        if reference.IsTypedVector or reference.IsFixedTypedVector:
            vector = reference.AsTypedVector if reference.IsTypedVector else reference.AsFixedTypedVector
            return tuple(map(plain, vector))
        value = bytes(reference.AsBlob) if reference.IsBlob else reference.Value
        room -= len(value) if isinstance(value, str | bytes) else 0
        return value

    try:
        options = plain(flexbuffers.GetRoot(stored)) if stored else {}
    except (*DAMAGE, RecursionError):
        options = None
    if not isinstance(options, dict):
        raise ModelError(
            "its options are not a well-formed FlexBuffer map; "
            "a rule gets their bytes if it takes the keyword custom_options"
        )
    return options
