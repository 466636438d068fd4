"""The TFLITE_METADATA buffer. Its bindings come only with large packages, and few of its fields matter."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from flatbuffers.number_types import Float32Flags, Uint8Flags, Uint32Flags, UOffsetTFlags
from flatbuffers.table import Table

from clbackend.errors import ModelError
from clbackend.importers.model_file import ModelFile
from clbackend.importers.tflite.schemas import SCHEMAS
from clbackend.importers.tflite.source import Source, checked_index

_NAME, _IDENTIFIER = "TFLITE_METADATA", b"M001"
_TABLE_BYTES = 32  # What a visit to a table is charged.

# The fields' ids, table by table.
_MODEL_SUBGRAPHS = 3
_SUBGRAPH_INPUTS, _SUBGRAPH_OUTPUTS = 2, 3
_TENSOR_CONTENT, _TENSOR_PROCESS_UNITS, _TENSOR_FILES = 3, 4, 6
_CONTENT_KIND, _CONTENT_PROPERTIES = 0, 1
_AUDIO_SAMPLE_RATE, _AUDIO_CHANNELS = 0, 1
_UNIT_KIND, _UNIT_OPTIONS = 0, 1
_NORMALIZATION_MEAN, _NORMALIZATION_STD = 0, 1
_FILE_NAME, _FILE_KIND = 0, 2

_NORMALIZATION_KIND, _AUDIO_KIND = 1, 4
_LABEL_KINDS = (2, 3)  # Those of an axis, and those of a tensor's values.


@dataclass(frozen=True)
class Normalization:
    """The model sees (pixel - mean) / std, with one number or one for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass(frozen=True)
class AudioFormat:
    """Either is None where the model does not say."""

    sample_rate: int | None
    channels: int | None


@dataclass(frozen=True, eq=False)
class TensorFacts:
    normalizations: Mapping[int, Normalization] = field(default_factory=dict)  # By the input's position.
    audio: Mapping[int, AudioFormat] = field(default_factory=dict)  # Likewise.
    label_files: Sequence[str] = ()  # In the appended archive.


def read_tensor_facts(file: ModelFile) -> TensorFacts:
    """Those of the main subgraph. Raises `ModelError` for damage."""
    try:
        content = _buffer(file)
        subgraph = content and next(_Node.root(content).children(_MODEL_SUBGRAPHS), None)
        facts = _facts(subgraph) if subgraph else TensorFacts()
    except (struct.error, TypeError, ValueError) as error:  # An offset leads outside, or `Source` objects.
        raise ModelError(f"its {_NAME} is damaged") from error
    for it in facts.normalizations.values():
        if not (it.mean and it.std and all(it.std) and all(map(math.isfinite, it.mean + it.std))):
            raise ModelError(f"its {_NAME} has a mean or std that cannot be used")
    return facts


def _buffer(file: ModelFile) -> bytes | None:
    if file.format not in SCHEMAS:
        return None
    source, model = Source(file.content), SCHEMAS[file.format].binding("Model").GetRootAs(file.content)
    for entry in source.tables(model, "Metadata"):
        if source.text(entry.Name()) == _NAME:
            buffer = model.Buffers(checked_index("metadata", "buffer", entry.Buffer(), model.BuffersLength()))
            outside = source.outside("metadata", buffer.Offset(), buffer.Size())
            return (source.view(buffer, "Data", "u1") if outside is None else outside).tobytes()
    return None


def _facts(subgraph: _Node) -> TensorFacts:
    normalizations = {
        position: Normalization(options.floats(_NORMALIZATION_MEAN), options.floats(_NORMALIZATION_STD))
        for position, tensor in enumerate(subgraph.children(_SUBGRAPH_INPUTS))
        for unit in tensor.children(_TENSOR_PROCESS_UNITS)
        if unit.byte(_UNIT_KIND) == _NORMALIZATION_KIND and (options := unit.child(_UNIT_OPTIONS))
    }
    audio = {
        position: AudioFormat(it.unsigned(_AUDIO_SAMPLE_RATE) or None, it.unsigned(_AUDIO_CHANNELS) or None)
        for position, tensor in enumerate(subgraph.children(_SUBGRAPH_INPUTS))
        if (content := tensor.child(_TENSOR_CONTENT))
        and content.byte(_CONTENT_KIND) == _AUDIO_KIND
        and (it := content.child(_CONTENT_PROPERTIES))
    }
    label_files = [
        file.text(_FILE_NAME)
        for tensor in subgraph.children(_SUBGRAPH_OUTPUTS)
        for file in tensor.children(_TENSOR_FILES)
        if file.byte(_FILE_KIND) in _LABEL_KINDS
    ]
    return TensorFacts(normalizations, audio, label_files)


class _Node:
    """A table whose fields go by id. All that is read is charged, since tables may share their parts."""

    def __init__(self, source: Source, pointer: int) -> None:
        source.charge(_TABLE_BYTES)
        self._source = source
        self._table = Table(source.content, pointer + Table(source.content, 0).Get(UOffsetTFlags, pointer))

    @staticmethod
    def root(content: bytes) -> _Node:
        if content[4:8] != _IDENTIFIER:
            raise ValueError("not metadata")
        return _Node(Source(content), 0)

    def child(self, field: int) -> _Node | None:
        return _Node(self._source, self._table.Pos + offset) if (offset := self._offset(field)) else None

    def children(self, field: int) -> Iterator[_Node]:
        if offset := self._offset(field):
            start = self._table.Vector(offset)
            for index in range(self._table.VectorLen(offset)):
                yield _Node(self._source, start + 4 * index)

    def byte(self, field: int) -> int:
        return int(self._table.GetSlot(4 + 2 * field, 0, Uint8Flags))

    def unsigned(self, field: int) -> int:
        return int(self._table.GetSlot(4 + 2 * field, 0, Uint32Flags))

    def floats(self, field: int) -> tuple[float, ...]:
        if not (offset := self._offset(field)):
            return ()
        self._source.charge(Float32Flags.bytewidth * self._table.VectorLen(offset))
        return tuple(self._table.GetVectorAsNumpy(Float32Flags, offset).tolist())

    def text(self, field: int) -> str:
        offset = self._offset(field)
        return self._source.text(self._table.String(self._table.Pos + offset)) if offset else ""

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field))
