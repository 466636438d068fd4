"""Data written as JSON, or as Python prints it."""

from __future__ import annotations

import ast
import json

_LONGEST_PYTHON = 2**20  # Its syntax tree takes hundreds of bytes for each character.


def parse_literal(text: str) -> object:
    """Raises `ValueError` with JSON's complaint, which names the line."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        complaint = ValueError(str(error))
    if len(text) > _LONGEST_PYTHON:
        raise complaint
    try:
        return ast.literal_eval(text.strip())
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise complaint from None
