"""Make text from a model safe to show."""

from __future__ import annotations


def printable(text: str, limit: int = 120) -> str:
    """At most `limit` characters of `text` on one line, with control characters escaped."""
    shown = text[:limit]
    if not shown.isprintable():
        shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in shown)
    return shown + "..." if len(text) > limit else shown
