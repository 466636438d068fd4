"""A cache is updated where it lies, unless someone still needs what it held."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.api.model import inspected_calls
from clbackend.compiler.passes import optimize
from clbackend.kernels.copy import Copy
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.control_flow import counted_up, is_below, loop, put
from tests.support.planning import graph_of
from tests.support.reference import assert_matches, invoke, reference_interpreter

SHAPE = 6, 4
CACHE, ROW, COUNTER = (SHAPE, np.float32), ((1, 4), np.float32), ((), np.int32)
START = np.arange(24, dtype=np.float32).reshape(SHAPE)


def updated(graph, cache, row, position):
    starts = put(graph, "PACK", position, np.int32(0), dtype=np.int32, values_count=2, axis=0)
    return put(graph, "DYNAMIC_UPDATE_SLICE", cache, row, starts)


def total(graph, cache):
    return put(graph, "SUM", cache, [0], keep_dims=True)


def reshaped(graph, cache):
    return put(graph, "RESHAPE", put(graph, "RESHAPE", cache, [3, 8]), list(SHAPE))


class Decoder(ModelBuilder):
    """Takes a row and its position, and has a variable that starts as START."""

    def __init__(self):
        super().__init__()
        self.row, self.position = self.input(*ROW), self.input(*COUNTER)
        start = self.subgraph()
        self.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
        handles = [graph.resource() for graph in (start, self)]
        for graph, handle in zip((start, self), handles, strict=True):
            graph.op("VAR_HANDLE", [], [handle], container="", shared_name="cache")
        start.op("ASSIGN_VARIABLE", [handles[0], start.constant(START)], [])
        self.handle = handles[1]

    def read(self):
        self.op("READ_VARIABLE", [self.handle], [cache := self.tensor(*CACHE)])
        return cache

    def assign(self, cache):
        self.op("ASSIGN_VARIABLE", [self.handle, cache], [])
        return cache

    def computed(self):
        return put(self, "ADD", START, self.row)

    def update(self, cache, row=None):
        return updated(self, cache, self.row if row is None else row, self.position)

    def check(self, *outputs, target="cpu"):
        self.output(*outputs)
        content, context, rng = self.build(), context_for(target), np.random.default_rng(0)
        model, reference = clb.load(content, context=context), reference_interpreter(content)
        for call, position in enumerate((2, 0, 5, 9)):
            inputs = [rng.integers(-9, 9, ROW[0]).astype(np.float32), np.int32(position)]
            given = [clb.tensor(it, context=context) for it in inputs] if call % 2 else inputs
            for pair in zip(model(*given), invoke(reference, inputs), strict=True):
                assert_matches(*pair, f"call {call}")
        return model

    def copies_for(self, *outputs, target="cpu"):
        """How often a call copies a whole cache, once the results are known to be right."""
        self.check(*outputs, target=target)
        work = (it.work for it in optimize(graph_of(self.build())).jobs)
        return sum(isinstance(it, Copy) and it.target.size == START.size for it in work)


@pytest.fixture
def net():
    return Decoder()


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_a_variable(net, target):
    assert net.copies_for(total(net, net.assign(net.update(net.read()))), target=target) == 0


def test_a_variable_that_is_reshaped_and_read_before_and_after(net):
    old = net.read()
    cache = net.update(reshaped(net, old), total(net, reshaped(net, old)))
    net.assign(reshaped(net, cache))
    assert net.copies_for(total(net, reshaped(net, cache)), total(net, net.read())) == 0


def test_a_variable_that_is_updated_twice_and_returned(net):
    first = net.assign(net.update(net.read()))
    assert net.copies_for(net.assign(net.update(net.read(), total(net, first)))) == 0


def test_an_intermediate_that_nobody_reads_later(net):
    cache = net.computed()
    assert net.copies_for(net.update(net.update(cache, total(net, cache)))) == 0


def test_an_input_is_copied_once():
    model = ModelBuilder()
    cache, row, position = (model.input(*it) for it in (CACHE, ROW, COUNTER))
    model.output(updated(model, updated(model, cache, row, position), row, counted_up(model, position)))
    assert [
        it.work.source.value.name
        for it in optimize(graph_of(model.build())).jobs
        if isinstance(it.work, Copy) and it.work.target.size == START.size
    ] == [f"tensor{cache}"]
    given = clb.tensor(START, context=context_for("cpu"))
    (result,) = clb.load(model.build(), context=context_for("cpu"))(given, -np.ones(*ROW), np.int32(1))
    assert_matches(given.numpy(), START)
    assert_matches(result.numpy(), np.float32([START[0], [-1] * 4, [-1] * 4, *START[3:]]))


def decoding(net, cache, turns):
    """Each turn stores the cache's total in the next row."""

    def body(graph, turn, turns, cache):
        return (
            counted_up(graph, turn),
            turns,
            updated(graph, cache, total(graph, reshaped(graph, cache)), turn),
        )

    inputs, like = [net.constant(0), turns, cache], [COUNTER, COUNTER, CACHE]
    return loop(net, net, inputs, like, lambda graph, turn, turns, _: is_below(graph, turn, turns), body)[2]


def test_a_loop_with_a_known_count(net):
    assert net.copies_for(total(net, net.assign(decoding(net, net.read(), net.constant(5))))) == 0


