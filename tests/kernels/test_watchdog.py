"""Long work is cut into launches of bounded length, and the cuts change no result."""

from itertools import product

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.compiler.schedule import Job, Schedule
from clbackend.compiler.selection import select_kernels
from clbackend.ir.values import FLOAT32, TensorType, Value
from clbackend.kernels.gpu import watchdog
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from clbackend.ops.movement.transpose import Transpose
from clbackend.ops.nn.pool import MaxPool2D
from clbackend.ops.recurrent.rnn import RNN
from clbackend.ops.reductions.extremes import ReduceMax
from clbackend.ops.reductions.softmax import Softmax
from tests.conftest import context_for
from tests.support.planning import pieces_by_step
from tests.support.recurrent import RecurrentCases

GPUS = ["mali", "gpu", "generic"]
SEQUENCE_RNN = "UNIDIRECTIONAL_SEQUENCE_RNN"
SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def planned(operator, target, *shapes):
    """For float inputs on one core: each launch's work-items, group size and named arguments."""
    inputs = [Value(TensorType(it, FLOAT32)) for it in shapes]
    types = operator.configure(*(it.type for it in inputs))
    outputs = tuple(map(Value, types)) if isinstance(types, tuple) else Value(types)
    *_, task = operator.lower(outputs, *inputs)
    selection = select_kernels(Schedule([Job(task)], (), ()), Selector(Target(target)))
    return [
        (
            items,
            it.kernel.group,
            dict([*it.kernel.constants, *zip(dict(it.kernel.scalars), it.scalars, strict=True)]) | scalars,
        )
        for it, pieces in zip(selection.launches, pieces_by_step(selection), strict=True)
        for items, scalars in pieces
    ]


def planned_rnn(target, length, sequences, units):
    shapes = (length, sequences, 1), (units, 1), (units, units), (units,), (sequences, units)
    return [it for it in planned(RNN(is_sequence=True), target, *shapes) if "phase" in it[2]]


@pytest.mark.parametrize(
    ("target", "length", "sequences", "units"),
    [*product(GPUS, [16000], [1], [256]), *product(GPUS, [50], [700], [200]), ("generic", 2, 3, 9000)],
)
def test_no_recurrent_launch_exceeds_the_budget(target, length, sequences, units):
    launches = [
        it for it in planned_rnn(target, length, sequences, units) if it[2]["phase"] in (None, "sums")
    ]
    assert len(launches) > 1
    for items, group, named in launches:
        rows = int(named["end_time"] - named["first_time"]) * (sequences * units if group else items)
        assert rows * units <= watchdog.STEPS_PER_CORE
        assert rows * units / items <= watchdog.STEPS_PER_ITEM


def test_a_gpu_cuts_the_product_of_a_huge_time_step():
    launches = planned(RNN(is_sequence=True), "mali", (1, 3, 1), (9000, 1), (9000, 9000), (9000,), (3, 9000))
    assert sum("scheme" in named for _, _, named in launches) >= 3 * 9000**2 / (2 * watchdog.STEPS_PER_CORE)


def test_short_work_and_the_cpu_keep_one_launch():
    assert len(planned_rnn("mali", 100, 1, 128)) == len(planned_rnn("cpu", 16000, 1, 2048)) == 1


