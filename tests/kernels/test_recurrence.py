"""The two ways in which a GPU takes a recurrent layer through time. The corpus has their other forms."""

from dataclasses import replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.kernels.recurrence import gpu
from clbackend.kernels.variants import Selector
from clbackend.runtime.opencl.targets import target_for, target_without_device
from tests.support.builds import new_programs
from tests.support.onnx_models import OnnxGraph
from tests.support.planning import selection_of
from tests.support.recurrent import RecurrentCases

SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


@pytest.fixture(params=["groups", "steps"])
def variant(request, monkeypatch):
    monkeypatch.setattr(gpu, "_LAUNCH_BYTES", 0 if request.param == "steps" else 2**40)
    return f"recurrence.{request.param}"


@pytest.fixture
def large_gpu():
    target = target_for(clb.default_context().device, "gpu")
    with clb.Context(target=replace(target, compute_units=16, dot_product="plain")) as context:
        yield context


def onnx_lstm(steps, batch, units):
    graph = OnnxGraph()
    weights = graph.weights(1, 4 * units, 5), graph.rng.standard_normal((1, 4 * units, units), "f") / units
    return graph.output(
        *graph("LSTM", graph.input([steps, batch, 5]), *weights, outputs=3, hidden_size=units)
    )


def recurrent_variants(model):
    return {step.kernel.partition("(")[0] for step in model.plan() if step.kernel.startswith("recurrence")}


@pytest.mark.parametrize(
    ("device", "batch", "units", "expected"),
    [
        ("h100", 1, 128, "groups"),
        ("h100", 64, 128, "groups"),
        ("h100", 1, 1024, "steps"),
        ("g610", 1, 128, "groups"),
        ("g610", 64, 128, "steps"),
    ],
)
def test_only_a_large_time_step_gets_launches_of_its_own(device, batch, units, expected):
    selection = selection_of(onnx_lstm(3, batch, units).build(), Selector(target_without_device(device)))
    assert {it.choice.variant for it in selection.steps if it.choice.family == "recurrence"} == {expected}
    held = {it for launch in selection.launches for it in launch.reads if it.is_constant}
    assert sum(it.size >= 4 * units**2 for it in held) == 1


def test_a_free_number_of_steps_builds_nothing_new(variant, large_gpu):
    graph = onnx_lstm("steps", 2, 34)
    model = graph.check([(7, 2, 5)], context=large_gpu)
    assert recurrent_variants(model) == {variant}
    with new_programs(large_gpu) as built:
        graph.check(*([(steps, 2, 5)] for steps in (2, 128, 129, 8)), model=model)
    assert not built


def test_states_go_on_from_call_to_call(variant, large_gpu):
    cases = RecurrentCases()
    cases.lstm(SEQUENCE_LSTM, "integer", (1, 3, 5), 160)
    cases.lstm(SEQUENCE_LSTM, "float", (3, 2, 5), 3, 1, "peephole")
    cases.check_stream(large_gpu)
    assert recurrent_variants(clb.load(cases.build(), context=large_gpu)) == {variant}


def test_weights_that_only_the_device_knows(variant, large_gpu):
    rng = np.random.default_rng(0)
    x, weights, bias, state = (rng.standard_normal(it, "f") for it in ((2, 4, 3), (7, 3), 7, (2, 7)))
    matrices = rng.integers(-127, 128, weights.shape, np.int8), rng.integers(-127, 128, (7, 7), np.int8)

    def results(context):
        tensors = (clb.tensor(it, quant=clb.Quant(0.004), context=context) for it in matrices)
        return clb.unidirectional_sequence_rnn(
            clb.tensor(x, context=context), *tensors, bias, state, asymmetric_quantize_inputs=True
        )

    for ours, expected in zip(results(large_gpu), results(clb.default_context()), strict=True):
        np.testing.assert_allclose(ours.numpy(), expected.numpy(), atol=1e-5)