def test_a_loop_that_the_data_ends(net):
    cache = net.computed()
    net.check(decoding(net, cache, net.position), cache, net.assign(decoding(net, net.read(), net.position)))


@pytest.mark.parametrize("target", ["cpu", "mali"])
def test_no_turn_of_such_a_loop_copies_the_cache(net, target, monkeypatch):
    model = net.check(total(net, decoding(net, net.computed(), net.position)), target=target)
    engine, copied = engine_of(model.context), []
    copy = engine.copy
    monkeypatch.setattr(engine, "copy", lambda *it: copied.append(it[-1]) or copy(*it))
    model(np.ones(*ROW), 5)
    assert START.nbytes not in copied
    work = [job.work for it in inspected_calls(model) for job in it.selection.schedule.jobs]
    assert not any(isinstance(it, Copy) and it.target.size == START.size for it in work)


def test_a_loop_changes_no_constant_and_nothing_that_it_passes_on(net):
    """The reference does overwrite what is passed on."""

    def body(graph, turn, turns, cache, other):
        return counted_up(graph, turn), turns, updated(graph, cache, total(graph, other), turn), cache

    like = [COUNTER, COUNTER, CACHE, CACHE]
    for cache in (net.constant(START), net.computed()):
        inputs = [net.constant(0), net.position, cache, cache]
        net.output(*loop(net, net, inputs, like, lambda graph, *it: is_below(graph, *it[:2]), body)[2:])
        net.output(decoding(net, cache, net.position))
    carried, other, decoded = START, START, START.copy()
    for turn in range(3):
        carried, other = np.float32([*carried[:turn], other.sum(0), *carried[turn + 1 :]]), carried
        decoded[turn] = decoded.sum(0)
    model = clb.load(net.build(), context=context_for("cpu"))
    for _ in range(2):
        for pair in zip(model(np.zeros(*ROW), 3), [carried, other, decoded] * 2, strict=True):
            assert_matches(*pair)


def original_is_read_later(net):
    cache = net.computed()
    return net.update(cache), total(net, cache)


def original_is_updated_twice(net):
    cache = net.computed()
    return net.update(cache), net.update(cache, total(net, cache))


def reshaped_original_is_read_later(net):
    cache = net.computed()
    other = reshaped(net, cache)
    return net.update(cache), total(net, other)


def update_is_not_assigned(net):
    return total(net, net.update(net.read())), total(net, net.read())


def variable_is_read_before_the_assignment(net):
    cache = net.update(net.read())
    return total(net, net.read()), net.assign(cache)


def earlier_reading_is_used_later(net):
    old = net.read()
    return net.assign(net.update(net.read())), total(net, old)


def assigned_cache_is_updated_again(net):
    cache = net.assign(net.update(net.read()))
    return (net.update(cache, total(net, cache)),)


def variable_is_assigned_again(net):
    cache = net.assign(net.update(net.read()))
    net.assign(put(net, "NEG", cache))
    return (total(net, cache),)


@pytest.mark.parametrize(
    "outputs",
    [
        original_is_read_later,
        original_is_updated_twice,
        reshaped_original_is_read_later,
        update_is_not_assigned,
        variable_is_read_before_the_assignment,
        earlier_reading_is_used_later,
        assigned_cache_is_updated_again,
        variable_is_assigned_again,
    ],
)
def test_what_is_still_needed_is_kept(net, outputs):
    assert net.copies_for(*outputs(net), target="mali") > 0  # There, all cases share their kernels.


def test_a_refused_call_leaves_the_variable_as_it_was(net):
    first = net.update(net.read())
    cache = net.assign(net.update(first, total(net, first)))
    net.output(put(net, "GATHER", cache, net.position), cache)
    model, row = clb.load(net.build(), context=context_for("cpu")), np.ones(*ROW)
    expected = invoke(reference_interpreter(net.build()), [row, np.int32(1)])
    with pytest.raises(clb.ShapeError, match="index 7 is out of range"):
        model(row, 7)
    assert_matches(model(row, 1)[1], expected[1])
    work = [it.work for it in optimize(graph_of(net.build())).jobs]
    assert not any(isinstance(it, Copy) and it.target.size == START.size for it in work)


def random_decoder(seed):
    net, rng = Decoder(), np.random.default_rng(seed)
    caches, rows = [net.read()], [net.row]

    def recent():
        return caches[-min(rng.geometric(0.6), len(caches))]

    for step in rng.choice(
        ["read", "assign", "update", "reshape", "negate", "total"], 12, p=[0.15, 0.2, 0.3, 0.1, 0.05, 0.2]
    ):
        match step:
            case "read":
                caches.append(net.read())
            case "assign":
                net.assign(recent())
            case "update":
                caches.append(updated(net, recent(), rows[-1], np.int32(rng.integers(6))))
            case "reshape":
                caches.append(reshaped(net, recent()))
            case "negate":
                caches.append(put(net, "NEG", recent()))
            case "total":
                rows.append(total(net, recent()))
    return net, [*rows[1:], *[recent()] * rng.integers(2), total(net, net.read())]


@pytest.mark.parametrize("seed", range(12))
def test_any_order_of_readings_and_updates(seed):
    net, outputs = random_decoder(seed)
    net.check(*outputs, target="mali")
