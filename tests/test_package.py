import sysconfig
from importlib.metadata import version
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

import clbackend as clb


def test_the_version_is_the_distribution_s():
    assert clb.__version__ == version("clbackend")


@pytest.mark.parametrize(
    ("host", "has_pocl"), [("x86_64-pc-linux-gnu", True), ("x86_64-pc-linux-musl", False)]
)
def test_pocls_wheel_is_required_only_where_it_can_be_installed(monkeypatch, host, has_pocl):
    monkeypatch.setitem(sysconfig.get_config_vars(), "HOST_GNU_TYPE", host)
    required = " ".join(WheelBuilder(str(Path(__file__).parents[1])).metadata.core.dependencies)
    assert "pyopencl" in required and ("pocl-binary-distribution" in required) == has_pocl
