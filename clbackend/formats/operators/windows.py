"""Readers."""

from __future__ import annotations

from clbackend.formats.node import Reader

READERS: dict[str, Reader] = {}
