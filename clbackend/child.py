"""Calling functions in another process, where native code may crash or hang without taking this one along."""

from __future__ import annotations

import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from typing import IO, Any

from clbackend.errors import Error

if sys.platform == "win32":
    from clbackend.windows_channel import Channel
else:
    from clbackend.channel import Channel

# The child imports from where we do, rather than from its working folder.
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"
_SECONDS_TO_DIE = 5


class ChildError(Error):
    """The child raised an exception, died or timed out. `log` is the end of what it printed."""

    def __init__(self, message: str, log: bytes | None = None) -> None:
        super().__init__(message)
        self.log = (log or b"").decode(errors="replace").splitlines()[-20:]


class ChildDiedError(ChildError):
    """The child crashed, or ended before it was told to."""


class Child:
    """A Python process that carries out one call after another. All that is passed must be picklable."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._channel, theirs = Channel.pair()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with closing(theirs):
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *sys.path],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                **theirs.inheritance(),
            )
        self.close = weakref.finalize(  # noqa: TID251
            self, _dispose_of, self._process, self._channel, self._log
        )

    def call(self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
        return self._request(function, arguments, False, timeout)

    def keep(self, function: Callable[..., Any], *arguments: Any) -> None:
        """The result stays in the child, and is the first argument of later calls."""
        self._request(function, arguments, True, None)

    def finish(self, timeout: float | None = None) -> None:
        """Let the child exit in its own way, where a driver has one more chance to crash."""
        self._channel.close()
        if self._wait(timeout):
            raise self._death()

    def _request(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], keeps: bool, timeout: float | None
    ) -> Any:
        try:
            self._channel.send((function, arguments, keeps))
            result, error = self._channel.receive(timeout)
        except TimeoutError:
            raise ChildError(f"gave no answer within {timeout:g} s", self._printed()) from None
        except (EOFError, OSError):
            self._wait(timeout)
            raise self._death() from None
        if error is not None:
            raise ChildError(error, self._printed())
        return result

    def _wait(self, timeout: float | None) -> int:
        try:
            return self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            raise ChildError(f"did not exit within {timeout:g} s", self._printed()) from None

    def _death(self) -> ChildDiedError:
        status = self._process.returncode
        how = f"crashed: {signal.strsignal(-status)}" if status < 0 else f"ended early, with status {status}"
        return ChildDiedError(how, self._printed())

    def _printed(self) -> bytes:
        self._log.seek(0)
        return self._log.read()


def call_in_child(
    function: Callable[..., Any],
    *arguments: Any,
    timeout: float | None = None,
    environment: Mapping[str, str] | None = None,
) -> Any:
    """One call, in a process of its own."""
    with closing(Child(environment)) as child:
        result = child.call(function, *arguments, timeout=timeout)
        child.finish(timeout)
    return result


def _dispose_of(process: subprocess.Popen[bytes], channel: Channel, log: IO[bytes]) -> None:
    process.kill()
    channel.close()
    log.close()
    # A process that is stuck inside a kernel driver cannot be killed, so do not wait for ever.
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_DIE)


def serve(descriptor: int) -> None:
    kept: list[Any] = []
    with closing(Channel(descriptor)) as channel, suppress(EOFError):
        while True:
            function, arguments, keeps = channel.receive()
            try:
                result = function(*kept, *arguments)
                if keeps:
                    kept, result = [result], None
                channel.send((result, None))
            except Exception as error:
                kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
                channel.send((None, f"{kind}{error}"))
