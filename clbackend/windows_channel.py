"""A `Channel` for Windows, where a child process cannot count on inheriting a socket."""

from __future__ import annotations

import os
import subprocess
import sys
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

    def inheritance(self) -> dict[str, Any]:
        os.set_handle_inheritable(self.fileno(), True)
        return {"startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": [self.fileno()]})}

    def receive(self, timeout: float | None = None) -> Any:
        if not self._pipe.poll(timeout):
            raise TimeoutError
        return self._pipe.recv()
