"""Calling a function in a new process, where a driver may crash or hang without taking the command along."""

from __future__ import annotations

import importlib
import json
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from clbackend.cli.common import CommandError
from clbackend.cli.output import reserve_stdout
from clbackend.errors import Error

# The child imports from where we do, rather than from its working folder.
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"
_SECONDS_TO_DIE = 5


class ChildError(CommandError):
    """The child raised an exception, crashed or timed out. `log` is the end of its stderr."""

    def __init__(self, message: str, log: bytes | None = None) -> None:
        super().__init__(message)
        self.log = (log or b"").decode(errors="replace").splitlines()[-20:]


def call_in_child(
    function: Callable[..., Any],
    *arguments: Any,
    timeout: float | None = None,
    environment: Mapping[str, str] | None = None,
) -> Any:
    """`function` must be importable, and its arguments and result must fit in JSON."""
    request = json.dumps([function.__module__, function.__name__, arguments])
    child = subprocess.Popen(
        [sys.executable, "-c", _START, request, *sys.path],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    try:
        answer, log = child.communicate(timeout=timeout)
    except subprocess.TimeoutExpired as expired:
        raise ChildError(f"gave no answer within {timeout:g} s", expired.stderr) from None
    finally:
        _dispose_of(child)
    if child.returncode < 0:
        raise ChildError(f"crashed: {signal.strsignal(-child.returncode)}", log)
    if child.returncode or not answer:
        raise ChildError(f"ended early, with status {child.returncode}", log)
    reply = json.loads(answer)
    if "error" in reply:
        raise ChildError(reply["error"], log)
    return reply["result"]


def _dispose_of(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    for pipe in filter(None, (child.stdout, child.stderr)):
        pipe.close()
    # A process that is stuck inside a kernel driver cannot be killed, so do not wait for ever.
    with suppress(subprocess.TimeoutExpired):
        child.wait(_SECONDS_TO_DIE)


def serve(request: str) -> None:
    reserve_stdout()
    module, name, arguments = json.loads(request)
    try:
        reply = {"result": getattr(importlib.import_module(module), name)(*arguments)}
    except Exception as error:
        reply = {"error": str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"}
    print(json.dumps(reply), flush=True)
