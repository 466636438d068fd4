"""What `importlib.metadata` says of a runtime that is not installed, while ours stands in for it."""

from __future__ import annotations

import os
from importlib.metadata import Distribution
from pathlib import Path


class StandIn(Distribution):
    def __init__(self, package: str, version: str) -> None:
        lines = ("Metadata-Version: 2.1", f"Name: {package.replace('_', '-')}", f"Version: {version}")
        self._files = {"METADATA": "\n".join(lines), "top_level.txt": package}

    def read_text(self, filename: str) -> str | None:
        return self._files.get(filename)

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parents[1] / path
