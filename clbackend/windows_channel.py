"""A `Channel` and a `Process` for Windows, where a child cannot count on inheriting a socket."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Mapping
from multiprocessing import connection
from typing import Any

assert sys.platform == "win32"


class Channel:
    """One end of a named pipe."""

    def __init__(self, handle: int | connection.PipeConnection) -> None:
        self._pipe = connection.PipeConnection(handle) if isinstance(handle, int) else handle
        self.fileno, self.close, self.send = self._pipe.fileno, self._pipe.close, self._pipe.send
        os.set_handle_inheritable(self.fileno(), False)

    @classmethod
    def pair(cls) -> tuple[Channel, Channel]:
        ours, theirs = connection.Pipe()
        return cls(ours), cls(theirs)

    @classmethod
    def inherited(cls, handle: int) -> Channel:
        return cls(handle)

    def receive(self, timeout: float | None = None) -> Any:
        if not self._pipe.poll(timeout):
            raise TimeoutError
        return self._pipe.recv()


class Process:
    def __init__(
        self,
        command: list[str],
        arguments: list[str],
        environment: Mapping[str, str] | None,
        channel: Channel,
    ) -> None:
        os.set_handle_inheritable(channel.fileno(), True)
        process = subprocess.Popen(
            [*command, str(channel.fileno()), *arguments],
            bufsize=0,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [channel.fileno()]}),
        )
        self.output, self.wait, self.kill = process.stdout, process.wait, process.kill
