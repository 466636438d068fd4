"""Run the `clbackend` command in this process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from clbackend.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


def command(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
    return Result(status, out.getvalue(), err.getvalue())


def printed(*arguments):
    result = command(*arguments)
    assert result.status == 0, result.err
    return result.out


def reported(*arguments):
    return json.loads(printed(*arguments, "--json"))


def refusal(*arguments):
    """The one line that says what is wrong."""
    status, out, err = command(*arguments)
    assert status != 0 and not out
    assert "Traceback" not in err and "unexpected" not in err
    line = err.splitlines()[-1]
    assert line.startswith("clbackend: error: ")
    return line