@pytest.mark.parametrize("target", GPUS)
def test_no_pool_or_reduction_exceeds_the_budget(target):
    launches = planned(MaxPool2D((31, 31), (1, 1), "same"), target, (1, 512, 512, 1))
    assert sum(items for items, _, _ in launches) == 512**2
    assert max(items for items, _, _ in launches) * 31**2 <= watchdog.STEPS_PER_CORE
    ((_, group, _),) = planned(ReduceMax((1, 2)), target, (1, 2160, 3840, 3))
    assert 2160 * 3840 / group <= watchdog.STEPS_PER_ITEM
    rows = [items // (group or 1) for items, group, _ in planned(Softmax(), target, (20, 1500, 1500))]
    assert sum(rows) == 20 * 1500 and 3 * 1500 * max(rows) <= watchdog.STEPS_PER_CORE


@pytest.mark.parametrize("target", GPUS)
def test_no_transpose_exceeds_the_budget(target):
    launches = planned(Transpose((1, 0)), target, (8192, 8192))
    share = max(items for items, _, _ in launches) / sum(items for items, _, _ in launches)
    # A GPU's widest access moves four floats.
    assert share * 8192**2 / 4 * 2 * watchdog.STEPS_PER_ACCESS <= watchdog.STEPS_PER_CORE


def assert_cuts_change_nothing(cases, target, monkeypatch, **budgets):
    """Returns how many more launches there were."""
    content, context = cases.build(), context_for(target)
    whole = clb.load(content, context=context)
    for name, steps in budgets.items():
        monkeypatch.setattr(watchdog, name, steps)
    cut = clb.load(content, context=context)
    for _ in range(2):
        for ours, expected in zip(cut(*cases.arrays), whole(*cases.arrays), strict=True):
            np.testing.assert_array_equal(ours, expected)
    return len(cut.plan()) - len(whole.plan())


@pytest.mark.parametrize("target", ["gpu", "generic"])
def test_a_sequence_cut_in_time(target, monkeypatch):
    cases = RecurrentCases()
    cases.lstm(SEQUENCE_LSTM, "float", (2, 41, 5), 19, cell_clip=0.8)
    assert (
        1
        < assert_cuts_change_nothing(
            cases, target, monkeypatch, STEPS_PER_ITEM=20_000 if target == "generic" else 2000
        )
        < 41
    )


@pytest.mark.parametrize("kind", ["hybrid", "integer"])
def test_a_time_step_cut_into_phases(kind, monkeypatch):
    cases, options = RecurrentCases(), {"time_major": True, "asymmetric_quantize_inputs": True}
    cases.lstm(SEQUENCE_LSTM, kind, (3, 2, 5), 20, "peephole", "norm", outputs=9, **options)
    if kind == "hybrid":
        cases.rnn(SEQUENCE_RNN, np.int8, (2, 3, 5), 2, 17, fused_activation_function="TANH")
    # A launch's budget would otherwise grow with the device.
    budgets = {"STEPS_PER_CORE": 500, "launch_steps": lambda target: 1000}
    assert assert_cuts_change_nothing(cases, "generic", monkeypatch, **budgets) > 3 * 6


def test_an_eager_call_goes_on_from_its_own_state(monkeypatch):
    rng = np.random.default_rng(0)
    x, *rest = (rng.standard_normal(it, "f") for it in ((2, 9, 3), (4, 3), (4, 4), 4, (2, 4)))
    results = []
    for steps in (watchdog.STEPS_PER_ITEM, 600, 100):
        monkeypatch.setattr(watchdog, "STEPS_PER_ITEM", steps)
        with clb.Context(target="generic") as context:  # A context remembers its plans.
            y, state = clb.unidirectional_sequence_rnn(clb.tensor(x, context=context), *rest)
            results.append((y.numpy().tolist(), state.numpy().tolist()))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("target", ["mali", "generic"])
def test_pools_resizes_and_long_lines(target, monkeypatch):
    cases, quant = RecurrentCases(), clb.Quant(0.1, 3)
    x = cases.random((2, 19, 17, 21), np.int8, quant)
    window = {"filter_height": 5, "filter_width": 4, "stride_h": 1, "stride_w": 2, "padding": "SAME"}
    cases.add("AVERAGE_POOL_2D", [x], np.int8, quant, **window)
    cases.add("RESIZE_BILINEAR", [x, cases.constant([30, 25])], np.int8, quant)
    cases.add("MEAN", [x, cases.constant([1, 2])], np.int8, quant)
    cases.add("SOFTMAX", [cases.random((23, 301), np.int8, quant)], np.int8, clb.Quant(2**-8, -128), beta=1.0)
    assert assert_cuts_change_nothing(cases, target, monkeypatch, STEPS_PER_CORE=9000, STEPS_PER_ITEM=50) > 0


@pytest.mark.parametrize("target", ["gpu", "generic"])
def test_convolutions_products_and_transposes(target, monkeypatch):
    cases, window = RecurrentCases(), {"stride_h": 1, "stride_w": 2, "padding": "SAME"}
    x, rng = cases.random((2, 19, 17, 5), np.float32), np.random.default_rng(0)
    for operator, shape in (("CONV_2D", (5, 3, 3, 5)), ("DEPTHWISE_CONV_2D", (1, 3, 3, 5))):
        weights, bias = (cases.constant(rng.standard_normal(it, "f")) for it in (shape, 5))
        cases.add(operator, [x, weights, bias], np.float32, **window)
    left, right = (cases.random(it, np.float32) for it in ((3, 41, 37), (3, 37, 45)))
    cases.add("BATCH_MATMUL", [left, right], np.float32)
    cases.add("TRANSPOSE", [left, cases.constant([0, 2, 1])], np.float32)
    budget = 10_000 // engine_of(context_for(target)).target.compute_units
    assert assert_cuts_change_nothing(cases, target, monkeypatch, STEPS_PER_CORE=budget) > 4
