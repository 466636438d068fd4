"""Which of a table's columns, or an object's keys, hold the class's number and its name."""

from __future__ import annotations

import re
from collections.abc import Sequence

# The best first.
_NUMBER_HEADINGS = (
    *("index", "idx", "classindex", "classidx", "labelindex", "trainid", "id", "classid", "labelid"),
    *("categoryid", "number", "no", "nr", "class", "label", ""),
)
_NAME_HEADINGS = (
    *("displayname", "name", "classname", "labelname", "categoryname", "label", "class", "category"),
    *("names", "labels", "classes", "description"),
)

Row = Sequence[str]


def is_heading(cell: str) -> bool:
    return bool(cell) and _plain(cell) in _NUMBER_HEADINGS + _NAME_HEADINGS


def is_number(cell: str) -> bool:
    return re.fullmatch(r"[0-9]{1,9}", cell) is not None


def choose_columns(headings: Row, rows: Sequence[Row]) -> tuple[int | None, int | None]:
    """The places of the number and of the name. Every row has a cell for each heading."""
    plain, places = [_plain(it) for it in headings], range(len(headings))
    numeric = {it for it in places if all(is_number(row[it]) for row in rows)}
    numbers = [it for heading in _NUMBER_HEADINGS for it in places if plain[it] == heading and it in numeric]
    number = next(iter(numbers), 0 if 0 in numeric and plain[0] not in _NAME_HEADINGS else None)
    filled = [it for it in places if it != number and any(row[it] for row in rows)]
    named = [it for heading in _NAME_HEADINGS for it in filled if plain[it] == heading]
    return number, min(named or filled, key=numeric.__contains__, default=None)


def _plain(heading: str) -> str:
    return re.sub(r"[\s_.#-]", "", heading.lower())
