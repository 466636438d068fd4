"""`clb.compile` gives what the function gives eagerly, from one compilation."""

import math
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import pytest

import clbackend as clb
from clbackend.execution.maker import Maker
from tests.conftest import context_for
from tests.support.builder import ModelBuilder
from tests.support.builds import no_compilations
from tests.support.control_flow import COUNTER, VECTOR, counted_up, doubling, is_below, loop, put
from tests.support.earlier_loads import forget_earlier_loads
from tests.support.onnx_models import OnnxGraph
from tests.support.small_models import QUANT, accumulator, apply, quantized_sum, reshaper

RNG = np.random.default_rng(0)
ONES = np.ones(4, np.float32)


def on_device(array, *tags, target="cpu"):
    return clb.tensor(array, *tags, context=context_for(target))


def noise(*shape):
    return RNG.standard_normal(shape, np.float32)


def load(model, target="cpu"):
    return clb.load(model.build(), context=context_for(target))


def assert_same(ours, theirs):
    assert (ours.shape, ours.dtype, ours.quant, ours.layout) == (
        *(theirs.shape, theirs.dtype, theirs.quant, theirs.layout),
    )
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), 1e-5, 1e-6)


def adding(constant):
    model = ModelBuilder()
    model.output(apply(model, "ADD", [model.input((4,), np.float32), model.constant(constant)], (4,)))
    return model


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_preprocessing_a_model_and_postprocessing_are_one_compilation(target):
    model = load(quantized_sum(), target)

    def classify(picture):
        scaled = clb.mul(clb.sub(clb.cast(picture, np.float32), 127.5), 1 / 64)
        (scores,) = model(clb.quantize(scaled, out_quant=QUANT), np.int8([[1, 2, 3, 4]]))
        return scores, clb.dequantize(scores)

    picture, compiled = RNG.integers(0, 256, (1, 4), np.uint8), clb.compile(classify)
    for ours, theirs in zip(compiled(picture), classify(on_device(picture, target=target)), strict=True):
        assert_same(ours, theirs)
    assert compiled.plan(picture)[0].operators[:4] == ("0 cast", "1 sub", "2 mul", "3 quantize")
    assert any("model > 0 ADD" in it for it in compiled.plan(picture)[0].operators)


def test_passes_reach_across_models_whose_weights_stay_apart():
    first, second = load(adding(ONES)), load(adding(ONES * 10))
    compiled = clb.compile(lambda x: clb.neg(*second(*first(*first(clb.mul(x, 2))))))
    assert compiled(ONES).numpy().tolist() == [-14] * 4
    assert len(compiled.plan(ONES)) == 1


def test_layouts_are_followed_and_their_transposes_cancel():
    graph, weights = OnnxGraph(), noise(4, 1, 1, 4)
    model = load(graph.output(graph("MaxPool", graph.input((1, 4, 6, 6)), kernel_shape=[2, 2])))

    def layers(x):
        x = clb.conv_2d(clb.relu(clb.max_pool_2d(clb.to_layout(x, "NCHW"), 1)), weights)
        return clb.to_layout(clb.tensor(*model(x), layout="NCHW"), "NHWC")

    x, compiled = on_device(noise(1, 6, 6, 4)), clb.compile(layers)
    assert_same(compiled(x), layers(x))
    assert not [step for step in compiled.plan(x) if step.kernel.startswith("copy")]
    x = clb.tensor(on_device(noise(1, 4, 2, 2)), layout="NCHW")
    assert_same(clb.compile(clb.depth_to_space)(x, 2), clb.depth_to_space(x, 2))


def test_lengths_and_the_numbers_that_follow_from_them_become_free():
    def centred(x):
        rows, _ = x.shape
        shifted = clb.add(clb.mul(x, 1 / rows), np.arange(rows, dtype=np.float32)[:, None])
        return clb.reshape(clb.slice(shifted, (1, 0), (rows - 1, 4)), (rows - 1, 2, 2))

    compiled = clb.compile(centred)
    for rows in (3, 5):
        compiled(on_device(noise(rows, 4)))
    inputs = [noise(rows, 4) for rows in (3, 7, 20, 5)]
    with no_compilations():
        results = [compiled(on_device(x)).numpy() for x in inputs]
    for x, result in zip(inputs, results, strict=True):
        expected = x / len(x) + np.arange(len(x))[:, None]
        np.testing.assert_allclose(result, expected[1:].reshape(-1, 2, 2), 1e-5, 1e-6)


