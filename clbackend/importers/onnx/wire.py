"""Taking large weights out of a model's bytes before protobuf parses them, which would copy each twice."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9  # Fields of a model, a graph and a tensor.
_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_LEAST_BYTES = 4096


def without_weights(content: memoryview) -> tuple[bytes | memoryview, dict[int, range]]:
    """The model with no raw data in large initializers; and where that lies, by each one's position.

    Whatever is unusual or damaged is given back whole, for protobuf to judge.
    """
    places: list[range | None] = []

    def rewritten(message: range, number: int, rewrite: Callable[[range], bytes | None]) -> bytes:
        """`rewrite` gives a new body for each field of that number, or None to leave it."""
        parts, start = list[bytes | memoryview](), message.start
        for field, begin, body in _delimited_fields(content, message):
            if field == number and (new := rewrite(body)) is not None:
                parts += content[start:begin], _encoded(number << 3 | _DELIMITED), _encoded(len(new)), new
                start = body.stop
        return b"".join([*parts, content[start : message.stop]])

    def emptied(raw_data: range) -> bytes | None:
        places[-1] = raw_data if len(raw_data) >= _LEAST_BYTES else None
        return b"" if places[-1] else None

    def tensor(body: range) -> bytes | None:
        places.append(None)
        return rewritten(body, _RAW_DATA, emptied) if len(body) >= _LEAST_BYTES else None

    with suppress(LookupError):
        slim = rewritten(range(len(content)), _GRAPH, lambda graph: rewritten(graph, _INITIALIZER, tensor))
        return slim, {position: place for position, place in enumerate(places) if place}
    return content, {}


def _delimited_fields(content: memoryview, message: range) -> Iterator[tuple[int, int, range]]:
    """The number, start and body of each field that has a length."""
    at = message.start
    while at < message.stop:
        begin, (tag, at) = at, _varint(content, at)
        if tag & 7 == _VARINT:
            _, at = _varint(content, at)
        elif tag & 7 == _DELIMITED:
            length, start = _varint(content, at)
            if (at := start + length) <= message.stop:
                yield tag >> 3, begin, range(start, at)
        else:
            at += _FIXED_BYTES[tag & 7]
    if at > message.stop:
        raise IndexError


def _varint(content: memoryview, at: int) -> tuple[int, int]:
    """With the position after it."""
    number = 0
    for count in range(10):
        number |= (content[at + count] & 127) << 7 * count
        if content[at + count] < 128:
            return number, at + count + 1
    raise IndexError


def _encoded(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _encoded(number >> 7)
