"""The reader of TFLite_Detection_PostProcess, whose options are a FlexBuffer map."""

from __future__ import annotations

import struct
from functools import partial

import numpy as np
from flatbuffers import flexbuffers

from clbackend.errors import ModelError
from clbackend.importers.tflite.node import Application, FileNode
from clbackend.ops.nn.detection import DetectionPostProcess

# The FlexBuffer reader checks nothing, and fails in whichever way the damage leads it.
DAMAGE = (ArithmeticError, AssertionError, LookupError, TypeError, ValueError, struct.error)


def read_detection(node: FileNode) -> Application:
    count = partial(custom_integer, node)

    def single(name: str, default: float | None = None) -> float:
        with np.errstate(over="ignore"):
            return float(np.float32(custom_number(node, name, default)))

    operator = DetectionPostProcess(
        max_detections=count("max_detections"),
        max_classes_per_detection=count("max_classes_per_detection"),
        num_classes=count("num_classes"),
        nms_score_threshold=single("nms_score_threshold", 0),
        nms_iou_threshold=single("nms_iou_threshold"),
        scales=tuple(single(f"{name}_scale") for name in "yxhw"),
        use_regular_nms=bool(custom_number(node, "use_regular_nms", 0)),
        detections_per_class=count("detections_per_class", 100),
    )
    return operator, node.operands(0, 1, 2)


def custom_number(node: FileNode, name: str, default: float | None = None) -> float:
    try:
        found = flexbuffers.GetRoot(node.operator.custom_options).AsMap[name]
        if found.IsNumeric or found.IsBool:
            return float(found.Value)
        is_missing = found.IsNull
    except KeyError:
        is_missing = True
    except DAMAGE as error:
        raise ModelError("its options are not a well-formed FlexBuffer map") from error
    if not is_missing or default is None:
        raise ModelError(f"option {name} is missing" if is_missing else f"option {name} must be a number")
    return default


def custom_integer(node: FileNode, name: str, default: int | None = None) -> int:
    """As in the reference, a fraction is cut off."""
    if not abs(found := custom_number(node, name, default)) < 2**31:
        raise ModelError(f"option {name} is {found}, which is not an int32")
    return int(found)
