"""One reading of a label file, and how it lines up with a model's classes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from clbackend.errors import Error
from clbackend.text import printable

Labels = Mapping[int, str]

MOST_ENTRIES = 2**18  # Of a file: its lines, or the elements of its list.
_BACKGROUND_NAMES = ("background", "bg", "dummy", "unlabeled", "unlabelled", "???")
_IMAGENET_CLASSES = 1000


class LabelError(Error):
    """A label file cannot be read, or does not say which name is whose."""


@dataclass(frozen=True, eq=False)
class Listing:
    names: Labels  # By the file's own numbers, or else by position.
    is_numbered: bool = False
    may_be_partial: bool = False  # Numbers can leave classes out.
    guesses_title: bool = False  # It leaves out a line that may be a name, as only a class count can tell.

    @staticmethod
    def in_order(names: Iterable[str]) -> Listing:
        return Listing(dict(enumerate(names)))

    def fitted(self, classes: int) -> Labels | None:
        return self.complete(classes) or (self._partial(classes) if self.may_be_partial else None)

    def complete(self, classes: int) -> Labels | None:
        """A name for each class. Models and lists each come with and without a leading background class."""
        first, count = min(self.names), len(self.names)
        if not self.has_no_gaps():
            return None
        if count == classes:
            return self._moved(-first)
        if count == classes + 1 and self._begins_with_background():
            return self._moved(-first - 1)
        if count == classes - 1 == _IMAGENET_CLASSES and not self._begins_with_background():
            return {0: "background", **self._moved(1 - first)}
        return None

    def has_no_gaps(self) -> bool:
        first = min(self.names)
        return first in (0, 1) and max(self.names) == first + len(self.names) - 1

    def as_written(self) -> Labels:
        return self._moved(-1) if min(self.names) == 1 and self._begins_with_background() else self.names

    def mismatch(self, classes: int) -> str:
        first, last, count = min(self.names), max(self.names), len(self.names)
        if not self.is_numbered:
            ends = " to ".join(f"'{printable(self.names[it], limit=40)}'" for it in (first, last))
            fix = "begin any other line with '# '" if count > classes else "add the missing ones"
            return (
                f"it has {count} name(s), from {ends}, but the model has {classes} classes; "
                f"{fix}, or give each name its class number"
            )
        if last < classes:
            return (
                f"its numbers run from {first} to {last} of the model's {classes} classes, so they may "
                "count from 0 or from 1; add a line for class 0, or name every class"
            )
        return f"its numbers run from {first} to {last}, but the model has {classes} classes"

    def _partial(self, classes: int) -> Labels | None:
        """Only the first or the last class shows whether numbers count from 0 or from 1."""
        first, last = min(self.names), max(self.names)
        if last == classes and (first > 0 or self._begins_with_background()):
            return self._moved(-1)
        may_count_from_one = first == 1 and last < classes - 1 and not self._begins_with_background()
        return None if last >= classes or may_count_from_one else self.as_written()

    def _begins_with_background(self) -> bool:
        return self.names[min(self.names)].strip("_<>[]() ").lower() in _BACKGROUND_NAMES

    def _moved(self, step: int) -> dict[int, str]:
        return {number + step: name for number, name in self.names.items() if number + step >= 0}


def numbered(pairs: Iterable[tuple[int, str]]) -> list[Listing]:
    """The readings of names whose numbers are surely not part of them. Empty if a number is repeated."""
    pairs = list(pairs)
    if not pairs or len(names := dict(pairs)) != len(pairs):
        return []
    by_number = Listing(names, is_numbered=True, may_be_partial=True)
    # A data set's own ids, such as COCO's 80 from 1 to 90, give the order of the classes.
    return [by_number, Listing.in_order(names.values())] if list(names) == sorted(names) else [by_number]
