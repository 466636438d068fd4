import struct

import numpy as np
import pytest

from clbackend.importers.labels import embedded_labels
from clbackend.importers.metadata import Normalization, read_metadata
from clbackend.importers.reader import read_model
from clbackend.limits import MAX_LABEL_BYTES
from tests.support.builder import ModelBuilder
from tests.support.metadata import add_metadata, metadata_buffer, ultralytics_files, with_archive
from tests.support.shared_models import MODELS, needs_shared_models

PETS = {0: "cat", 1: "dog"}


def model(buffer=None, files=None, format="tflite"):
    builder = ModelBuilder(format)
    if buffer is not None:
        add_metadata(builder, buffer)
    return read_model(with_archive(builder.build(), files) if files else builder.build())


@pytest.mark.parametrize("format", ["tflite", "circle"])
def test_each_input_has_its_own_normalization(format):
    metadata = read_metadata(model(metadata_buffer([None, ([1, 2, 3], [4])]), format=format))
    assert metadata.normalizations == {1: Normalization((1, 2, 3), (4,))} and not metadata.problems


@pytest.mark.parametrize("pair", [([0], [0]), ([np.nan], [1]), ([], [1])])
def test_unusable_numbers_are_reported(pair):
    metadata = read_metadata(model(metadata_buffer([pair])))
    assert not metadata.normalizations and "cannot be used" in metadata.problems[0]


def test_damage_is_reported_and_never_raised():
    original = metadata_buffer([([0], [255])], "names")
    damaged = [original[:length] for length in range(1, len(original), 3)]
    for position in range(len(original)):
        damaged += [original[:position] + it + original[position + 1 :] for it in (b"\x7f", b"\xff")]
    problems = {it for content in damaged for it in read_metadata(model(content)).problems}
    assert "its TFLITE_METADATA is damaged" in problems


def test_tables_that_share_their_parts_cannot_take_quadratic_time():
    def repeated(count):
        """A vector whose entries all lead to the table after the next 20 bytes."""
        return struct.pack(f"<{count + 1}I", count, *range(4 * count + 20, 20, -4))

    def table(field):
        """Its one field leads to what follows it."""
        return struct.pack("<10HiI", 20, 8, *(4 * (it == field) for it in range(8)), 20, 4)

    content = struct.pack("<I4s", 28, b"M001") + table(3) + repeated(1) + table(2)
    sound, huge = (content + repeated(it) + table(4) + repeated(it) + table(None) for it in (3, 50_000))
    assert not read_metadata(model(sound)).problems
    assert "damaged" in read_metadata(model(huge)).problems[0]


@pytest.mark.parametrize(
    "files",
    [
        ultralytics_files(["cat", "dog"]),
        {"temp_meta.txt": str({"task": "detect", "imgsz": [8, 8], "names": PETS})},
    ],
)
def test_ultralytics(files):
    metadata = read_metadata(file := model(files=files))
    assert (metadata.normalizations, metadata.ultralytics.task) == (
        {0: Normalization((0,), (255,))},
        "detect",
    )
    assert embedded_labels(file) == PETS


@pytest.mark.parametrize(("text", "problems"), [('{"task": "x"}', 0), ('{"task":', 1), ("[" * 100_000, 1)])
def test_another_or_a_damaged_metadata_json_says_nothing(text, problems):
    metadata = read_metadata(model(files={"metadata.json": text}))
    assert (metadata.normalizations, metadata.ultralytics, len(metadata.problems)) == ({}, None, problems)


def test_labels_are_the_declared_file_or_the_first_that_is_named_so():
    files = {"vocab.txt": "the", "labels.txt": "cat\ndog", "français": "chat\nchien"}
    assert embedded_labels(model(files=files)) == PETS
    assert embedded_labels(model(metadata_buffer(label_file="français"), files)) == {0: "chat", 1: "chien"}


@pytest.mark.parametrize("files", [{}, {"vocab.txt": "the"}, {"labels.txt": "x" * (MAX_LABEL_BYTES + 1)}])
def test_archives_without_usable_labels(files):
    assert embedded_labels(model(files=files)) is None


def test_a_damaged_archive_never_gives_wrong_labels():
    original = with_archive(ModelBuilder().build(), {"labels.txt": "cat\ndog"})
    for position in range(original.index(b"PK"), len(original)):
        for flip in (1, 0x40, 0xFF):
            content = bytearray(original)
            content[position] ^= flip
            assert embedded_labels(read_model(content)) in (None, PETS)


@needs_shared_models
def test_real_metadata():
    file = read_model(MODELS / "mobilenet_v2_224_uint8.tflite")
    assert read_metadata(file).normalizations == {0: Normalization((127.5,), (127.5,))}
    assert embedded_labels(file)[286] == "Egyptian cat"
