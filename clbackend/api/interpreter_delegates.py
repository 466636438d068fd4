"""LiteRT's delegates. The OpenCL device takes their place, so no library is loaded."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from clbackend.errors import UnsupportedError


class DelegateError(UnsupportedError, ValueError, OSError):
    """LiteRT raises ValueError where the hardware is missing, and OSError where the library is."""


class Delegate:
    """An `Interpreter` accepts these, and runs the whole model on its own device."""

    def __init__(self, library: str | os.PathLike[str], options: Mapping[str, Any] | None = None) -> None:
        self.library, self.options = os.fsdecode(library), dict(options or {})
        # A program that gets this delegate goes on to choose a model that only an Edge TPU can run.
        if "edgetpu" in os.path.basename(self.library).lower():
            raise DelegateError(
                f"Failed to load delegate from {self.library}: clbackend cannot use an Edge TPU; "
                "run the model that was not compiled for one, without this delegate"
            )


def load_delegate(library: str | os.PathLike[str], options: Mapping[str, Any] | None = None) -> Delegate:
    """A delegate that has no effect. The Edge TPU's is refused, as on a machine that has none."""
    return Delegate(library, options)
