"""Calling functions in another process, where native code may crash or hang without taking this one along."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from clbackend.errors import Error
from clbackend.finalizers import OnDrop
from clbackend.threads import Watcher

if sys.platform == "win32":
    from clbackend.windows_channel import Channel, Process
else:
    from clbackend.channel import Channel, Process

# It holds none of the user's files open, and imports from where we do, rather than from its working folder.
_START = """
import os, sys
if os.name == "posix":
    os.closerange(3, 65536)
sys.path[:] = sys.argv[2:]
{prelude}
from clbackend.child import serve
serve(int(sys.argv[1]), {idle_seconds})
"""
_SECONDS_TO_DIE = 5


class ChildError(Error):
    """The child raised an exception, died or timed out. `log` is the end of what it `printed`."""

    def __init__(self, message: str, printed: str = "") -> None:
        super().__init__(message)
        self.printed, self.log = printed, printed.splitlines()[-20:]


class ChildDiedError(ChildError):
    """The child crashed, or ended before it was told to. Where SIGCHLD is ignored, its `status` is 0."""

    def __init__(self, status: int, printed: str = "") -> None:
        how = f"crashed: {signal.strsignal(-status)}" if status < 0 else f"ended early, with status {status}"
        super().__init__(how, printed)
        self.status = status


class Child:
    """A Python process that carries out one call after another. All that is passed must be picklable.

    It runs the statements of `prelude` first. It ends when it is dropped, or has waited for `idle_seconds`.
    """

    def __init__(
        self,
        environment: Mapping[str, str] | None = None,
        prelude: str = "",
        idle_seconds: float | None = None,
    ) -> None:
        self._channel, theirs = Channel.pair()
        self._closer = OnDrop(self._channel.close)
        program = _START.format(prelude=prelude, idle_seconds=idle_seconds)
        with closing(theirs):
            self._process = Process([_python(), "-c", program], list(map(str, sys.path)), environment, theirs)
        self._ending = _Ending(self._process)

    @property
    def has_ended(self) -> bool:
        return self._ending.wait(0)

    def call(self, function: Callable[..., Any], *arguments: Any, timeout: float | None = None) -> Any:
        self.request(function, *arguments)
        return self.reply(timeout)

    def keep(self, function: Callable[..., Any], *arguments: Any) -> None:
        """The result stays in the child, and is the first argument of later calls."""
        self.request(function, *arguments, keeps=True)
        self.reply()

    def request(self, function: Callable[..., Any], *arguments: Any, keeps: bool = False) -> None:
        """Begin a call. Take a large reply before making the next request, or both sides wait to write."""
        with suppress(OSError):  # It has ended, as the reply will tell.
            self._channel.send((function, arguments, keeps))

    def reply(self, timeout: float | None = None) -> Any:
        """The result of the earliest request that has had none."""
        try:
            result, error = self._channel.receive(timeout)
        except TimeoutError:
            raise ChildError(f"gave no answer within {timeout:g} s", self._ending.printed) from None
        except (EOFError, OSError):
            self.close(_SECONDS_TO_DIE)
            raise ChildDiedError(self._ending.status, self._ending.printed) from None
        if error is not None:
            raise ChildError(error, self._ending.printed)
        return result

    def finish(self, timeout: float | None = None) -> None:
        """Let the child exit in its own way, where a driver has one more chance to crash."""
        self._channel.close()
        if not self._ending.wait(-1 if timeout is None else timeout):
            raise ChildError(f"did not exit within {timeout:g} s", self._ending.printed)
        if self._ending.status:
            raise ChildDiedError(self._ending.status, self._ending.printed)

    def close(self, grace_seconds: float = 0) -> None:
        self._channel.close()
        if not self._ending.wait(grace_seconds):
            with suppress(OSError):
                self._process.kill()
            self._ending.wait(_SECONDS_TO_DIE)  # One that is stuck inside a kernel driver cannot be killed.


class _Ending:
    """Collects what a process prints, which needs no room on a disk, and then its status."""

    def __init__(self, process: Process) -> None:
        self.status, self._output = 0, bytearray()
        self.wait = Watcher(lambda: self._watch(process)).wait

    @property
    def printed(self) -> str:
        return self._output.decode(errors="replace")

    def _watch(self, process: Process) -> None:
        with process.output, suppress(ChildProcessError):
            while chunk := process.output.read(2**16):
                self._output += chunk
            self.status = process.wait()


def _python() -> str:
    """Within an application server or a frozen program, `sys.executable` is that program."""
    if Path(sys.executable or "").name.startswith(("python", "pypy")) and not getattr(sys, "frozen", False):
        return sys.executable
    return str(Path(sys.base_exec_prefix, "bin", "python{}.{}".format(*sys.version_info)))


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


def serve(descriptor: int, idle_seconds: float | None) -> None:
    kept: list[Any] = []
    with closing(Channel.inherited(descriptor)) as channel, suppress(EOFError, ConnectionError, TimeoutError):
        while True:
            function, arguments, keeps = channel.receive(idle_seconds)
            try:
                result = function(*kept, *arguments)
                if keeps:
                    kept, result = [result], None
                channel.send((result, None))
            except Exception as error:
                kind = "" if isinstance(error, Error) else f"{type(error).__name__}: "
                channel.send((None, f"{kind}{error}"))
