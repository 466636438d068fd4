import re
import sysconfig
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

import clbackend as clb

ROOT = Path(__file__).parents[1]


def test_the_version_is_the_distribution_s_and_fits_the_changelog():
    assert clb.__version__ == WheelBuilder(str(ROOT)).metadata.version
    newest, previous, *_ = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)
    if newest == "Unreleased":
        coming, _, development = clb.__version__.partition(".dev")
        assert development and [*map(int, coming.split("."))] > [*map(int, previous.split("."))]
    else:
        assert clb.__version__ == newest


@pytest.mark.parametrize(
    ("host", "has_pocl"), [("x86_64-pc-linux-gnu", True), ("x86_64-pc-linux-musl", False)]
)
def test_pocls_wheel_is_required_only_where_it_can_be_installed(monkeypatch, host, has_pocl):
    monkeypatch.setitem(sysconfig.get_config_vars(), "HOST_GNU_TYPE", host)
    required = " ".join(WheelBuilder(str(ROOT)).metadata.core.dependencies)
    assert "pyopencl" in required and ("pocl-binary-distribution" in required) == has_pocl
