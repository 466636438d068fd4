"""The files that commands write: checked before the work is done, and written whole or not at all."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, redirect_stdout

from clbackend.atomic_files import descriptor_named, is_stream, write_atomically
from clbackend.cli.common import CommandError

_STDOUT = 1


def check_is_not_read(path: str, sources: Iterable[str | None]) -> None:
    """`sources` are the files that the command reads."""
    target = os.path.realpath(path)
    for source in filter(None, sources):
        if os.path.isfile(target) and os.path.exists(source) and os.path.samefile(target, source):
            raise CommandError(f"{path}: writing it would overwrite {source}, which this command reads")


def check(path: str, sources: Iterable[str | None] = ()) -> None:
    check_is_not_read(path, sources)
    target = os.path.realpath(path)
    if os.path.isdir(target) or path.endswith(os.sep):
        raise CommandError(f"{path}: is a folder")
    if descriptor_named(path) == _STDOUT:
        return
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise CommandError(f"{path}: cannot be written")
    if is_stream(path):
        return
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise CommandError(f"{path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise CommandError(f"{path}: the folder {folder} cannot be written")


def write(path: str, content: bytes) -> None:
    if descriptor_named(path) == _STDOUT:  # `reserve_stdout` has moved it to another descriptor.
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:
        write_atomically(path, content, durable=True)


def printing_apart_from(path: str | None) -> AbstractContextManager[object]:
    """Where the file goes to stdout, what is printed goes to stderr."""
    return redirect_stdout(sys.stderr if path and descriptor_named(path) == _STDOUT else sys.stdout)
