"""Compiling for PoCL in a process of its own.

PoCL aborts if its linker is killed or cannot be waited for, or if its disk fills, and its LLVM gives up a
build at any signal. The compiler's process has its own group, so that a terminal's signals do not reach it.
It starts when a program is missing from the cache, and ends once it is idle.
"""

from __future__ import annotations

import logging
import os
import posix  # gevent and eventlet replace functions of `os` and `subprocess`, but not these.
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from clbackend.channel import Channel
from clbackend.errors import DeviceError
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.building import BuildError, binary_of, build
from clbackend.runtime.opencl.devices import Device, devices
from clbackend.runtime.pocl.wheel import library_of
from clbackend.runtime.pocl.workspace import has_room, recreate, workspace
from clbackend.runtime.process import at_very_end, check_process
from clbackend.threads import Watcher

log = logging.getLogger("clbackend")

_IDLE_SECONDS = 10
_MOST_BUILDS = 100  # For one process, which bounds its files and memory.
_ATTEMPTS = 3
# It holds none of the user's files open, and imports from where we do, rather than from its working folder.
# It does not run the package's own module, which would import all of the API.
_START = f"""
import importlib.util, os, sys
os.closerange(3, 65536)
sys.path[:] = sys.argv[1:]
sys.modules["clbackend"] = importlib.util.module_from_spec(importlib.util.find_spec("clbackend"))
from {__name__} import serve
serve()
"""

# A process that is in use is not here, so an interrupted exchange is never taken up again.
_idle: dict[Device, _Process] = {}
_without_process: set[Device] = set()


def prepare(device: Device) -> None:
    """Let the compiler start while the caller writes the source. One thread at a time may use this module."""
    if device not in _idle and device not in _without_process and not device.lacks_linker:
        try:
            _idle[device] = _Process(device)
        except (OSError, RuntimeError) as error:  # The latter where Python is exiting and starts no thread.
            log.debug("compiling in this process, since no other starts: %s", error)
            _without_process.add(device)


def compile_binary(context: cl.Context, device: Device, source: str) -> bytes:
    device.check_linker()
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
        self._channel, theirs = Channel.pair()
        self._has_started, self._log, self._status = False, b"", 0
        reader, writer = posix.pipe()
        self._output = open(reader, "rb", buffering=0)  # noqa: SIM115
        try:
            self._pid = _spawn(device, theirs.fileno(), writer)
            self._watcher = Watcher(self._watch)
        except BaseException:
            self._channel.close()
            self._output.close()
            raise
        finally:
            theirs.close()
            posix.close(writer)

    def ask(self, request: object) -> Any:
        """None where Python cannot get as far as serving."""
        if not self._has_started:
            try:
                self._has_started = self._channel.receive()
            except EOFError:
                self._watcher.wait()
                # Where SIGCHLD is ignored, every status is 0. Then only its silence shows that it was killed.
                if self._status > 0 or (self._status == 0 and self._log):
                    return None
                raise
        self._channel.send(request)
        return self._channel.receive()

    def end(self, grace_seconds: float = 1) -> str:
        """Returns its last words."""
        self._channel.close()
        if not self._watcher.wait(grace_seconds):
            with suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
            self._watcher.wait(1)
        lines = self._log.decode(errors="replace").splitlines()[-4:]
        if self._status < 0:
            lines.append(signal.strsignal(-self._status) or "")
        return "; ".join(filter(None, lines)) or "no reason given"

    @property
    def has_crashed(self) -> bool:
        """On this source, as it would again, rather than for what happened around it."""
        is_fatal_error = b"LLVM ERROR" in self._log and b"IO failure" not in self._log
        return is_fatal_error or self._status == -signal.SIGSEGV

    def _watch(self) -> None:
        with self._output, suppress(ChildProcessError):
            self._log = self._output.readall()
            self._status = os.waitstatus_to_exitcode(posix.waitpid(self._pid, 0)[1])


def _spawn(device: Device, channel: int, output: int) -> int:
    command = [_python(), "-c", _START, *map(str, sys.path)]
    streams = [(os.POSIX_SPAWN_DUP2, given, number) for number, given in enumerate((channel, output, output))]
    return posix.posix_spawn(command[0], command, _environment(device), file_actions=streams, setpgroup=0)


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


def serve() -> None:
    """Answers (identity, source) with a binary or a BuildError, or with None if it has no such device."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # A process inherits that a signal is ignored.
    channel = Channel(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    listed = {it.identity: it for it in devices()}
    contexts: dict[Device, cl.Context] = {}
    with suppress(EOFError, ConnectionError, TimeoutError):
        channel.send(True)
        for _ in range(_MOST_BUILDS):
            identity, source = channel.receive(_IDLE_SECONDS)
            if (device := listed.get(identity)) is None:
                channel.send(None)
                break
            if device not in contexts:
                contexts[device] = cl.Context([device.handle])
            channel.send(_answer(contexts[device], device, source))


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
