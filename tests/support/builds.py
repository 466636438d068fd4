"""Counting the programs that a context is asked for, and forbidding compilations."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest

from clbackend.api.context import engine_of
from clbackend.execution.function import CompiledFunction


@contextmanager
def new_programs(context):
    """A list of those that the context had not built before."""
    programs, built = engine_of(context).programs, []
    build = programs._build
    programs._build = lambda *arguments: built.append(arguments[0]) or build(*arguments)
    try:
        yield built
    finally:
        del programs._build


def no_compilations():
    """Even one that needs no new kernel, or that the store has, fails the test."""
    return patch.object(CompiledFunction, "_add", lambda _, order: pytest.fail(f"it compiles for {order}"))
