"""Loops, branches and composites, against the reference."""

import signal

import numpy as np
import pytest
from flatbuffers import flexbuffers

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.api.network import Network
from clbackend.compiler import inference, small_branches
from clbackend.importers.reader import read_model
from clbackend.verification import Verifier
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.builds import new_programs
from tests.support.control_flow import (
    COUNTER,
    VECTOR,
    counted_up,
    doubling,
    function,
    is_below,
    loop,
    put,
    recurrent_cell,
)
from tests.support.devices import new_context
from tests.support.reference import assert_matches, invoke, reference_interpreter

X = np.float32([1, -2, 3])


def check(builder, calls, target="cpu", twin=None):
    """Through `clb.load`, on arrays and on Tensors in turn. State carries over. LiteRT runs the `twin`."""
    content, context = builder.build(), context_for(target)
    model, reference = clb.load(content, context=context), reference_interpreter((twin or builder).build())
    for call, inputs in enumerate([*calls, *calls[::-1]]):
        given = [clb.tensor(it, context=context) for it in inputs] if call % 2 else inputs
        for pair in zip(model(*given), invoke(reference, inputs), strict=True):
            assert_matches(*pair, f"call {call}")
    return model


def branching(model, graph, x):
    """Negates x if its sum is positive, and else squares it."""
    y, is_positive = graph.tensor(*VECTOR), is_below(graph, np.float32(0), put(graph, "SUM", x, [0]))
    then, otherwise = (
        function(model, [VECTOR], lambda graph, x, it=it: [put(graph, it, x)]) for it in ("NEG", "SQUARE")
    )
    graph.op("IF", [is_positive, x], [y], then_subgraph_index=then, else_subgraph_index=otherwise)
    return y


@pytest.mark.parametrize("gated", [False, True])
def test_a_loop_with_a_known_count_reads_nothing(gated, monkeypatch):
    x = np.random.default_rng(0).standard_normal((6, 1, 5), np.float32)
    model = check(recurrent_cell(12, 6, 5, gated), [[x]])
    monkeypatch.setattr(engine_of(model.context), "wait", lambda *_: pytest.fail("it waited"))
    model(clb.tensor(x, context=model.context))


def test_a_loop_too_long_to_unroll_runs_turn_by_turn(monkeypatch):
    monkeypatch.setattr(inference, "MOST_UNROLLED", 50)
    check(recurrent_cell(12, 6, 5), [[np.random.default_rng(0).standard_normal((6, 1, 5), np.float32)]])


@pytest.mark.parametrize(
    ("name", "target"), [("WHILE", "cpu"), ("WHILE", "mali"), ("STABLEHLO_WHILE", "cpu")]
)
def test_the_data_decides_how_often_a_loop_turns(name, target):
    model = check(doubling(name), [[X, np.int32(it)] for it in (3, 0, 1)], target, doubling("WHILE"))
    assert {it.where for it in model.plan()} == {"device"}


@pytest.fixture
def steered(monkeypatch):
    """The host chooses among branches, however small."""
    monkeypatch.setattr(small_branches, "MOST_OPERATIONS", 0)


def test_load_compiles_every_segment_and_branch(steered):
    with new_context("cpu") as context:
        model = clb.load(doubling(body=branching).build(), context=context)
        with new_programs(context) as built:
            assert model(X, 3)[3].tolist() == [-1, -4, -9]
    assert not built


def test_a_branch_within_a_loop(steered):
    check(doubling(body=branching), [[X, np.int32(4)], [-X, np.int32(2)]])


def either(then, otherwise):
    """An IF on the sign of the sum of x, whose branches take x."""
    model = ModelBuilder()
    x, y = model.input(*VECTOR), model.tensor(*VECTOR)
    is_positive = is_below(model, np.float32(0), put(model, "SUM", x, [0]))
    callees = [function(model, [VECTOR], lambda *given, it=it: [it(*given)]) for it in (then, otherwise)]
    model.op("IF", [is_positive, x], [y], then_subgraph_index=callees[0], else_subgraph_index=callees[1])
    model.output(y)
    return model


def is_steered(builder):
    return Network(read_model(builder.build())).graphs.outline.functions[0].whole is None


def negated(graph, x):
    return put(graph, "NEG", x)


def test_small_branches_all_run_and_a_nan_of_the_other_stays_out():
    builder = either(lambda graph, x: put(graph, "SQRT", x), negated)
    assert not is_steered(builder)
    check(builder, [[abs(X)], [-abs(X)]])


def test_a_branch_that_may_refuse_its_data_runs_only_when_taken():
    builder = either(negated, lambda graph, x: put(graph, "GATHER", X, put(graph, "CAST", x, dtype=np.int32)))
    assert is_steered(builder)
    check(builder, [[100 * X]])


