"""What `clb.custom_operator` has been given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Definition:
    """It equals no other, and cannot be stored: nothing tells whether two Python functions do the same."""

    name: str
    rule: Callable[..., Mapping[str, Any]]
    inputs: tuple[str, ...]  # The names of the rule's positional parameters,
    options: frozenset[str]  # and of its keyword-only ones.
    template: str
    file: str  # Where the template's text starts, for messages.
    line: int


Definitions = Mapping[str, Definition]
DEFINED: dict[str, Definition] = {}  # The latest of each name.
