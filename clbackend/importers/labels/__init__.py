"""Class names. A file may be read in several ways, and the model's class count chooses among them."""

from __future__ import annotations

from collections.abc import Iterable

from clbackend.importers.labels.documents import document_listings
from clbackend.importers.labels.lines import line_listings
from clbackend.importers.labels.listing import LabelError, Labels, Listing
from clbackend.importers.metadata import read_metadata
from clbackend.importers.model_file import ModelFile
from clbackend.limits import MAX_LABEL_BYTES
from clbackend.text import decoded, printable

__all__ = ["LabelError", "LabelFile", "Labels", "embedded_labels"]


class LabelFile:
    """Errors are `LabelError`, and begin with `source`."""

    def __init__(self, content: bytes, source: str) -> None:
        self._source = printable(source, limit=400)
        try:
            self._listings = _listings(content)
        except LabelError as error:
            raise LabelError(f"{self._source}: {error}") from None

    def fits(self, classes: int) -> bool:
        """Whether it names just that many classes."""
        return any(it.complete(classes) for it in self._listings)

    def names(self, classes: int | None) -> Labels:
        """Printable names by class. Where the count is not known, no line is guessed to be a title."""
        if classes is None:
            readings: Iterable[Labels | None] = (
                it.as_written() for it in self._listings if not it.guesses_title
            )
        else:
            readings = (it.fitted(classes) for it in self._listings)
        if (names := next(filter(None, readings), None)) is None:
            raise LabelError(f"{self._source}: {self._listings[0].mismatch(classes or 0)}")
        return {index: printable(name, limit=400) for index, name in names.items() if name}


def embedded_labels(model_file: ModelFile) -> Labels | None:
    """The model's own labels. It runs without them, so damaged ones count as none."""
    content = read_metadata(model_file).labels
    try:
        return LabelFile(content, "").names(None) if content else None
    except LabelError:
        return None


def _listings(content: bytes) -> list[Listing]:
    if len(content) > MAX_LABEL_BYTES:
        raise LabelError(f"a label file may have at most {MAX_LABEL_BYTES:,} bytes")
    if (text := decoded(content)) is None:
        raise LabelError("this is not a text file; save the labels as text, CSV or JSON")
    listings = [it for it in document_listings(text) or line_listings(text) if any(it.names.values())]
    if not listings:
        raise LabelError("it holds no labels")
    return listings
