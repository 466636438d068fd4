"""The zip archive that metadata writers append to a model."""

from __future__ import annotations

import io
import zipfile
import zlib

from clbackend.errors import ModelError
from clbackend.importers.mapping import Content
from clbackend.limits import MAX_LABEL_BYTES
from clbackend.text import printable

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError)
# zipfile bounds the output of these methods only.
_BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class Archive:
    """Empty where a model has none: its weights can look like the end of one."""

    def __init__(self, content: Content) -> None:
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(content))
            self.names = {it.filename: it for it in self._zip.infolist()}
        except _DAMAGE:
            self.names = {}

    def read(self, name: str) -> bytes:
        entry = self.names[name]
        if entry.file_size > MAX_LABEL_BYTES or entry.compress_type not in _BOUNDED_METHODS:
            raise ModelError(f"its {printable(name)} is too large, or compressed in an unusual way")
        try:
            with self._zip.open(entry) as file:
                return file.read(MAX_LABEL_BYTES)
        except _DAMAGE as error:
            raise ModelError(f"its {printable(name)} is damaged") from error
