"""What Ultralytics' exporter says of a model: in a file of a .tflite's archive, or in ONNX's properties."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from clbackend.errors import ModelError
from clbackend.importers.literals import parse_literal
from clbackend.importers.metadata.archive import Archive
from clbackend.limits import MAX_PICTURE_SIDE

_FILES = ("metadata.json", "temp_meta.txt")  # The second is from its earlier exporters.
_ALWAYS_GIVEN = {"task", "names", "imgsz"}
_LITERALS = ("names", "imgsz", "stride", "args", "end2end")
_TASKS_WITH_BOXES = ("detect", "segment", "pose", "obb")


@dataclass(frozen=True)
class Ultralytics:
    task: str  # As it names them: "detect", "classify", "pose".
    labels: bytes  # A label file.
    classes: int
    size: tuple[int, int]  # The width and height that it was exported for.
    stride: int  # Any other width or height must be a multiple of this.
    is_finished: bool  # Its boxes need no suppression.
    is_detr: bool  # RT-DETR, whose finished boxes are centres and sizes.

    @property
    def keeps_proportions(self) -> bool:
        return self.task in _TASKS_WITH_BOXES and not self.is_detr


def from_archive(archive: Archive) -> Ultralytics | None:
    if (name := next((it for it in _FILES if it in archive.names), None)) is None:
        return None
    content = archive.read(name)
    try:
        document = parse_literal(content.decode())
        if isinstance(document, dict) and document.keys() >= _ALWAYS_GIVEN:
            return _described(document)
        return None
    except ValueError as error:
        raise ModelError(f"its {name} is damaged: {error}") from None


def from_properties(properties: Mapping[str, str]) -> Ultralytics | None:
    """Each value is as Python prints it."""
    if not properties.keys() >= _ALWAYS_GIVEN:
        return None
    try:
        literals = {key: parse_literal(properties[key]) for key in _LITERALS if key in properties}
        return _described({**properties, **literals})
    except ValueError as error:
        raise ModelError(f"its Ultralytics metadata is damaged: {error}") from None


def _described(document: Mapping[str, Any]) -> Ultralytics:
    names, sides, options = document["names"], document["imgsz"], document.get("args")
    sides, stride = sides if isinstance(sides, list | tuple) else [sides] * 2, document.get("stride", 1)
    if len(sides) != 2 or not all(type(it) is int and 0 < it <= MAX_PICTURE_SIDE for it in (*sides, stride)):
        raise ValueError("imgsz must be a height and a width, and stride a number of pixels")
    if not isinstance(names, dict | list):
        raise ValueError("names must list the classes")
    return Ultralytics(
        task=str(document["task"]),
        labels=json.dumps(names, default=str, skipkeys=True).encode(),
        classes=len(names),
        size=(sides[1], sides[0]),
        stride=stride,
        is_finished=bool(document.get("end2end") or (isinstance(options, dict) and options.get("nms"))),
        is_detr=document.get("head") == "RTDETRDecoder",
    )