def test_the_host_steers_branches_that_are_costly_or_differ_in_shape():
    def costly(graph, x):
        return put(graph, "SUM", put(graph, "MUL", np.ones((2**17, 1), np.float32), x), [0])

    assert is_steered(either(negated, costly))
    assert is_steered(either(negated, lambda graph, x: put(graph, "CONCATENATION", x, x, axis=0)))


def test_a_loop_within_a_loop():
    def inner(model, graph, x):
        def is_small(graph, x):
            return is_below(graph, put(graph, "REDUCE_MAX", x, [0]), np.float32(20))

        (grown,) = loop(model, graph, [x], [VECTOR], is_small, lambda graph, x: [put(graph, "ADD", x, x)])
        return put(graph, "MUL", grown, np.float32(0.125))

    check(doubling(body=inner), [[X, np.int32(3)]])


def test_a_tensor_may_grow_from_turn_to_turn():
    builder = doubling(
        body=lambda model, graph, x: put(graph, "CONCATENATION", x, put(graph, "NEG", x), axis=0)
    )
    model = check(builder, [[X, np.int32(2)]])
    with new_programs(model.context) as built:
        assert model(X, 7)[0].shape == (3 * 2**7,)
    assert not built


def test_small_segments_on_arrays_need_no_queue_and_larger_ones_go_on_from_them(monkeypatch):
    builder = doubling(
        body=lambda model, graph, x: put(graph, "CONCATENATION", x, put(graph, "NEG", x), axis=0)
    )
    with new_context("cpu") as context:
        model, commands = clb.load(builder.build(), context=context), []
        assert model(X, 0)[3] is not X
        model(X, 4)
        log = engine_of(context).commands.add
        monkeypatch.setattr(engine_of(context).commands, "add", lambda *it: commands.append(log(*it)))
        small = model(X, 4)[3]
        assert not commands
        large = model(X, 19)[3]
        assert commands
    expected = X
    for _ in range(19):
        expected = np.concatenate([expected, -expected])
    assert np.array_equal(large, expected) and np.array_equal(small, expected[:48])


@pytest.mark.parametrize("most_operations", [0, 64])
def test_a_case_takes_its_last_branch_for_any_other_number(most_operations, monkeypatch):
    monkeypatch.setattr(small_branches, "MOST_OPERATIONS", most_operations)
    model = ModelBuilder()
    selector, x, y = model.input(*COUNTER), model.input(*VECTOR), model.tensor(*VECTOR)
    branches = [
        function(model, [VECTOR], lambda graph, x, it=it: [put(graph, it, x)])
        for it in ("NEG", "ABS", "SQUARE")
    ]
    model.op("STABLEHLO_CASE", [selector, x], [y], branch_subgraph_indices=branches)
    model.output(y)
    check(model, [[np.int32(it), X] for it in (0, 1, 2, -1, 7)])


def test_a_composite_joins_the_operators_around_it():
    model = ModelBuilder()
    inner = function(model, [VECTOR], lambda graph, x: [put(graph, "SQUARE", x), x])
    results = [model.tensor(*VECTOR) for _ in range(2)]
    x = put(model, "NEG", model.input(*VECTOR))
    model.op(
        "STABLEHLO_COMPOSITE",
        [x],
        results,
        name="test.square",
        composite_attributes=np.frombuffer(flexbuffers.Dumps({}), np.uint8),
        decomposition_subgraph_index=inner,
    )
    model.output(put(model, "ADD", *results))
    (step,) = check(model, [[X]]).plan()
    assert step.operators == ("0 NEG", "1 STABLEHLO_COMPOSITE > 0 SQUARE", "2 ADD")


def accumulating():
    """Adds table[index] to a variable for each of the indices from 0 to the input, and gives the variable."""
    model, like = ModelBuilder(), [COUNTER, COUNTER, ((), "RESOURCE")]
    start = model.subgraph()
    for graph in (start, model):
        if graph is model:
            model.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
        graph.op("VAR_HANDLE", [], [handle := graph.resource()], container="", shared_name="total")
    start.op("ASSIGN_VARIABLE", [0, start.constant(np.float32(0))], [])

    def body(graph, index, end, handle):
        total = put(graph, "ADD", put(graph, "READ_VARIABLE", handle), put(graph, "GATHER", X, index))
        graph.op("ASSIGN_VARIABLE", [handle, total], [])
        return counted_up(graph, index), end, handle

    inputs = [model.constant(0), model.input(*COUNTER), handle]
    *_, handle = loop(
        model, model, inputs, like, lambda graph, index, end, _: is_below(graph, index, end), body
    )
    model.output(put(model, "READ_VARIABLE", handle))
    return model


