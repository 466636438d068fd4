"""Every test runs on a real OpenCL device, and fails if there is none."""

import logging
import os
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from clbackend.api import network
from clbackend.execution.library import Library
from clbackend.importers import source
from clbackend.kernels.target import TARGET_NAMES
from clbackend.runtime import store
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.memory import Pool, as_bytes
from clbackend.runtime.pocl.host_memory import NewArrays
from tests.support.devices import new_context
from tests.support.earlier_loads import forget_earlier_loads

# Parallel test processes share the cores, and a developer's tuning file must not decide what is tested.
os.environ.setdefault("CLBACKEND_PIN_THREADS", "0")
os.environ.setdefault("CLBACKEND_TUNING_DIR", os.path.join(os.path.dirname(__file__), "no-tuning"))
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--drivers", action="store_true", help="also run tests that need other drivers or clang")


def pytest_configure(config):
    config.addinivalue_line("markers", "drivers: needs other drivers or tools, and runs with --drivers")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--drivers"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("drivers")])
        items[:] = [item for item in items if not item.get_closest_marker("drivers")]


@cache
def context_for(target):
    return new_context(target)


@pytest.fixture(params=TARGET_NAMES)
def context(request):
    """One context for each target. Targets that choose the same kernels share them through the cache."""
    return context_for(request.param)


@pytest.fixture(autouse=True)
def hidden_failures(caplog):
    """A fallback logs the exception that it hides, which fails any test that leaves it here."""
    failures, handler, log = [], logging.Handler(), logging.getLogger("clbackend")
    handler.emit = lambda record: failures.append(record) if record.exc_info else None
    log.addHandler(handler)
    with caplog.at_level(logging.INFO, log.name):
        yield failures
    log.removeHandler(handler)
    if failures:
        pytest.fail(logging.Formatter().format(failures[0]), pytrace=False)


@pytest.fixture(autouse=True)
def poisoned_memory(monkeypatch):
    """Fill new buffers and lent results, so that an element no kernel writes cannot pass by luck."""
    allocate, new_result = Pool.allocate, NewArrays.new

    def poisoned(pool, nbytes):
        block = allocate(pool, nbytes)
        if pool._target.relays and block.address and pool._commands.is_idle():
            pool.host_view(block)[:] = 0x7B  # A command would send the call to the queue, unlike a user's.
        else:
            fill = cl.enqueue_fill_buffer(pool._queue, block.buffer, np.uint8(0x7B), 0, block.nbytes)
            pool._commands.add(fill)
        return block

    def poisoned_result(results, described):
        array, address = new_result(results, described)
        as_bytes(array)[:] = 0x7B
        return array, address

    monkeypatch.setattr(NewArrays, "new", poisoned_result)
    monkeypatch.setattr(Pool, "allocate", poisoned)


@pytest.fixture
def earlier_loads(monkeypatch, tmp_path):
    """Lets a test be served what it has compiled itself, from a store of its own."""
    monkeypatch.setattr(store, "store_folder", lambda: tmp_path / "store")
    forget_earlier_loads()


@pytest.fixture(autouse=True)
def fresh_compilations(request, monkeypatch):
    """Tests change thresholds and limits between two loads, so by default each load compiles."""
    if "earlier_loads" not in request.fixturenames:
        monkeypatch.setattr(source, "store_limit", lambda: 0)
        monkeypatch.setattr(network, "_described_earlier", lambda _: None)
        monkeypatch.setattr(Library, "let_linger", lambda *_: None)
        forget_earlier_loads()
