"""The class names of one run: those given, or else the model's own."""

from __future__ import annotations

from clbackend.cli.output import note
from clbackend.importers.labels import LabelError, LabelFile, Labels
from clbackend.importers.metadata import Metadata
from clbackend.limits import MAX_LABEL_BYTES


class ClassNames:
    """A fault in a file that was given is an error. The model's own labels are only left out."""

    def __init__(self, path: str | None, metadata: Metadata) -> None:
        self._is_given, self._file = bool(path), None
        self.is_unused = self._is_given
        try:
            if path:
                with open(path, "rb") as file:
                    self._file = LabelFile(file.read(MAX_LABEL_BYTES + 1), path)
            elif metadata.labels:
                self._file = LabelFile(metadata.labels, "the model's own label file")
        except LabelError as error:
            self._report(error)

    def fit(self, classes: int) -> bool:
        return self._file is not None and self._file.fits(classes)

    def of(self, classes: int | None) -> Labels:
        self.is_unused = False
        try:
            return self._file.names(classes) if self._file else {}
        except LabelError as error:
            self._report(error)
            return {}

    def _report(self, error: LabelError) -> None:
        if self._is_given:
            raise error
        note(f"warning: {error}")
