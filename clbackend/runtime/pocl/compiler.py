"""Compiling for PoCL in a process of its own.

PoCL aborts if its linker is killed or cannot be waited for, or if its disk fills, and its LLVM gives up a
build at any signal. The compiler's process has its own session, so that a terminal's signals do not reach it.
It starts when a program is missing from the cache, and ends once it is idle.
"""

from __future__ import annotations

import logging
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from clbackend.errors import DeviceError
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.building import BuildError, binary_of, build
from clbackend.runtime.opencl.devices import Device, devices
from clbackend.runtime.pocl.wheel import library_of
from clbackend.runtime.pocl.workspace import has_room, recreate, workspace
from clbackend.runtime.process import OWN_THREAD_NAME, at_very_end, check_process

log = logging.getLogger("clbackend")

_IDLE_SECONDS = 10
_MOST_BUILDS = 100  # For one process, which bounds its files and memory.
_ATTEMPTS = 3
# It imports from where we do, rather than from its working folder. It does not run the package's own module,
# which would import all of the API.
_START = f"""
import importlib.util, sys
sys.path[:] = sys.argv[2:]
sys.modules["clbackend"] = importlib.util.module_from_spec(importlib.util.find_spec("clbackend"))
from {__name__} import serve
serve(int(sys.argv[1]))
"""

# A process that is in use is not here, so an interrupted exchange is never taken up again.
_idle: dict[Device, _Process] = {}
_without_process: set[Device] = set()


def prepare(device: Device) -> None:
    """Let the compiler start while the caller writes the source. One thread at a time may use this module."""
    if device not in _idle and device not in _without_process:
        try:
            _idle[device] = _Process(device)
        except (OSError, RuntimeError) as error:  # The latter where Python is exiting and starts no thread.
            log.debug("compiling in this process, since no other starts: %s", error)
            _without_process.add(device)


def compile_binary(context: cl.Context, device: Device, source: str) -> bytes:
    for _ in range(_ATTEMPTS):  # A new process looks for a disk with room again.
        check_process()
        prepare(device)
        if (process := _idle.pop(device, None)) is None:
            return _compile_here(context, device, source)
        try:
            reply = process.ask((device.identity, source))
        except (EOFError, OSError):
            cause = f"the compiler of {device.name} stopped: {process.end()}"
            if process.has_crashed:
                raise BuildError(cause) from None
            continue
        except BaseException:
            process.end(grace_seconds=0)
            raise
        if reply is None:
            # An emulator does not follow us into a new process, which then sees another CPU.
            log.debug("compiling in this process, since no other has its device: %s", process.end())
            _without_process.add(device)
            return _compile_here(context, device, source)
        _idle[device] = process
        if isinstance(reply, BuildError):
            raise reply
        return bytes(reply)
    raise DeviceError(cause)


def _compile_here(context: cl.Context, device: Device, source: str) -> bytes:
    with suppress(OSError):
        recreate()
        workspace().folder.mkdir(exist_ok=True)
    return binary_of(build(cl.Program(context, source), device), device)


class _Process:
    def __init__(self, device: Device) -> None:
        self._connection, theirs = Pipe()
        self._has_started, self._log = False, b""
        with theirs:
            self._process = subprocess.Popen(
                [_python(), "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                env=_environment(device),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                bufsize=0,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._watcher = threading.Thread(target=self._watch, name=OWN_THREAD_NAME, daemon=True)
        self._watcher.start()

    def ask(self, request: object) -> Any:
        """None where Python cannot get as far as serving."""
        if not self._has_started:
            try:
                self._has_started = self._connection.recv()
            except EOFError:
                self._watcher.join()
                # Where SIGCHLD is ignored, every status is 0. Then only its silence shows that it was killed.
                if self._process.returncode > 0 or (self._process.returncode == 0 and self._log):
                    return None
                raise
        self._connection.send(request)
        return self._connection.recv()

    def end(self, grace_seconds: float = 1) -> str:
        """Returns its last words."""
        self._connection.close()
        self._watcher.join(grace_seconds)
        if self._watcher.is_alive():
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._watcher.join(1)
        lines = self._log.decode(errors="replace").splitlines()[-4:]
        if (status := self._process.returncode or 0) < 0:
            lines.append(signal.strsignal(-status) or "")
        return "; ".join(filter(None, lines)) or "no reason given"

    @property
    def has_crashed(self) -> bool:
        """On this source, as it would again, rather than for what happened around it."""
        is_fatal_error = b"LLVM ERROR" in self._log and b"IO failure" not in self._log
        return is_fatal_error or self._process.returncode == -signal.SIGSEGV

    def _watch(self) -> None:
        self._log = self._process.communicate()[0]


def _python() -> str:
    """Within an application server or a frozen program, `sys.executable` is that program."""
    if Path(sys.executable or "").name.startswith(("python", "pypy")) and not getattr(sys, "frozen", False):
        return sys.executable
    return str(Path(sys.base_exec_prefix, "bin", "python{}.{}".format(*sys.version_info)))


def _environment(device: Device) -> dict[str, str]:
    library = library_of(device.handle)
    return {name: it for name, it in os.environ.items() if name != "POCL_CACHE_DIR"} | {
        "OCL_ICD_VENDORS": library,  # No other driver is loaded.
        "OCL_ICD_FILENAMES": library,
        "OPENBLAS_NUM_THREADS": "1",
        "POCL_MAX_PTHREAD_COUNT": "1",
        "POCL_KERNEL_CACHE": "1",
    }


def serve(descriptor: int) -> None:
    """Answers (identity, source) with a binary or a BuildError, or with None if it has no such device."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # A process inherits that a signal is ignored.
    connection = Connection(descriptor)
    listed = {it.identity: it for it in devices()}
    contexts: dict[Device, cl.Context] = {}
    with suppress(EOFError, ConnectionError):
        connection.send(True)
        for _ in range(_MOST_BUILDS):
            if not connection.poll(_IDLE_SECONDS):
                break
            identity, source = connection.recv()
            if (device := listed.get(identity)) is None:
                connection.send(None)
                break
            if device not in contexts:
                contexts[device] = cl.Context([device.handle])
            connection.send(_answer(contexts[device], device, source))


def _answer(context: cl.Context, device: Device, source: str) -> bytes | BuildError:
    folder = workspace().folder
    # PoCL trusts that what it has compiled is still there, and blames the source for a file it cannot write.
    if not folder.is_dir():
        sys.exit(f"{folder} was deleted")
    try:
        return binary_of(build(cl.Program(context, source), device), device)
    except BuildError as error:
        if not has_room(folder):
            sys.exit(f"the disk of {folder} is full")
        return error


def _end_all() -> None:
    for process in list(_idle.values()):
        process.end()


at_very_end(_end_all)
