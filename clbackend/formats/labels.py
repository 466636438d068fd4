"""Class names, from a label file or from the zip archive that model metadata appends."""

from __future__ import annotations

import codecs
import io
import re
import zipfile
import zlib

from clbackend.formats.limits import MAX_LABEL_BYTES
from clbackend.formats.model_file import ModelFile
from clbackend.formats.text import printable

_NUMBERED = re.compile(r"([0-9]{1,9})(?:\s*[:,;]\s*|\.?\s+|$)(.*)")
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)
# zipfile bounds the output of these methods only.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def parse_labels(content: bytes) -> dict[int, str]:
    """Printable labels by class. Lines count from 0, unless every one begins with its own number."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    stripped = (" ".join(line.split()) for line in io.StringIO(text, newline=None))
    by_line = {index: line for index, line in enumerate(stripped) if line}
    labels = _numbered(list(by_line.values())) or by_line
    return {index: printable(label, limit=400) for index, label in labels.items()}


def _numbered(lines: list[str]) -> dict[int, str] | None:
    matches = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if len({int(match[1]) for match in matches}) != len(lines):
        return None
    # Where no line has more than its number, as for digits, the numbers are the labels.
    return {int(match[1]): match[2] for match in matches if match[2]} or None


def embedded_labels(model_file: ModelFile) -> dict[int, str] | None:
    """The model's own labels. It runs without them, so a damaged or oversized archive counts as none."""
    try:
        with zipfile.ZipFile(io.BytesIO(model_file.content)) as archive:
            # The first one, because translations follow the default language.
            entry = next(filter(_holds_labels, archive.infolist()), None)
            if entry is None:
                return None
            with archive.open(entry) as file:
                return parse_labels(file.read(MAX_LABEL_BYTES)) or None
    except _BAD_ARCHIVE:
        return None


def _holds_labels(entry: zipfile.ZipInfo) -> bool:
    name = entry.filename.lower()
    is_named_so = "label" in name or (
        name.endswith(".txt") and not re.search("vocab|calibration|licen", name)
    )
    return is_named_so and entry.file_size <= MAX_LABEL_BYTES and entry.compress_type in _BOUNDED_METHODS
