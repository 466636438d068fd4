"""Labels one to a line: plain, numbered or in a table, among titles, comments and empty lines."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, islice

from clbackend.importers.labels.columns import is_heading
from clbackend.importers.labels.listing import MOST_ENTRIES, LabelError, Listing
from clbackend.importers.labels.tables import DELIMITERS, Lines, records, table_listings

_COMMENT = re.compile(r"(#+|//)\s.*|sep=.|```\w*")
# Each of these is a class in some models, such as those that read text.
_DECORATION = re.compile(r"(#|//).*|[-,;|:\s]+")
_RULE = re.compile(r"[-=_*~]{3,}")
_TITLE = re.compile(r"(?i).*(:|\b(labels|label ?map|classes|categories|names|list|model|data ?set)\b.*)")
_NUMBER_FIRST = re.compile(
    r"""["'\[(]?(?P<number>[0-9]{1,9})["'\])]?(?: ?[:,;=|\t]\s?|\. | - | |$)(?P<name>.*)"""
)
_NUMBER_LAST = re.compile(r"(?P<name>.*?)(?: ?[:,;=|\t]\s?| )(?P<number>[0-9]{1,9})")


def line_listings(text: str) -> Iterator[Listing]:
    """Every way to read the lines, the likeliest first."""
    lines = [_tidied(it) for it in islice(io.StringIO(text.rstrip("\x1a"), newline=None), MOST_ENTRIES + 1)]
    if len(lines) > MOST_ENTRIES:
        raise LabelError(f"a label file may have at most {MOST_ENTRIES:,} lines")
    lines = [line for line in lines if not _COMMENT.fullmatch(line)]
    unruled = ("" if _RULE.fullmatch(line) else line for line in lines)
    undecorated = [line for line in unruled if not _DECORATION.fullmatch(line)]
    if table := table_listings([line for line in undecorated if line]):
        yield from table
        return
    yield from _listings(undecorated)
    if undecorated != lines:
        yield from _listings(lines)


def _tidied(line: str) -> str:
    line = re.sub(r"[^\S\t]+", " ", line.replace("\ufeff", "").replace("\u200b", ""))
    return line.strip().partition(" # ")[0]


def _listings(lines: Lines) -> Iterator[Listing]:
    if not (filled := [line for line in lines if line]):
        return
    by_number = [it for form in (_NUMBER_FIRST, _NUMBER_LAST) if (it := _numbered(filled, form))]
    if _TITLE.fullmatch(filled[0]) and (untitled := _numbered(filled[1:], _NUMBER_FIRST)):  # "3 classes"
        by_number.append(untitled)
    for listing, is_sure in by_number:
        if is_sure or (listing.has_no_gaps() and len(listing.names) > 1):
            yield replace(
                listing, may_be_partial=listing.may_be_partial and is_sure, guesses_title=not is_sure
            )
    for names in _plain_lists(lines, filled):
        is_guess = sum(map(bool, names)) < len(filled) and not _is_surely_title(filled[0])
        yield replace(Listing.in_order(map(_name, names)), guesses_title=is_guess)
    # Only now, because "stop", "1 euro", "2 cents" is a plain list for three classes.
    yield from (listing for listing, is_sure in by_number if not is_sure)


def _numbered(lines: Lines, form: re.Pattern[str]) -> tuple[Listing, bool] | None:
    """The numbered lines, without any above and below them, and whether those are surely no names."""
    matches = [form.fullmatch(line) for line in lines]
    places = [place for place, match in enumerate(matches) if match]
    found = [match for match in matches if match]
    names = {int(it["number"]): _name(it["name"]) for it in found}
    if 2 * len(names) < len(lines) or not any(names.values()) or len(names) != places[-1] - places[0] + 1:
        return None
    if len(found) > 1 and len({it.lower().rstrip("s") for it in names.values()}) == 1:
        return None  # "1 star", "2 stars".
    others = (line for line, match in zip(lines, matches, strict=True) if not match)
    is_sure = all(_is_title(line) for line in others)
    return Listing(names, is_numbered=True, may_be_partial=form is _NUMBER_FIRST), is_sure


def _plain_lists(lines: Lines, filled: Lines) -> Iterator[Lines]:
    first = lines.index(filled[0])
    spaced = lines[: max(place for place, line in enumerate(lines) if line) + 1]
    if _is_title(filled[0]):
        yield from (filled[1:], spaced[first + 1 :])
        if _is_surely_title(filled[0]):
            return  # It is no class, even if one is missing.
    yield from (spaced[first:], spaced, filled)  # An empty line may stand for a class without a name.

    paragraphs = [list(group) for is_filled, group in groupby(lines, bool) if is_filled]
    longest = max(paragraphs, key=len)
    if sum(len(it) == len(longest) for it in paragraphs) == 1:
        yield longest  # The others are a title or notes.
        if len(longest) > 1 and (_is_title(longest[0]) or _stands_out(longest[0], longest[1:])):
            yield longest[1:]
    if len(filled) == 1:
        yield from records(filled, max(DELIMITERS, key=filled[0].count))


def _is_title(line: str) -> bool:
    return is_heading(_name(line)) or _TITLE.fullmatch(_name(line)) is not None


def _is_surely_title(line: str) -> bool:
    return line.endswith(":") and line != ":"


def _stands_out(line: str, others: Lines) -> bool:
    """As a title does: by its capital, by its length, or by being the count of the others."""
    if line == str(len(others)) and not others[0].isdecimal():
        return True
    if line[0].isupper() and not any(it[0].isupper() for it in others):
        return True
    return line.count(" ") >= 2 + max(it.count(" ") for it in others)


def _name(text: str) -> str:
    """Without the quotes, the empty cells and the bullet that a spreadsheet or an editor adds."""
    name = text.strip(",;\t ").removeprefix("- ")
    if len(name) > 2 and name[0] == name[-1] and name[0] in "\"'":
        name = name[1:-1].replace('""', '"')
    return " ".join((name or text).split())
