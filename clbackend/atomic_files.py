"""Writing a file so that a failure, or a reader, never meets half of it."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

FilePath = str | os.PathLike[str]

_MOST_LINKS = 40  # As many as Linux follows.


def write_atomically(
    path: FilePath, content: bytes | Iterable[bytes], *, durable: bool = False, mode: int | None = None
) -> None:
    """Readers see the old content or the new if this process is killed, or with `durable` the power fails.

    An earlier file's permissions stay, and so does a symbolic link. A stream is simply written to.
    With a `mode`, whatever had the name gives way to a new file with that mode, less the umask.
    """
    chunks = [content] if isinstance(content, bytes) else content
    try:
        if mode is not None:
            _replace(Path(path), chunks, durable, mode)
        elif is_stream(path):
            with open(path, "ab") as stream:
                stream.writelines(chunks)
        else:
            _replace(Path(os.path.realpath(path)), chunks, durable, None)
    except OSError as error:  # It names the temporary file, or none.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def is_stream(path: FilePath) -> bool:
    """Whether this is a pipe, a device or an open descriptor, none of which can be replaced."""
    return descriptor_named(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def descriptor_named(path: FilePath) -> int | None:
    """1 for /dev/stdout, and so on, whichever links lead there. None for an ordinary path."""
    step, descriptors = Path(path), os.path.realpath("/dev/fd")
    for _ in range(_MOST_LINKS):
        if step.name.isdecimal() and os.path.realpath(step.parent) == descriptors:
            return int(step.name)
        if not step.is_symlink():
            break
        step = step.parent / step.readlink()
    return None


def _replace(path: Path, chunks: Iterable[bytes], durable: bool, mode: int | None) -> None:
    def create(name: str, flags: int) -> int:
        return os.open(name, flags, 0o666 if mode is None else mode)  # Unlike tempfile, this heeds the umask.

    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb", opener=create) as file:
            if mode is None:
                with suppress(FileNotFoundError):
                    _copy_access(path.stat(), file.fileno())
            file.writelines(chunks)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _copy_access(earlier: os.stat_result, descriptor: int) -> None:
    """As far as is allowed: only root gives a file away, and some file systems have no permissions."""
    if not hasattr(os, "fchown"):  # On Windows, a file takes its folder's permissions.
        return
    for owner, group in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(earlier.st_mode))
