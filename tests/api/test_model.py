import gc
import multiprocessing
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.api.model import latest_calls
from clbackend.execution.function import PLANS_KEPT
from clbackend.runtime.opencl.memory import Pool
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.devices import new_context
from tests.support.reference import random_array, run_reference
from tests.support.small_models import QUANT, apply, quantized_sum, reshaper

CONTENT = quantized_sum().build()


def load(model):
    return clb.load(model.build(), context=context_for("cpu"))


@pytest.fixture
def model():
    return clb.load(CONTENT, context=context_for("cpu"))


def case(batch=1, seed=0):
    """Two inputs, and the reference's result."""
    a, b = random_array(np.random.default_rng(seed), (2, batch, 4), np.int8)
    return a, b, run_reference(CONTENT, [a, b])[0]


def test_describes_itself(model):
    assert [(it.name, it.shape, it.dtype, it.quant) for it in model.inputs] == [
        (name, (1, 4), np.int8, QUANT) for name in "ab"
    ]
    assert (model.outputs[0].shape, model.outputs[0].quant) == ((1, 4), clb.Quant(0.4, 1))
    plan = model.plan()
    assert [name for step in plan for name in step.operators] == ["0 ADD", "1 MUL"]
    assert {step.where for step in plan} == {"device"}
    assert plan[0].kernel in str(plan) and plan.activation_bytes == plan.peak_live_bytes == 0  # All is lent.


def test_takes_inputs_in_every_form(model):
    a, b, expected = case(3)
    strided = np.asfortranarray(a[::-1])[::-1]
    for results in (
        model(a, b),
        model(strided, b.tolist()),
        model({"b": b, "a": a}),
        model({"first": a, "second": b}),
        model.signature("serve")(b, a),
        model.signature("serve")({"first": a, "second": b}),
    ):
        assert type(results) is tuple and type(results[0]) is np.ndarray
        np.testing.assert_array_equal(results[0], expected)


def test_tensors_give_tensors_that_outlive_the_next_call(model, monkeypatch):
    cases = [case(seed=seed) for seed in range(3)]
    with monkeypatch.context() as patch:
        patch.setattr(engine_of(model.context), "wait", lambda *_: pytest.fail("it waited"))
        results = [model(clb.tensor(a, QUANT, context=model.context), b)[0] for a, b, _ in cases]
    model.close()
    for result, (_, _, expected) in zip(results, cases, strict=True):
        assert result.quant == clb.Quant(0.4, 1)
        np.testing.assert_array_equal(result.numpy(), expected)


def test_a_call_with_arrays_waits_at_most_once_and_allocates_nothing(model, monkeypatch):
    a, b, _ = case()
    model(a, b)
    engine, waits = engine_of(model.context), []
    wait = engine.wait
    monkeypatch.setattr(engine, "wait", lambda *it: waits.append(wait(*it)))
    for method in ("allocate", "allocate_from"):
        monkeypatch.setattr(Pool, method, lambda *_: pytest.fail("it allocated"))
    model(a, b)
    assert len(waits) == (0 if engine.target.relays and not engine.shares_queue else 1)


def test_a_fault_is_raised_when_its_own_result_is_read():
    builder = ModelBuilder()
    table, indices = builder.constant([5.0, 6.0]), builder.input((1,), np.int32)
    builder.output(apply(builder, "GATHER", [table, indices], (1,)))
    model = load(builder)
    bad, good = (model(clb.tensor(np.int32([it]), context=model.context))[0] for it in (9, 1))
    assert good.numpy() == [6]
    for read in (bad.numpy, lambda: model(np.int32([9]))):
        with pytest.raises(clb.ShapeError, match="9"):
            read()


def test_refuses_wrong_inputs(model):
    a, b, _ = case()
    for inputs, error, words in [
        ((a,), clb.ShapeError, "takes 2 inputs, not 1"),
        ((a, b.astype(np.uint8)), clb.ShapeError, "'b' must be int8, not uint8"),
        ((a, [[300, 0, 0, 0]]), clb.ShapeError, "must be int8"),
        ((a, None), clb.ShapeError, "must be int8"),
        ((a[0], b), clb.ShapeError, "rank 2"),
        ((a[:, :3], b), clb.ShapeError, r"\[1, 3\], \[1, 4\]: operator 0 ADD"),
        (({"a": a, "c": b},), clb.ShapeError, "named 'a', 'b'"),
        ((clb.tensor(a, clb.Quant(1), context=model.context), b), clb.QuantizationError, "'a'"),
        ((clb.tensor(a, context=context_for("generic")), b), clb.DeviceError, "another context"),
    ]:
        with pytest.raises(error, match=words):
            model(*inputs)
    with pytest.raises(clb.ModelError, match="it has 'serve'"):
        model.signature("other")
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(model)


