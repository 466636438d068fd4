"""What a model says about its use: how to prepare pictures and sounds, and what its classes are called.

A model runs without any of it, so damage is reported in `Metadata.problems` and never raised.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from clbackend.errors import ModelError
from clbackend.importers.metadata.archive import Archive
from clbackend.importers.metadata.flatbuffer import (
    AudioFormat,
    Normalization,
    TensorFacts,
    read_tensor_facts,
)
from clbackend.importers.metadata.ultralytics import Ultralytics, from_archive, from_properties
from clbackend.importers.model_file import ModelFile
from clbackend.importers.onnx.file import OnnxFile

__all__ = ["AudioFormat", "Metadata", "Normalization", "Ultralytics", "read_metadata"]

_ZERO_TO_ONE = Normalization((0.0,), (255.0,))


@dataclass(frozen=True, eq=False)
class Metadata:
    normalizations: Mapping[int, Normalization]  # By the input's position.
    labels: bytes | None = None  # A label file.
    ultralytics: Ultralytics | None = None
    audio: Mapping[int, AudioFormat] = field(default_factory=dict)  # By the input's position.
    problems: tuple[str, ...] = ()


def read_metadata(file: ModelFile) -> Metadata:
    problems, facts, exported, labels = [], TensorFacts(), None, None
    try:
        facts = read_tensor_facts(file)
    except ModelError as error:
        problems.append(str(error))
    try:
        if isinstance(file, OnnxFile):
            exported = from_properties(file.interface.about["custom_metadata_map"])
        elif not (exported := from_archive(archive := Archive(file.content))):
            labels = _labels(archive, facts)
    except ModelError as error:
        problems.append(str(error))
    normalizations = facts.normalizations
    if exported:
        normalizations, labels = {0: _ZERO_TO_ONE, **normalizations}, exported.labels
    return Metadata(normalizations, labels, exported, facts.audio, tuple(problems))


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
