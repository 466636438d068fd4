import numpy as np
import pytest
from flatbuffers import flexbuffers

import clbackend as clb
from clbackend.kernels.gpu import watchdog
from clbackend.tolerance import Tolerance
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.control_flow import counted_up, function, is_below, loop, put
from tests.support.reference import assert_matches, invoke, reference_interpreter
from tests.support.sampling import draw

UNIFORM, NORMAL = "RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"
NORMAL_TOLERANCE = Tolerance(1e-5, 4e-6)


def all_three(shape, logits_shape, samples, *seeds, dtype=np.int64):
    model = ModelBuilder()
    model.output(*(draw(model, it, [model.constant(shape)], np.float32, *seeds) for it in (UNIFORM, NORMAL)))
    inputs = [model.input(logits_shape, np.float32, signature=(-1, -1)), model.constant(samples)]
    model.output(draw(model, "MULTINOMIAL", inputs, dtype, *seeds))
    return model.build()


def assert_same_draws(ours, theirs):
    np.testing.assert_array_equal(ours[0], theirs[0])
    assert_matches(ours[1], theirs[1], tolerance=NORMAL_TOLERANCE)
    assert_matches(ours[2], theirs[2])


def check_calls(content, logits, target):
    model, reference = clb.load(content, context=context_for(target)), reference_interpreter(content)
    expected = [invoke(reference, [logits]) for _ in range(3)]
    for theirs in expected:
        assert_same_draws(model(logits), theirs)
    model.reset()
    assert_same_draws(model(logits), expected[0])


def test_the_reference_sequence_call_after_call():
    logits = np.random.default_rng(0).standard_normal((5, 9), "f")
    logits[1, ::2], logits[2, :3], logits[3] = -np.inf, (np.nan, np.inf, -1e38), np.nan
    logits[4] += 1e6
    check_calls(all_three([3, 334], logits.shape, 101, 7, -3), logits, "cpu")


@pytest.mark.parametrize("seeds", [(0, 1), (-5, 0), (2**40 + 9, 2**31)])
def test_seeds(seeds):
    check_calls(all_three([2], (1, 1), 1, *seeds, dtype=np.int32), np.ones((1, 1), "f"), "generic")


def test_many_samples_of_a_large_vocabulary_in_cut_launches(monkeypatch):
    """Weights with a float's precision would get some of these wrong."""
    monkeypatch.setattr(watchdog, "STEPS_PER_CORE", 2**22)
    logits = np.random.default_rng(0).standard_normal((2, 150_001), "f") * np.float32([[0.5], [3]])
    check_calls(all_three([2**19], logits.shape, 200_000, 1, 2, dtype=np.int32), logits, "generic")


def test_without_seeds_every_load_and_every_call_differs():
    content, logits = all_three([64], (1, 50), 40, 0, 0, dtype=np.int32), np.zeros((1, 50), "f")
    first, second = (clb.load(content, context=context_for("generic")) for _ in range(2))
    for results in zip(first(logits), first(logits), second(logits), strict=True):
        assert len({it.tobytes() for it in results}) == 3


def test_like_operators_draw_apart_and_a_sequence_goes_on_through_new_shapes():
    model = ModelBuilder()
    shape = put(
        model, "SHAPE", model.input((4,), np.float32, signature=(-1,)), dtype=np.int32, out_type=np.int32
    )
    model.output(*(draw(model, UNIFORM, [shape], np.float32, 3, 4) for _ in range(2)))
    loaded = clb.load(model.build(), context=context_for("generic"))
    whole = clb.random_uniform(28, seed=3, seed2=4).numpy()
    for start, length in ((0, 5), (8, 0), (8, 11), (20, 8)):  # A call uses up whole blocks of four.
        for ours in loaded(np.zeros(length, "f")):
            np.testing.assert_array_equal(ours, whole[start : start + length])


@pytest.mark.parametrize("is_unrolled", [True, False])
def test_a_loop_draws_anew_at_each_turn_and_starts_over_at_each_call(is_unrolled):
    model, like = ModelBuilder(), [((), np.int32), ((6,), np.float32)]

    def body(graph, turn, total):
        noise = draw(graph, UNIFORM, [graph.constant([6])], np.float32, 1, 2)
        return counted_up(graph, turn), put(graph, "ADD", total, noise)

    inputs = [model.constant(0) if is_unrolled else model.input(*like[0]), model.constant(np.zeros(6, "f"))]
    model.output(
        loop(model, model, inputs, like, lambda graph, turn, _: is_below(graph, turn, np.int32(3)), body)[1]
    )
    ours, reference = (
        clb.load(model.build(), context=context_for("generic")),
        reference_interpreter(model.build()),
    )
    arrays = [] if is_unrolled else [np.array(0, np.int32)]
    for _ in range(2):
        np.testing.assert_array_equal(ours(*arrays)[0], invoke(reference, arrays)[0])


def test_a_branch_and_a_composite_start_over_at_each_call():
    model = ModelBuilder()

    def noisy(graph, x):
        return [put(graph, "ADD", x, draw(graph, UNIFORM, [graph.constant([6])], np.float32, 1, 2))]

    x, flag = model.input((6,), np.float32), model.input((), np.bool_)
    then, otherwise, inner = (function(model, [((6,), np.float32)], noisy) for _ in range(3))
    model.output(put(model, "IF", flag, x, then_subgraph_index=then, else_subgraph_index=otherwise))
    options = {"name": "noise", "version": 1, "composite_attributes": list(flexbuffers.Dumps({}))}
    for _ in range(2):
        model.output(y := model.tensor((6,), np.float32))
        model.op("STABLEHLO_COMPOSITE", [x], [y], decomposition_subgraph_index=inner, **options)
    content, arrays = model.build(), [np.ones(6, "f"), np.array(True)]
    ours, reference = clb.load(content, context=context_for("generic")), reference_interpreter(content)
    for _ in range(2):
        np.testing.assert_array_equal(ours(*arrays), invoke(reference, arrays))


def test_eager_calls_give_a_first_call():
    logits, seeds = np.float32([[0, 1, 2], [5, 0, 5]]), {"seed": 11, "seed2": -12}
    expected = invoke(reference_interpreter(all_three([2, 5], (2, 3), 7, 11, -12)), [logits])
    for _ in range(2):
        floats = [it((2, 5), **seeds) for it in (clb.random_uniform, clb.random_standard_normal)]
        assert_same_draws([it.numpy() for it in (*floats, clb.multinomial(logits, 7, **seeds))], expected)
    assert clb.random_uniform(8).numpy().tolist() != clb.random_uniform(8).numpy().tolist()


def test_refusals():
    logits = np.zeros((2, 3), "f")
    for attempt, message in (
        (lambda: clb.random_uniform((2, -1)), "negative"),
        (lambda: clb.random_uniform((2**20, 2**20)), "32-bit indices"),
        (lambda: clb.random_uniform(2, seed=0.5), "seed must be an integer"),
        (lambda: clb.multinomial(logits, -1), "cannot draw -1 samples"),
        (lambda: clb.multinomial(logits[:, :0], 1), "from 0 classes"),
        (lambda: clb.multinomial(logits[0], 1), "rank 2"),
        (lambda: clb.multinomial(logits, 1, dtype=np.int8), "the result is int8"),
    ):
        with pytest.raises(clb.Error, match=message):
            attempt()