def test_refuses_a_precision_that_the_device_lacks():
    target = replace(engine_of(context_for("cpu")).target, supports_fp16=False)
    with new_context(target) as context:
        for precision, words in (("fp16", "cl_khr_fp16"), ("int4", "int4")):
            with pytest.raises(clb.UnsupportedError, match=words):
                clb.load(CONTENT, context=context, precision=precision)


def test_keeps_a_bounded_number_of_plans(model):
    def plan_for(batch):
        a, b, expected = case(batch)
        np.testing.assert_array_equal(model(a, b)[0], expected)
        return latest_calls(model)[0].plan

    plan_for(2)
    first = plan_for(3)
    assert plan_for(3) is first
    for batch in range(4, 4 + PLANS_KEPT):
        model(*np.zeros((2, batch, 4), np.int8))
    assert plan_for(3) is not first


def test_a_shape_may_be_computed_from_an_input():
    model, x = load(reshaper()), np.arange(12, dtype=np.float32)
    with pytest.raises(clb.ShapeError, match="no plan"):
        model.plan()
    lengths = np.int32([2, 3])
    np.testing.assert_array_equal(model(x, lengths)[0], -x.reshape(3, 4))
    lengths[:] = 5, 1
    np.testing.assert_array_equal(model(x, clb.tensor(lengths, context=model.context))[0], -x.reshape(6, 2))
    with pytest.raises(clb.ShapeError, match="RESHAPE"):
        model(x, [4, 4])


def test_a_stored_shape_may_be_a_placeholder_only_if_marked_so():
    def pairs(signature):
        builder = ModelBuilder()
        x = builder.input((1,), np.float32, signature=signature)
        builder.output(apply(builder, "RESHAPE", [x, builder.constant([-1, 2])], (1, 2)))
        return load(builder)

    assert pairs((-1,))([1, 2, 3, 4])[0].tolist() == [[1, 2], [3, 4]]
    with pytest.raises(clb.ShapeError, match="RESHAPE"):
        pairs(None)


def test_outputs_may_be_constants_inputs_or_repeated():
    builder = ModelBuilder()
    x, constant = builder.input((2,), np.float32), builder.constant([7.0])
    y = apply(builder, "NEG", [x], (2,))
    builder.output(y, x, constant, y, apply(builder, "SHAPE", [y], (1,), np.int32, out_type=np.int32))
    model, given = load(builder), np.float32([1, 2])
    expected = [[-1, -2], [1, 2], [7], [-1, -2], [2]]
    for form in (given.astype(">f4"), clb.tensor(given, context=model.context), given):
        results = model(form)
        assert [np.asarray(it).tolist() for it in results] == expected
    assert not np.shares_memory(results[0], results[3]) and not np.shares_memory(results[1], given)


def test_threads_share_one_model_or_several(model):
    models = [model, clb.load(CONTENT, context=model.context)]
    cases = [case(1 + seed % 3, seed) for seed in range(8)]

    def work(thread):
        a, b, expected = cases[thread]
        a = clb.tensor(a, context=model.context) if thread > 4 else a
        return all(np.array_equal(models[call % 2](a, b)[0], expected) for call in range(100))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_cannot_be_used_once_closed(model):
    with model:
        signature = model.signature("serve")
    model.close()
    for use in (lambda: model(*case()[:2]), lambda: signature(*case()[:2]), model.reset, model.plan):
        with pytest.raises(clb.DeviceError, match="closed"):
            use()


def test_releases_its_memory_without_the_garbage_collector():
    gc.disable()
    try:
        with new_context("cpu") as context:
            model = clb.load(CONTENT, context=context)
            model(*case()[:2])
            workspaces = weakref.ref(model._compiled._maker._workspaces)
            del model
            assert workspaces() is None
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_use_after_a_fork_says_so(model):
    a, b, _ = case()

    def child():
        with pytest.raises(clb.DeviceError, match="fork"):
            model(a, b)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_works_in_a_spawned_process():
    a, b, _ = case()
    program = f"__import__('clbackend').load({CONTENT!r})({a.tolist()}, {b.tolist()})"
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply(eval, (program,))[0], case()[2])
