"""Counting the programs that a context is asked for."""

from contextlib import contextmanager

from clbackend.api.context import engine_of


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
