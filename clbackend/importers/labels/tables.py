"""Labels in a table with a row of headings, as spreadsheets save them."""

from __future__ import annotations

import csv
from collections.abc import Sequence

from clbackend.importers.labels.columns import choose_columns, is_heading
from clbackend.importers.labels.listing import LabelError, Listing, numbered

DELIMITERS = ",;\t|"
_MOST_COLUMNS = 64
_MOST_TITLE_LINES = 8

Lines = Sequence[str]


def table_listings(lines: Lines) -> list[Listing]:
    """Those of a table under a row of headings; none if there is no such row."""
    for place, line in enumerate(lines[:_MOST_TITLE_LINES]):
        delimiter = max(DELIMITERS, key=line.count)
        (headings,), body = records([line], delimiter), lines[place + 1 :]
        if any(it.isdecimal() for it in headings):
            break
        is_table = all(map(is_heading, headings)) or 2 * sum(delimiter in it for it in body) > len(body)
        if is_table and 1 < len(headings) <= _MOST_COLUMNS and any(map(is_heading, headings)):
            rows = [_row(it, delimiter, len(headings)) for it in records(body, delimiter) if it != headings]
            return _row_listings(headings, rows)
    return []


def _row_listings(headings: Lines, rows: Sequence[Lines]) -> list[Listing]:
    # A total or a note may follow the last numbered row.
    last = max((place for place, row in enumerate(rows) if any(map(str.isdecimal, row))), default=0)
    for kept in (rows, rows[: last + 1] if 2 * (last + 1) > len(rows) else rows):
        number, name = choose_columns(headings, kept)
        if number is not None and name is not None:
            if listings := numbered((int(row[number]), row[name]) for row in kept):
                return listings
            raise LabelError(f"its column {number + 1} gives one class number to several names")
    if (name := choose_columns(headings, rows)[1]) is None:
        raise LabelError("its table has no names")
    return [Listing.in_order(row[name] for row in rows)]


def _row(record: Lines, delimiter: str, width: int) -> list[str]:
    cells = [*record, *[""] * width]
    # The last column may hold the delimiter without quotes: "0,tench, Tinca tinca".
    return [*cells[: width - 1], f"{delimiter} ".join(filter(None, cells[width - 1 :]))]


def records(lines: Lines, delimiter: str) -> list[list[str]]:
    reader = csv.reader((f"{it}\n" for it in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        return [[" ".join(it.split()) for it in cells] for cells in reader]
    except csv.Error as error:
        raise LabelError(f"a line cannot be read: {error}") from None
