"""Results go to stdout, and progress to stderr. rich is imported only when there is something to draw."""

from __future__ import annotations

import json
import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

_PIPE_WIDTH = 1000  # Wide enough that a row stays on one line, for grep.
_SECONDS_BETWEEN_DRAWINGS = 0.1


def reserve_stdout() -> None:
    """For the rest of the process, send what drivers print to stderr: libmali greets on stdout."""
    if sys.stdout is sys.__stdout__ and sys.stdout is not None and sys.stderr is not None:
        sys.stdout.flush()
        # Labels need not fit the terminal's encoding.
        sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="replace")
        os.dup2(2, 1)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2))


def note(message: object) -> None:
    """One line on stderr."""
    print("clbackend:", *str(message).removeprefix("clbackend:").split(), file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with ">" aligns its column to the right. Cells are never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        is_number = heading.startswith(">")
        table.add_column(
            heading.removeprefix(">"),
            justify="right" if is_number else "left",
            no_wrap=is_number,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as captured:  # Left to itself, rich exits on a broken pipe.
        console.print(table)
    for line in captured.get().splitlines():
        print(line.rstrip())


def print_fields(fields: Sequence[tuple[str, object]]) -> None:
    width = max(len(name) for name, _ in fields)
    for name, value in fields:
        print(f"{name:<{width}}  {value}")


@contextmanager
def progress(total: int, *, plain_lines: bool = True) -> Iterator[Callable[[int, str], None]]:
    """Yields `show(done, doing)`, which draws a bar on a terminal, and writes plain lines elsewhere."""
    with log_level(logging.WARNING):  # The library's word of each build would only repeat this.
        if sys.stderr.isatty():
            with _bar(total) as show:
                yield show
        else:
            yield lambda done, doing: note(f"[{done + 1}/{total}] {doing}") if plain_lines else None


@contextmanager
def log_level(level: int) -> Iterator[None]:
    log = logging.getLogger("clbackend")
    before = log.level
    log.setLevel(level)
    try:
        yield
    finally:
        log.setLevel(before)


@contextmanager
def _bar(total: int) -> Iterator[Callable[[int, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = (BarColumn(bar_width=24), MofNCompleteColumn(), TimeElapsedColumn(), label)
    # Drawing takes CPU time from whatever is being measured, so do it seldom.
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=1) as bar:
        task = bar.add_task("", total=total)
        drawn_at = 0.0

        def show(done: int, doing: str) -> None:
            nonlocal drawn_at
            is_due = time.monotonic() - drawn_at > _SECONDS_BETWEEN_DRAWINGS
            bar.update(task, completed=done, description=doing[:60], refresh=is_due)
            if is_due:
                drawn_at = time.monotonic()

        yield show


def in_bytes(count: float) -> str:
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} B"


def in_time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.{2 if seconds >= 1e-3 else 3}f} ms"
