"""A process that runs for ever meets new sizes and positions all the time, and must not grow with them."""

import gc
import linecache
import tracemalloc

import numpy as np
import pytest

import clbackend as clb
from clbackend.bounded_cache import BoundedCache
from clbackend.execution import function, operators
from clbackend.execution.executable import Executable
from clbackend.runtime.opencl.memory import Block
from tests.conftest import context_for
from tests.support.devices import new_context
from tests.support.onnx_models import OnnxGraph

MIB = 2**20
PICTURE = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)


def alive(kind):
    gc.collect()
    return [it for it in gc.get_objects() if isinstance(it, kind)]


def device_bytes():
    return sum(it.nbytes for it in alive(Block))


def test_a_cache_forgets_the_oldest_entries_by_count_and_by_bytes():
    cache = BoundedCache(most_entries=3, most_bytes=100)
    for key, nbytes, kept in [
        ("a", 10, "a"),
        ("b", 10, "ab"),
        ("a", 20, "ba"),
        ("c", 10, "bac"),
        ("d", 10, "acd"),
        ("e", 85, "de"),
        ("f", 500, "f"),
        ("g", 1, "g"),
    ]:
        cache.keep(key, key.upper(), nbytes)
        assert "".join(cache) == kept and cache[key] == key.upper()
    assert cache.nbytes == 1


def test_plans_keep_a_bounded_share_of_their_tables(monkeypatch):
    monkeypatch.setattr(function, "PLAN_BYTES_KEPT", MIB)
    graph = OnnxGraph()
    graph.output(graph("Resize", graph.input([1, 1, "samples"]), "", np.float32([1, 1, 2])))
    model, sound = clb.load(graph.build(), context=context_for("generic")), np.arange(10_000, dtype="f")
    model(sound[None, None])
    before = device_bytes()
    tracemalloc.start()
    try:
        for length in range(9_970, 10_000):  # Each has a table of 0.3 MiB.
            np.testing.assert_array_equal(
                model(sound[None, None, :length])[0][0, 0], sound[:length].repeat(2)
            )
        on_host = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert device_bytes() - before < MIB and on_host < MIB


def test_compilations_keep_a_bounded_share_of_their_constants(monkeypatch):
    """A transform's length decides its table of factors, and so needs a compilation of its own."""
    monkeypatch.setattr(function, "COMPILATION_BYTES_KEPT", 0)
    graph = OnnxGraph()
    graph.output(graph("DFT", graph.input([1, "samples", 1])))
    before, model = device_bytes(), clb.load(graph.build(), context=context_for("generic"))
    for length in range(350, 362):  # Each has a table of 1 MiB.
        assert model(np.ones((1, length, 1), "f"))[0][0, 0, 0] == length
    assert device_bytes() - before < 4 * MIB


def test_eager_calls_keep_a_bounded_share_of_their_tables(monkeypatch):
    monkeypatch.setattr(operators, "BYTES_KEPT", MIB)
    monkeypatch.setattr(function, "PLAN_BYTES_KEPT", MIB // 2)
    with clb.Context(target="generic") as context:
        before = device_bytes()
        for dtype in ("i1", "u1"):
            for length in range(10_000, 10_020):  # Each has a table of 0.15 MiB.
                row = clb.tensor(np.ones((1, 1, 2, 1), dtype), context=context)
                assert clb.resize_nearest_neighbor(row, (1, length)).numpy().sum() == length
        assert device_bytes() - before < 2 * MIB


MOVES = {
    "slice": (
        lambda x, a, b: clb.slice(x, (a, b, 0), (8, 20 + a, -1)),
        lambda a, b: PICTURE[a : a + 8, b : b + 20 + a],
    ),
    "strided_slice": (
        lambda x, a, b: clb.strided_slice(x, (-a - 9, b), (-a - 1, 1000), strides=(2, 1)),
        lambda a, b: PICTURE[-a - 9 : -a - 1 : 2, b:],
    ),
    "pad": (
        lambda x, a, b: clb.pad(x, [(a + 1, 0), (b + 1, 20 - b), (0, 0)]),
        lambda a, b: np.pad(PICTURE, [(a + 1, 0), (b + 1, 20 - b), (0, 0)]),
    ),
}


@pytest.mark.parametrize(("name", "target"), [("slice", "cpu"), ("strided_slice", "gpu"), ("pad", "mali")])
def test_positions_are_arguments(name, target, monkeypatch):
    ours, numpys = MOVES[name]
    with new_context(target) as context:
        x = clb.tensor(PICTURE, context=context)
        ours(x, 1, 2), ours(x, 3, 4)
        monkeypatch.setattr(Executable, "__init__", lambda *_: pytest.fail("it compiled"))
        for a, b in [(0, 0), *np.random.default_rng(0).integers(0, 15, (30, 2)).tolist()]:
            np.testing.assert_array_equal(ours(x, a, b).numpy(), numpys(a, b))
        if name == "slice":
            with pytest.raises(clb.ShapeError, match=r"begin \(33, 0, 0\)"):
                ours(x, 33, 0)


def test_a_model_takes_positions_from_the_end_as_arguments(monkeypatch):
    graph = OnnxGraph()
    graph.output(graph("Slice", graph.input([40], np.uint8), graph.input([1], np.int64), np.int64([40])))
    model, row = clb.load(graph.build(), context=context_for("generic")), PICTURE[:, 0, 0]
    model(row, [-5])
    monkeypatch.setattr(Executable, "__init__", lambda *_: pytest.fail("it compiled"))
    for start in (-2, -1, -40, -41, -(2**63)):
        np.testing.assert_array_equal(model(row, [start])[0], row[start:])


def test_a_reloaded_model_leaves_nothing_behind():
    graph = OnnxGraph()
    content = graph.output(graph("Relu", graph("Transpose", graph.input(["rows", 3])))).build()

    def after_a_load():
        clb.load(content, context=context_for("mali"))(np.ones((2, 3), "f"))
        return len(linecache.cache), len(alive(Executable)), device_bytes()

    assert after_a_load() == after_a_load()
