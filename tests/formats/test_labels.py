import io
import zipfile

import pytest

from clbackend.formats.labels import embedded_labels, parse_labels
from clbackend.formats.limits import MAX_LABEL_BYTES
from clbackend.formats.reader import read_model
from tests.support.builder import ModelBuilder
from tests.support.shared_models import MODELS, needs_shared_models


def with_archive(files):
    with zipfile.ZipFile(content := io.BytesIO(ModelBuilder().build()), "a", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings(encoding, ending):
    assert parse_labels(f"café{ending}tench, Tinca {ending}".encode(encoding)) == {
        0: "café",
        1: "tench, Tinca",
    }


@pytest.mark.parametrize("separator", [" ", "  ", "\t", ":", ": ", ",", ";", ". "])
def test_numbered(separator):
    assert parse_labels(f"1{separator}cat\n\n 12{separator}hot dog".encode()) == {1: "cat", 12: "hot dog"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", {}),
        (b"a\n\nb\n\n", {0: "a", 2: "b"}),
        (b"7 up\ncola", {0: "7 up", 1: "cola"}),
        (b"1 cent\n1 euro", {0: "1 cent", 1: "1 euro"}),
        (b"5\n7", {0: "5", 1: "7"}),
        (b"a\x1b[2J\n\xff", {0: r"a\x1b[2J", 1: "\ufffd"}),
    ],
)
def test_unnumbered(content, expected):
    assert parse_labels(content) == expected


def test_embedded():
    content = with_archive({"vocab.txt": "the", "labels.txt": "cat\ndog", "labels_fr.txt": "chat\nchien"})
    assert embedded_labels(read_model(content)) == {0: "cat", 1: "dog"}


@pytest.mark.parametrize("files", [{}, {"vocab.txt": "the"}, {"labels.txt": "x" * (MAX_LABEL_BYTES + 1)}])
def test_archives_without_usable_labels(files):
    assert embedded_labels(read_model(with_archive(files))) is None


def test_no_archive():
    assert embedded_labels(read_model(ModelBuilder().build())) is None


def test_a_damaged_archive_never_gives_wrong_labels():
    original = with_archive({"labels.txt": "cat\ndog"})
    for position in range(original.index(b"PK"), len(original)):
        for flip in (1, 0x40, 0xFF):
            content = bytearray(original)
            content[position] ^= flip
            assert embedded_labels(read_model(content)) in (None, {0: "cat", 1: "dog"})


@needs_shared_models
def test_real_labels():
    labels = parse_labels((MODELS / "imagenet_labels.txt").read_bytes())
    assert (len(labels), labels[286]) == (1001, "Egyptian cat")
    assert embedded_labels(read_model(MODELS / "mobilenet_v2_224_uint8.tflite")) == labels