def test_a_model_s_free_length_stays_free():
    graph = OnnxGraph()
    model = load(graph.output(graph("Neg", graph.input(("rows", 4)))))
    compiled = clb.compile(lambda x: clb.abs(*model(x)))
    compiled(noise(2, 4)), compiled(noise(3, 4))
    with no_compilations():
        np.testing.assert_array_equal(compiled(x := noise(9, 4)), abs(x))


def test_arguments_and_results_nest_and_python_runs_once_for_each_kind_of_call():
    Pair, runs = namedtuple("Pair", "low high"), []

    @clb.compile(context=context_for("cpu"))
    def bounds(named, factor, *, negate=False):
        """Its own words."""
        runs.append(factor)
        low = clb.mul(clb.minimum(named["a"], named["b"][0]), factor)
        return {"pair": Pair(clb.neg(low) if negate else low, named["a"]), "rank": 1, "again": [low, ONES]}

    a = on_device(ONES)
    for factor in (2.0, 0.0, -0.0, 0.0):
        result = bounds({"a": a, "b": [ONES * 3]}, factor)
        assert result["pair"].low.numpy().tobytes() == (ONES * factor).tobytes()
    assert result["pair"].high is a and result["rank"] == 1 and result["again"][0] is result["pair"].low
    assert result["again"][1].numpy().tolist() == [1] * 4 and bounds.__doc__ == "Its own words."
    assert len(runs) == 3
    assert bounds({"a": a, "b": [a]}, 2.0, negate=True)["pair"].low.numpy().tolist() == [-2] * 4
    with pytest.raises(clb.UnsupportedError, match="a set cannot be an argument"):
        bounds(a, {1})


def test_what_a_function_closes_over_is_never_stale():
    @dataclass(slots=True)
    class Scaler:
        options: dict

        @property
        def factor(self):
            return self.options["factor"]

        @clb.compile
        def __call__(self, x):
            return clb.add(self.scaled(x), clb.add(clb.add(held, offsets[:4]), shift))

        def scaled(self, x):
            return clb.mul(x, self.factor)

    scaler, held, offsets, shift = Scaler({"factor": 1.0}), on_device(ONES * 0), np.zeros(8, np.float32), 0.0
    assert scaler(ONES).numpy()[0] == 1
    clb.add(held, 10, out=held)
    assert scaler(ONES).numpy()[0] == 11
    offsets += 100
    assert scaler(ONES).numpy()[0] == 111
    shift, scaler.options["factor"] = 1000.0, 2.0
    assert scaler(ONES).numpy()[0] == 1112
    with no_compilations():
        scaler.options = {"factor": 3.0}
        assert scaler(ONES).numpy()[0] == 1113
        held = on_device(ONES)
        assert scaler(ONES).numpy()[0] == 1104
        shift = 0.0
        assert scaler(ONES).numpy()[0] == 104


def test_random_numbers_without_seeds_are_fresh_in_each_call():
    draw = clb.compile(clb.random_uniform, context=context_for("cpu"))
    assert draw(4).numpy().tolist() != draw(4).numpy().tolist()
    assert draw(4, seed=1).numpy().tolist() == draw(4, seed=1).numpy().tolist()


def test_out_changes_arguments_and_captured_tensors_as_it_does_eagerly():
    total, inner = on_device(ONES), clb.compile(lambda x, out: clb.mul(x, 2, out=out))

    @clb.compile
    def step(x, out):
        before = clb.neg(total)
        clb.add(total, x, out=clb.tensor(total))
        return before, inner(total, out)

    x, out = on_device(ONES), on_device(ONES)
    for count in (1, 2):
        before, result = step(x, out=out)
        assert result is out
        assert [it.numpy()[0] for it in (before, total, out)] == [-count, count + 1, 2 * count + 2]
    assert inner(x, x).numpy()[0] == 2
    with pytest.raises(clb.ShapeError, match="shares memory"):
        step(clb.tensor(total), out=out)
    with pytest.raises(clb.ShapeError, match="out= is float32"):
        step(x, out=on_device(ONES[:2]))


