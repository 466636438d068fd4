"""What a model says about its use: how to prepare pictures and sounds, and what its classes are called.

A model runs without any of it, so damage is reported in `Metadata.problems` and never raised.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from clbackend.errors import ModelError
from clbackend.importers.literals import parse_literal
from clbackend.importers.model_file import ModelFile
from clbackend.importers.tflite.metadata.archive import Archive
from clbackend.importers.tflite.metadata.flatbuffer import (
    AudioFormat,
    Normalization,
    TensorFacts,
    read_tensor_facts,
)

__all__ = ["AudioFormat", "Metadata", "Normalization", "read_metadata"]

_ULTRALYTICS_FILES = ("metadata.json", "temp_meta.txt")  # The second is from its earlier exporters.
_ZERO_TO_ONE = Normalization((0.0,), (255.0,))


@dataclass(frozen=True, eq=False)
class Metadata:
    normalizations: Mapping[int, Normalization]  # By the input's position.
    labels: bytes | None = None  # A label file.
    yolo_task: str | None = None  # As Ultralytics names it: "detect", "classify", "pose".
    yolo_is_finished: bool = False  # Its boxes need no suppression.
    audio: Mapping[int, AudioFormat] = field(default_factory=dict)  # By the input's position.
    problems: tuple[str, ...] = ()


def read_metadata(file: ModelFile) -> Metadata:
    if file.format == "onnx":
        return Metadata({})
    problems = []
    try:
        facts = read_tensor_facts(file)
    except ModelError as error:
        facts = TensorFacts()
        problems.append(str(error))
    metadata = Metadata(facts.normalizations)
    try:
        archive = Archive(file.content)
        metadata = _from_ultralytics(archive, facts) or replace(metadata, labels=_labels(archive, facts))
    except ModelError as error:
        problems.append(str(error))
    return replace(metadata, audio=facts.audio, problems=tuple(problems))


def _from_ultralytics(archive: Archive, facts: TensorFacts) -> Metadata | None:
    name = next((it for it in _ULTRALYTICS_FILES if it in archive.names), None)
    if name is None:
        return None
    content = archive.read(name)
    try:
        document = parse_literal(content.decode())
    except ValueError as error:
        raise ModelError(f"its {name} is damaged: {error}") from None
    if not isinstance(document, dict) or not {"task", "names", "imgsz"} <= document.keys():
        return None
    options = document.get("args")
    is_finished = bool(document.get("end2end") or (isinstance(options, dict) and options.get("nms")))
    return Metadata({0: _ZERO_TO_ONE, **facts.normalizations}, content, str(document["task"]), is_finished)


def _labels(archive: Archive, facts: TensorFacts) -> bytes | None:
    """The first that is declared, or else named so, because translations follow the default language."""
    declared = (it for it in facts.label_files if it in archive.names)
    name = next(declared, None) or next(filter(_is_named_like_labels, archive.names), None)
    return None if name is None else archive.read(name)


def _is_named_like_labels(name: str) -> bool:
    name = name.lower()
    return "label" in name or (
        name.endswith(".txt") and not re.search("vocab|calibration|licen|readme", name)
    )
