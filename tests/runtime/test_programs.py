import logging
import shutil
from dataclasses import replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.ir.values import Value
from clbackend.kernels.target import Target
from clbackend.kernels.work import launch
from clbackend.runtime import host_cpu, render
from clbackend.runtime.opencl import programs
from clbackend.runtime.opencl.programs import Programs
from tests.conftest import context_for


def kernel(dtype=np.uint8):
    value = Value.constant(np.zeros(1, dtype))
    return launch(
        "indexed/top_k_collect",
        1,
        reads={"x": value, "ranked": value},
        writes={"values": value, "indices": value},
        scalars={"length": 1, "k": 1},
    ).kernel


@pytest.fixture
def builds(monkeypatch, tmp_path, caplog):
    """Whether a new Programs misses the disk cache. The device poses as one that hands out binaries."""
    monkeypatch.setenv("CLBACKEND_CACHE_DIR", str(tmp_path))
    caplog.set_level(logging.INFO, "clbackend")
    engine = context_for("generic")._engine

    def builds(wanted=None, **changes):
        caplog.clear()
        wanted, device = wanted or kernel(), replace(engine.device, platform="Other", **changes)
        program = Programs(engine.queue.context, device).get([wanted], engine.target)
        assert program.instantiate(0).num_args == 11
        return any(message.startswith("building") for message in caplog.messages)

    return builds


def test_the_key_covers_source_options_device_and_driver(builds, monkeypatch):
    assert builds()
    assert not builds()
    assert builds(kernel(np.int16))
    assert builds(name="another device")
    assert builds(driver="another driver")
    monkeypatch.setattr(Target, "build_options", "-cl-std=CL1.2 -w -DOTHER")
    assert builds()
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-DOTHER")
    assert builds()
    monkeypatch.setattr(host_cpu, "features", lambda: frozenset(["another cpu"]))
    assert builds()


def test_a_binary_that_the_driver_refuses_is_built_again(builds, monkeypatch):
    put = programs.DiskCache.put
    with monkeypatch.context() as patch:
        patch.setattr(
            programs.DiskCache,
            "put",
            lambda disk, key, payload: put(disk, key, payload if payload.isascii() else b"no binary" * 9),
        )
        assert builds()
    assert builds()
    assert not builds()


def test_programs_in_memory_are_shared_and_bounded(monkeypatch):
    monkeypatch.setattr(programs, "_PROGRAMS_KEPT", 1)
    engine = clb.Context(target="generic")._engine
    first = engine.programs.get([kernel()], engine.target)
    assert engine.programs.get([kernel(), kernel()], engine.target) is first
    engine.programs.get([kernel(np.int16)], engine.target)
    assert engine.programs.get([kernel()], engine.target) is not first


def test_the_sources_key_covers_the_python_that_templates_read(tmp_path, monkeypatch):
    shutil.copytree(render.PACKAGE / "kernels", tmp_path / "kernels")
    monkeypatch.setattr(render, "PACKAGE", tmp_path)
    before = render.templates_digest.__wrapped__()
    tile = tmp_path / "kernels/convolution/cpu_layout.py"
    tile.write_text(tile.read_text().replace("def width(", "def changed_width("))
    assert render.templates_digest.__wrapped__() != before
