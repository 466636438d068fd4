"""Standing in for other runtimes, in programs that import them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from clbackend.errors import UnsupportedError
from clbackend.substitution.finder import REPLACEMENTS, VARIABLE, install

_STARTUP = str(Path(__file__).with_name("startup"))


def substitute(*packages: str) -> None:
    """Make later imports of these runtimes give ours, here and in Python processes that this one starts.

    The default is all of them: "ai_edge_litert", "onnxruntime", "tensorflow" and "tflite_runtime".
    Of TensorFlow, only `tf.lite`'s interpreter is replaced. The others need not be installed.
    """
    for package in packages:
        if not isinstance(package, str) or package not in REPLACEMENTS:
            raise UnsupportedError(f"{package!r} cannot be substituted; {', '.join(REPLACEMENTS)} can")
    install(packages or REPLACEMENTS)
    os.environ.update(startup_variables(packages or REPLACEMENTS))


def startup_variables(packages: Iterable[str] = REPLACEMENTS) -> dict[str, str]:
    """What to add to the environment, for a new Python process to substitute `packages` as it starts."""
    names = {*packages, *os.environ.get(VARIABLE, "").split(",")} - {""}
    inherited = os.environ.get("PYTHONPATH")
    folders = [it for it in inherited.split(os.pathsep) if it != _STARTUP] if inherited else []
    return {VARIABLE: ",".join(sorted(names)), "PYTHONPATH": os.pathsep.join([_STARTUP, *folders])}
