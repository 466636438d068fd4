"""Labels in JSON, in Python's literals, and in the label maps of TensorFlow's detectors."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from clbackend.importers.labels.columns import choose_columns, is_heading, is_number
from clbackend.importers.labels.listing import MOST_ENTRIES, LabelError, Listing, numbered
from clbackend.importers.literals import parse_literal

# Not "[background]", which is a name. `names = [...]` is as in a script or a data set's YAML.
_DOCUMENT = re.compile(r"""(?:\w+ ?[=:] ?)?(\{\s*["'0-9}/]|\[\s*["'{\[\]/]|\[[\s0-9,]*\]\Z)""")
_COMMENT = re.compile(r"^[ \t]*(?:#|//|```).*", re.MULTILINE)
_ITEM = re.compile(r"\bitem:? ?\{([^{}]*)")
_FIELD = re.compile(r"""\b(id|name|display_name) ?: *(?:"([^"\n]*)"|'([^'\n]*)'|([0-9]+))""")
_LIST_KEYS = ("id2label", "names", "labels", "classes", "class_names", "categories", "label2id")
_MOST_KEYS = 8
_NO_LABELS = "it must hold a list of names, or an object that pairs class numbers with names"


def document_listings(text: str) -> list[Listing]:
    """Empty unless the text is such a document."""
    text = _COMMENT.sub("", text).strip()
    if _ITEM.match(text):
        items = (_FIELD.findall(item) for item in _ITEM.findall(text))
        return _from_records([{key: "".join(value) for key, *value in fields} for fields in items])
    if not (start := _DOCUMENT.match(text)):
        return []
    try:
        document = parse_literal(text[start.start(1) :])
    except ValueError as error:
        raise LabelError(f"it begins as JSON, but is damaged: {error}") from None
    if isinstance(document, dict):
        inner = (document[key] for key in _LIST_KEYS if isinstance(document.get(key), dict | list))
        document = next(inner, document)
    if not isinstance(document, dict | list):
        raise LabelError(_NO_LABELS)
    if len(document) > MOST_ENTRIES:
        raise LabelError(f"a label file may have at most {MOST_ENTRIES:,} entries")
    if isinstance(document, dict):
        return _from_pairs(document.items())
    if document and all(isinstance(it, dict) for it in document):
        return _from_records(document)
    if document and all(
        isinstance(it, list | tuple) and len(it) == 2 and _is_index(it[0]) for it in document
    ):
        return _from_pairs(document)
    return [Listing.in_order(map(_name, document))]


def _from_pairs(pairs: Iterable[Sequence[Any]]) -> list[Listing]:
    pairs = list(pairs)
    # In {"20": 0, "30": 1}, the keys are names.
    if all(type(value) is int for _, value in pairs) or 2 * sum(_is_index(key) for key, _ in pairs) <= len(
        pairs
    ):
        pairs = [(value, key) for key, value in pairs]
    classes = [(int(number), _name(name)) for number, name in pairs if _is_index(number)]
    if 2 * len(classes) <= len(pairs):  # A few others may be remarks.
        raise LabelError(_NO_LABELS)
    if not (listings := numbered(classes)):
        raise LabelError("it gives one class number to several names")
    return listings


def _from_records(records: Sequence[Mapping[Any, Any]]) -> list[Listing]:
    keys = [key for key, value in records[0].items() if not isinstance(value, dict | list)]
    keys = sorted(keys, key=lambda it: not is_heading(str(it)))[:_MOST_KEYS]
    rows = [[_name(record.get(key)) for key in keys] for record in records]
    number, name = choose_columns([str(it) for it in keys], rows)
    if name is None:
        raise LabelError(_NO_LABELS)
    if number is None:
        return [Listing.in_order(row[name] for row in rows)]
    return _from_pairs((row[number], row[name]) for row in rows)


def _is_index(value: object) -> bool:
    return isinstance(value, str | int) and is_number(str(value).strip())


def _name(value: object) -> str:
    if isinstance(value, list | tuple) and value:  # Keras has ["n01440764", "tench"].
        value = value[-1]
    elif isinstance(value, dict):
        value = value.get("name", value)
    if not isinstance(value, str | int | float | None):
        raise LabelError(_NO_LABELS)
    return "" if value is None else " ".join(str(value).split())
