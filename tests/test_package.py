from importlib.metadata import version

import clbackend as clb


def test_the_version_is_the_distribution_s():
    assert clb.__version__ == version("clbackend")
