"""The reader of TFLite_Detection_PostProcess, whose options are a FlexBuffer map."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from clbackend.errors import ModelError
from clbackend.importers.tflite.node import Application, FileNode
from clbackend.ops.nn.detection import DetectionPostProcess

# The FlexBuffer reader checks nothing, and fails in whichever way the damage leads it.
DAMAGE = (ArithmeticError, AssertionError, LookupError, TypeError, ValueError, struct.error)


def read_detection(node: FileNode) -> Application:
    def number(name: str, default: float | None = None) -> float:
        found = custom_option(node.operator.custom_options, name)
        if found is not None:
            return float(found)
        if default is None:
            raise ModelError(f"option {name} is missing")
        return default

    def count(name: str, default: int | None = None) -> int:
        if not abs(found := number(name, default)) < 2**31:
            raise ModelError(f"option {name} is {found}, which is not an int32")
        return int(found)

    def single(name: str, default: float | None = None) -> float:
        with np.errstate(over="ignore"):
            return float(np.float32(number(name, default)))

    operator = DetectionPostProcess(
        max_detections=count("max_detections"),
        max_classes_per_detection=count("max_classes_per_detection"),
        num_classes=count("num_classes"),
        nms_score_threshold=single("nms_score_threshold", 0),
        nms_iou_threshold=single("nms_iou_threshold"),
        scales=tuple(single(f"{name}_scale") for name in "yxhw"),
        use_regular_nms=bool(number("use_regular_nms", 0)),
        detections_per_class=count("detections_per_class", 100),
    )
    return operator, [node.input(position) for position in range(3)]


def custom_option(options: bytes, name: str) -> Any:
    try:
        found = flexbuffers.GetRoot(options).AsMap[name]
        if found.IsNull:
            return None
        if found.IsNumeric or found.IsBool:
            return found.Value
    except KeyError:
        return None
    except DAMAGE as error:
        raise ModelError("its options are not a well-formed FlexBuffer map") from error
    raise ModelError(f"option {name} must be a number")