@pytest.mark.parametrize(
    "read",
    [bool, float, np.asarray, clb.where, clb.Tensor.to_pyopencl, lambda _: on_device(ONES).numpy()],
)
def test_reading_a_traced_value_says_why_it_cannot_be_done(read):
    with pytest.raises(clb.UnsupportedError, match="cannot read a Tensor, branch on one"):
        clb.compile(read)(on_device(ONES[:1]))
    assert on_device(ONES).numpy()[0] == 1


def test_other_misuse_is_refused_with_its_cause():
    kept, x = [], on_device(ONES)
    assert clb.compile(kept.append)(x) is None
    for use in (np.asarray, clb.neg, clb.compile(clb.neg)):
        with pytest.raises(clb.UnsupportedError, match="only stood in"):
            use(*kept)
    with pytest.raises(clb.UnsupportedError, match="keeps a Tensor in a variable outside"):
        clb.compile(lambda x: kept.append(x))(x)
    with pytest.raises(clb.UnsupportedError, match="must return tensors"):
        clb.compile(lambda x: iter([x]))(x)
    with pytest.raises(clb.DeviceError, match="different contexts"):
        clb.compile(clb.add)(x, on_device(ONES, target="gpu"))
    with pytest.raises(clb.ShapeError, match="index 9 is out of range"):
        clb.compile(clb.gather)(x, np.int32([9])).numpy()


def test_models_with_state_or_control_flow_work_or_are_refused():
    for model, inputs, cause in (
        (accumulator(), [ONES[:3]], "keeps state"),
        (doubling(), [np.ones(*VECTOR), np.ones(*COUNTER)], "depend on its data"),
        (reshaper(), [noise(12), np.int32([2, 3])], "contents of its input 1"),
    ):
        with pytest.raises(clb.UnsupportedError, match=cause):
            clb.compile(load(model))(*inputs)
    unrolled = ModelBuilder()
    start = [unrolled.constant(0), unrolled.input(*VECTOR)]
    condition, body = (
        lambda graph, turn, _: is_below(graph, turn, graph.constant(3)),
        lambda graph, turn, x: (counted_up(graph, turn), put(graph, "ADD", x, x)),
    )
    unrolled.output(loop(unrolled, unrolled, start, [COUNTER, VECTOR], condition, body)[1])
    eightfold, reshaping = load(unrolled), load(reshaper())
    results = clb.compile(lambda x, y: (*eightfold(x), *reshaping(y, [1, 5])))(np.ones(*VECTOR), noise(12))
    assert (results[0].numpy()[0], results[1].shape) == (8, (2, 6))


def test_the_store_serves_only_the_same_calls_constants_and_models(earlier_loads, tmp_path):
    def run(operator, constant, weight):
        (path := tmp_path / "model.tflite").write_bytes(adding(ONES * weight).build())
        forget_earlier_loads()
        model = clb.load(path, context=context_for("cpu"))
        return clb.compile(lambda x: operator(*model(x), constant))(ONES).numpy()[0]

    cases = {(clb.mul, 3.0, 1): 6, (clb.mul, 4.0, 1): 8, (clb.sub, 3.0, 1): -1, (clb.mul, 3.0, 2): 9}
    assert {case: run(*case) for case in cases} == cases
    with patch.object(Maker, "_compile", lambda *_: pytest.fail("it compiles")):
        assert {case: run(*case) for case in cases} == cases


def test_a_model_from_bytes_leaves_nothing_in_the_store(earlier_loads, tmp_path):
    assert clb.compile(load(adding(ONES)))(ONES)[0].numpy()[0] == 2
    assert not list(tmp_path.glob("store/*"))


def test_threads_share_a_function_and_trace_apart():
    compiled = clb.compile(lambda x, factor: clb.mul(x, factor))

    def total(count):
        x = clb.mul(on_device(np.ones(count % 3 + 2, np.float32)), 1)
        return math.fsum(compiled(x, float(count)).numpy())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, range(24))) == [it * (it % 3 + 2) for it in range(24)]
