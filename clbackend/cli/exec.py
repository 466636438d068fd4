"""Run an unchanged Python program, in which LiteRT, tflite_runtime and ONNX Runtime are ours."""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys

from clbackend import idle_notice
from clbackend.cli import common
from clbackend.substitution import startup_variables

_VARIABLES = {"device": "CLBACKEND_DEVICE", "target": "CLBACKEND_TARGET"}  # By option.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--device DEVICE] [--target TARGET] (SCRIPT | -m MODULE | -c CODE) [ARG ...]"
    parser.epilog = "Everything from SCRIPT, -m or -c onwards means what it does to python."
    common.add_device(parser)


def parse(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    """argparse never sees the program's words, since it would take some for options of ours."""
    start = 0
    while start < len(words) and _is_our_option(words[start]):
        start += 2 if words[start].removeprefix("--") in _VARIABLES else 1
    arguments = parser.parse_args(words[:start])
    arguments.program = words[start:]
    if arguments.program in ([], ["--"], ["-m"], ["-c"]):
        parser.error("give a script, or -m and a module")
    return arguments


def run(arguments: argparse.Namespace) -> int:
    """Python itself takes this process over, so the program cannot tell how it was started."""
    chosen = {name: value for option, name in _VARIABLES.items() if (value := getattr(arguments, option))}
    idle_notice.prepare()
    command, environment = [sys.executable, *arguments.program], os.environ | startup_variables() | chosen
    if sys.platform != "win32":
        os.execve(sys.executable, command, environment)
    # Windows' `execve` starts another process and ends this one at once, which loses the exit status.
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches the program too, and is its to handle.
    status = subprocess.call(command, env=environment)
    idle_notice.give()
    return status


def _is_our_option(word: str) -> bool:
    return word.startswith("-") and word not in ("-", "--") and not word.startswith(("-m", "-c"))
