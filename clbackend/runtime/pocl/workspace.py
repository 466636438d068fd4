"""The folder, private to this process, in which PoCL keeps the files of our kernels.

PoCL aborts on a file that is damaged or missing. So no other process shares these, and they lie outside the
cache folder, which users may delete at any time.
"""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from clbackend.errors import DeviceError
from clbackend.runtime.cache import cache_folder
from clbackend.runtime.process import at_very_end, default_environment

_PREFIX = "clbackend-pocl-"
_FREE_BYTES_WANTED = 64 * 2**20


class KernelFolders(NamedTuple):
    pocl_cache: Path  # What PoCL takes for its cache, and names a program's folder within.
    folder: Path  # The part of that which is ours.


_workspace: KernelFolders | None = None


@contextmanager
def offered_to_pocl() -> Iterator[None]:
    """Wraps our first OpenCL calls. PoCL takes the offer unless it has started already."""
    global _workspace
    private = None if "POCL_CACHE_DIR" in os.environ else _in_the_best_place()
    offer = private and private / "cache"
    with default_environment({"POCL_CACHE_DIR": str(offer)} if offer else {}):
        yield
    if offer and offer.is_dir():  # PoCL has made it.
        _workspace = KernelFolders(offer, offer)


def workspace() -> KernelFolders:
    global _workspace
    if _workspace is None:
        home = os.environ.get("XDG_CACHE_HOME") or f"{os.environ.get('HOME', '/tmp')}/.cache"
        usual = "pocl/uncached" if os.environ.get("POCL_KERNEL_CACHE") == "0" else "pocl/kcache"
        cache = Path(os.environ.get("POCL_CACHE_DIR") or Path(home, usual)).absolute()
        try:
            _workspace = KernelFolders(cache, _private_folder(cache))
        except OSError as error:
            raise DeviceError(f"PoCL cannot write its kernels to {cache}: {error.strerror}") from error
    return _workspace


def is_started_by_us() -> bool:
    """Whether PoCL is known to have read the settings that we gave it."""
    return workspace().folder == workspace().pocl_cache


def recreate() -> None:
    """Put back a workspace that was deleted. Another user may since have taken its name in a shared place."""
    ours = workspace()
    private = ours.folder.parent if is_started_by_us() else ours.folder
    with suppress(FileExistsError):
        private.mkdir(mode=0o700, parents=True)
        _lock(private)
    if private.lstat().st_uid != os.geteuid():
        raise DeviceError(f"PoCL's folder {private} was deleted, and now belongs to another user")


def has_room(folder: Path) -> bool:
    try:
        disk = os.statvfs(folder)
    except OSError:
        return False
    return disk.f_bavail * disk.f_frsize >= _FREE_BYTES_WANTED


def _in_the_best_place() -> Path | None:
    if os.name != "posix":
        return None
    temporary = [Path(it) for it in (os.environ.get("TMPDIR") or "/tmp", "/var/tmp", "/dev/shm")]
    for place in [*filter(has_room, temporary), cache_folder() / "work", *temporary]:
        with suppress(OSError):
            place.mkdir(parents=True, exist_ok=True)
            if not os.statvfs(place).f_flag & getattr(os, "ST_NOEXEC", 0):
                return _private_folder(place)
    return None


def _private_folder(parent: Path) -> Path:
    """A new one, which is removed at exit, or else by the next process."""
    for abandoned in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            os.close(_lock(abandoned))
            shutil.rmtree(abandoned, ignore_errors=True)
    # It gets its name once it is locked, or another process might take it for abandoned.
    unnamed = Path(tempfile.mkdtemp(prefix=f".{_PREFIX}", dir=parent)).absolute()
    _lock(unnamed)
    folder = unnamed.rename(unnamed.with_name(unnamed.name[1:]))
    at_very_end(lambda: shutil.rmtree(folder, ignore_errors=True))
    return folder


def _lock(folder: Path) -> int:
    """Lasts until the descriptor is closed or the process ends. systemd's cleaner of /tmp honours it too."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
