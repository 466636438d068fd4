"""The `clbackend` command.

Each command is a module here, imported only when it is chosen. It has `add_arguments(parser)`, and
`run(arguments)`, which returns the exit status and raises `clb.Error` for whatever the user can put right.
It may have `parse(parser, words)`, to read its command line in its own way.
"""

from __future__ import annotations

import argparse
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from clbackend import __version__
from clbackend.cli.output import log_level, note, reserve_stdout
from clbackend.errors import Error

COMMANDS = {
    "demo": "take a picture through a few operators and a small model, checking each step",
    "devices": "list the OpenCL devices",
    "doctor": "say why a GPU is missing, and try each device",
    "run": "run a model on pictures, sounds or arrays",
    "exec": "run an unchanged LiteRT, tflite_runtime or ONNX Runtime program on our kernels",
    "inspect": "describe a model, and list whatever in it is unsupported",
    "verify": "compare a model's tensors with LiteRT's reference",
    "bench": "time a model's start-up, inferences and kernels",
    "tune": "find and store the fastest kernels for a model on this device",
}

# As a shell reports SIGINT and SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None and sys.argv[1:2] != ["exec"]:  # Another program's stdout is its own.
        reserve_stdout()
    try:
        with _notes_on_stderr():
            status = _dispatch(sys.argv[1:] if argv is None else list(argv))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # The interpreter flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        if os.environ.get("CLBACKEND_TRACEBACK"):
            raise
        note(f"error: {_explained(error)}")
        return 1
    return status


def _explained(error: Exception) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    return f"unexpected {type(error).__name__}: {error} (CLBACKEND_TRACEBACK=1 shows where)"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        note(f"error: {message} (see `{self.prog} --help`)")
        raise SystemExit(2)


def _dispatch(argv: list[str]) -> int:
    if argv and argv[0] in COMMANDS:
        name, *rest = argv
        command = importlib.import_module(f"{__name__}.{name}")
        parser = _Parser(prog=f"clbackend {name}", description=command.__doc__)
        command.add_arguments(parser)
        parse = getattr(command, "parse", _Parser.parse_intermixed_args)
        return int(command.run(parse(parser, rest)) or 0)
    overview = _overview()
    overview.parse_args(argv)
    overview.print_help()
    return 0


def _overview() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="clbackend", description="Run .tflite, .circle and .onnx models on any OpenCL device."
    )
    parser.add_argument("--version", action="version", version=f"clbackend {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def _notes_on_stderr() -> Iterator[None]:
    """Show the library's warnings, and its word that a build has begun, as one line each."""
    log, handler = logging.getLogger("clbackend"), _NoteHandler()
    log.addHandler(handler)
    try:
        with log_level(logging.INFO), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            yield
    finally:
        log.removeHandler(handler)
