"""Starting PoCL so that it is fast, and so that its files cannot take the process down.

PoCL aborts on a damaged file in its cache, or if it cannot write there, and asking it for a program's binary
compiles every kernel a second time. So it works in a folder private to this process, and what it compiles
there is archived in our own checksummed cache.
"""

from __future__ import annotations

import atexit
import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path

from clbackend.runtime.cache import cache_folder
from clbackend.runtime.opencl import cl, default_environment, is_forked
from clbackend.values import ceil_div

PLATFORM_NAME = "Portable Computing Language"
_FREE_BYTES_NEEDED = 64 * 2**20
_MAX_PROGRAM_FOLDERS = 1024

_workspace: Path | None = None


@contextmanager
def start_up() -> Iterator[None]:
    """Wraps the first OpenCL calls of the process, which is when PoCL reads its settings."""
    global _workspace
    defaults = {}
    if "POCL_CACHE_DIR" not in os.environ and (_workspace := _make_workspace()):
        defaults["POCL_CACHE_DIR"] = str(_workspace)
    if hasattr(os, "sched_getaffinity"):
        defaults["POCL_MAX_PTHREAD_COUNT"] = str(usable_cores())
    with default_environment(defaults):
        yield


def usable_cores(quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """PoCL counts the machine's cores, even those that affinity or a container's quota rules out."""
    cores = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # Without a quota, the first word is "max".
        quota, period = map(int, quota_file.read_text().split())
        cores = min(cores, ceil_div(quota, period))
    return cores


def pin_workers(threads_before: set[int], devices: Sequence[cl.Device]) -> None:
    """Give each worker of PoCL's `devices` a core of its own; unpinned, they often queue up on one.

    POCL_AFFINITY would do it by absolute core numbers, which is wrong in a container. We pin only where there
    is a worker for every allowed core, so that several processes still spread evenly.
    """
    threads = sorted(unnamed_threads() - threads_before)
    if not threads or os.environ.get("CLBACKEND_PIN_THREADS") == "0" or "POCL_AFFINITY" in os.environ:
        return
    cores = sorted(os.sched_getaffinity(0))
    # Newer releases start one more thread, for callbacks. Any others are not PoCL's.
    if all(it.max_compute_units == len(cores) for it in devices) and len(threads) <= len(devices) * (
        len(cores) + 1
    ):
        for thread, core in zip(threads, cycle(cores)):
            with suppress(OSError):
                os.sched_setaffinity(thread, {core})


def unnamed_threads() -> set[int]:
    """Those that kept their creator's name, as PoCL's do. Other drivers name theirs."""
    try:
        own = Path("/proc/thread-self/comm").read_bytes()
        return {int(it.name) for it in Path("/proc/self/task").iterdir() if (it / "comm").read_bytes() == own}
    except OSError:
        return set()


def program_folders() -> set[Path]:
    """The workspace's folders, one for each program that PoCL has built."""
    return set(_workspace.glob("*/*/")) if _workspace else set()


def discard_oldest(folders: set[Path]) -> None:
    """Bound the workspace. PoCL compiles again whatever it misses."""
    if len(folders) > _MAX_PROGRAM_FOLDERS:
        for folder in sorted(folders, key=os.path.getmtime)[: len(folders) // 2]:
            shutil.rmtree(folder, ignore_errors=True)


def compiled_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("program.bc"), *folder.glob("*/*/*.so")])


def archive(files: list[Path]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for file in files:
            zipped.writestr(str(file.relative_to(_workspace or "")), file.read_bytes())
    return buffer.getvalue()


def restore(archived: bytes) -> Path | None:
    """Unpack an archive into the workspace, and return the program's folder."""
    if _workspace is None:
        return None
    with zipfile.ZipFile(io.BytesIO(archived)) as zipped:
        folder = _workspace.joinpath(*Path(zipped.namelist()[0]).parts[:2])
        if not folder.exists():  # Files already there may be mapped into this process.
            try:
                zipped.extractall(_workspace)
            except OSError:
                shutil.rmtree(folder, ignore_errors=True)
    return folder


def _make_workspace() -> Path | None:
    if os.name != "posix":
        return None
    for parent in (cache_folder() / "work", os.environ.get("TMPDIR", "/tmp"), "/var/tmp", "/dev/shm"):
        with suppress(OSError):
            Path(parent).mkdir(parents=True, exist_ok=True)
            _remove_abandoned(Path(parent))
            disk = os.statvfs(parent)
            if disk.f_bavail * disk.f_frsize < _FREE_BYTES_NEEDED or disk.f_flag & getattr(
                os, "ST_NOEXEC", 0
            ):
                continue
            workspace = Path(tempfile.mkdtemp(prefix=".clbackend-", dir=parent)).absolute()
            _lock(workspace)
            workspace = workspace.rename(workspace.with_name(f"clbackend-pocl-{workspace.name[11:]}"))
            atexit.register(_remove_own, workspace)
            return workspace
    return None


def _lock(folder: Path) -> int:
    """Take a lock that lasts until the descriptor is closed or the process ends, however it ends."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _remove_abandoned(parent: Path) -> None:
    for workspace in parent.glob("clbackend-pocl-*"):
        with suppress(OSError):
            os.close(_lock(workspace))
            shutil.rmtree(workspace, ignore_errors=True)


def _remove_own(workspace: Path) -> None:
    if not is_forked():
        shutil.rmtree(workspace, ignore_errors=True)
