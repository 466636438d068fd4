from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.compilers import COMPILERS


@pytest.fixture(scope="session")
def compiler_for():
    """Call it with a GPU's name and, for Mesa's, perhaps a version."""
    with ExitStack() as stack:
        yield cache(lambda gpu, *mesa: stack.enter_context(COMPILERS[gpu](*mesa)))
