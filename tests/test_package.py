import inspect
from importlib.metadata import version

import clbackend as clb


def test_all_lists_exactly_what_is_public():
    public = {name for name, it in vars(clb).items() if name[0] != "_" and not inspect.ismodule(it)}
    assert sorted(clb.__all__) == sorted({*public, "fixedpoint", "shapes"})


def test_the_version_is_the_distribution_s():
    assert clb.__version__ == version("clbackend")
