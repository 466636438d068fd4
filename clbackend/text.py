"""Text from a model or a user's file: decoding it, and making it safe to show."""

from __future__ import annotations

# Among all encodings, a few short words are often taken for Hebrew or Baltic.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def decoded(content: bytes) -> str | None:
    """None where the bytes are not text."""
    import chardet

    encoding = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)["encoding"]
    return encoding and content.decode(encoding, errors="replace")


def printable(text: str, limit: int = 120) -> str:
    """At most `limit` characters of `text` on one line, with control characters escaped."""
    shown = text[:limit]
    if not shown.isprintable():
        shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in shown)
    return shown + "..." if len(text) > limit else shown