def test_a_loop_may_change_a_variable_and_a_refused_call_does_not():
    model = check(accumulating(), [[np.int32(it)] for it in (3, 1)])
    (before,) = model(0)
    with pytest.raises(clb.ShapeError, match="index 3 is out of range"):
        model(5)
    assert model(1)[0] == before + X[0]


def test_a_loop_that_never_ends_yields_to_ctrl_c():
    model = clb.load(
        doubling(body=lambda model, graph, x: put(graph, "NEG", x)).build(), context=context_for("cpu")
    )
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            model(X, 2**31 - 1)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert model(X, 1)[0].tolist() == X.tolist()


def test_the_interpreter_and_the_verifier_follow_control_flow():
    content, inputs = doubling(body=branching).build(), [X, np.array(3, np.int32)]
    ours = clb.Interpreter(model_content=content, context=context_for("cpu"))
    for pair in zip(invoke(ours, inputs), invoke(reference_interpreter(content), inputs), strict=True):
        assert_matches(*pair)
    report = Verifier(Network(read_model(content)), context_for("cpu")).compare(inputs)
    assert report.tensors == 4 and not report.differences


def test_the_verifier_passes_over_results_of_a_loop_that_nothing_reads():
    network = Network(read_model(recurrent_cell(4, 2, 3).build()))
    report = Verifier(network, context_for("cpu")).compare([np.ones((2, 1, 3), np.float32)])
    assert report.tensors == 1 and not report.differences


@pytest.mark.parametrize(
    ("damage", "error", "words"),
    [
        (lambda model: model.subgraphs[2].outputs.pop(), clb.ModelError, "0 WHILE calls a subgraph from"),
        (
            lambda model: setattr(model.subgraphs[1], "outputs", [0]),
            clb.ModelError,
            r"needs one .* to \(BOOL",
        ),
        (
            lambda model: setattr(model.subgraphs[0].operators[0].builtinOptions, "bodySubgraphIndex", 0),
            clb.UnsupportedError,
            "call themselves",
        ),
    ],
)
def test_refuses_calls_that_do_not_fit(damage, error, words):
    model = doubling()
    damage(model.model)
    with pytest.raises(error, match=words):
        clb.load(model.build())


def test_what_a_body_cannot_do_is_refused_at_load():
    model = doubling(
        body=lambda model, graph, x: put(graph, "ADD", x, x, fused_activation_function="SIGN_BIT")
    )
    with pytest.raises(clb.UnsupportedError, match=r"ADD: .*sign_bit"):
        clb.load(model.build())


@pytest.mark.parametrize(("source", "sums"), [("input", False), ("device", False), ("device", True)])
def test_small_turns_fill_a_large_list_where_it_lies(source, sums, monkeypatch):
    """With `sums`, each turn also has a segment that is too large for the calling thread."""
    model, rows = ModelBuilder(), np.random.default_rng(0).integers(0, 2, (2**18, 8)).astype(np.float32)
    like = [COUNTER, COUNTER, (rows.shape, np.float32)]

    def body(graph, turn, turns, rows):
        row = put(graph, "GATHER", rows, turn)
        if sums:
            row = put(graph, "ADD", row, put(graph, "REDUCE_MAX", rows, [0]))
            places = put(graph, "WHERE", is_below(graph, np.float32(0), row), dtype=np.int64)
            row = put(graph, "GATHER", row, places)  # All of it, after a cut.
        following = counted_up(graph, turn)
        corner = put(graph, "PACK", following, np.int32(0), dtype=np.int32, values_count=2, axis=0)
        row = put(graph, "RESHAPE", put(graph, "ADD", row, np.float32(1)), [1, 8])
        return following, turns, put(graph, "DYNAMIC_UPDATE_SLICE", rows, row, corner)

    turns, first = model.input(*COUNTER), model.input(*like[2])
    first = put(model, "ABS", first) if source == "device" else first
    inputs = [model.constant(0), turns, first]
    model.output(loop(model, model, inputs, like, lambda graph, *it: is_below(graph, *it[:2]), body)[2])
    given, expected = rows.copy(), rows.copy()
    for turn in range(30):
        expected[turn + 1] = expected[turn] + 1 + (expected[: turn + 64].max(axis=0) if sums else 0)
    loaded = clb.load(model.build(), context=context_for("cpu"))
    engine, commands, uploads = engine_of(loaded.context), [], []
    add, upload = engine.commands.add, engine.upload
    monkeypatch.setattr(engine.commands, "add", lambda *it: commands.append(it) or add(*it))
    monkeypatch.setattr(engine, "upload", lambda array: uploads.append(array.size) or upload(array))
    assert np.array_equal(loaded(30, given)[0], expected) and np.array_equal(given, rows)
    assert uploads.count(rows.size) <= 1
    if engine.target.relays:
        assert (len(commands) > 30) == sums
