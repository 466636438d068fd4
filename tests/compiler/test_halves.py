"""Which tensors are stored as halves. tests/drivers/test_real_halves.py runs these models."""

from dataclasses import replace

import numpy as np
import pytest

from clbackend.compiler.passes import optimize
from clbackend.ir.values import FLOAT16, FLOAT32
from clbackend.kernels.attention import Attention
from clbackend.kernels.pool import Pool
from clbackend.kernels.reduction import Norm
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Selector
from tests.support import half_models
from tests.support.control_flow import put
from tests.support.planning import graph_of, selection_of

HALVES = Target("gpu", supports_fp16=True, use_fp16=True)


def tasks_of(content, target=HALVES):
    return [job.work for job in optimize(graph_of(content), target).jobs]


def stored_types(content, target=HALVES):
    return [work.writes[0].dtype for work in tasks_of(content, target)]


@pytest.mark.parametrize("model", [half_models.vision, half_models.encoder, half_models.blockwise])
def test_all_between_the_layers_is_halves(model):
    *inner, last = stored_types(model())
    assert (set(inner), last) == ({FLOAT16}, FLOAT32)


@pytest.mark.parametrize("model", [half_models.vision, half_models.decoder])
def test_no_launch_only_converts(model):
    wide, narrow = (selection_of(model(), Selector(it)) for it in (Target("gpu"), HALVES))
    assert len(narrow.launches) == len(wide.launches)
    assert {it.dtype for it in narrow.schedule.outputs} == {FLOAT32}


@pytest.mark.parametrize("target", [replace(HALVES, use_fp16=False), replace(HALVES, name="cpu")])
def test_other_targets_keep_float32(target):
    assert set(stored_types(half_models.vision(), target)) == {FLOAT32}


@pytest.mark.parametrize("model", [half_models.decoder, half_models.with_outliers])
def test_a_residual_stream_stays_float32(model):
    norms = [it for it in tasks_of(model()) if isinstance(it, Norm)]
    assert len(norms) >= 3
    assert {(it.x.dtype, it.y.dtype) for it in norms} == {(FLOAT32, FLOAT16)}


def test_masks_stay_float32():
    tasks = tasks_of(half_models.with_masks())
    (attention,), (pool,) = ([it for it in tasks if isinstance(it, kind)] for kind in (Attention, Pool))
    assert [it.dtype for it in attention.reads] == [FLOAT16] * 3 + [FLOAT32]
    assert pool.x.dtype == pool.y.dtype == FLOAT32


@pytest.mark.parametrize(
    ("step", "operand", "reader", "dtype"),
    [
        ("MUL", 3, "TANH", FLOAT16),
        ("DIV", 3, "TANH", FLOAT16),
        ("MUL", 1e4, "TANH", FLOAT32),
        ("DIV", 1e-4, "TANH", FLOAT32),
        ("MUL", None, "TANH", FLOAT32),
        ("MUL", 3, "SIN", FLOAT32),
        ("MUL", 3, "EXP", FLOAT32),
        ("MUL", 3, "FLOOR", FLOAT32),
    ],
)
def test_what_may_grow_or_needs_its_digits_stays_float32(step, operand, reader, dtype):
    net = half_models.Net()
    x = net.dense(net.input((4, 8), np.float32), 8, 8)
    x = put(net, step, x, x if operand is None else np.float32(operand))
    assert stored_types(net.giving(put(net, reader, x), put(net, "NEG", x))) == [dtype, FLOAT32, FLOAT32]


def test_what_no_layer_touches_stays_float32():
    net = half_models.Net()
    x = put(net, "RELU6", net.input((4, 8), np.float32))
    assert stored_types(net.giving(put(net, "TANH", x), put(net, "NEG", x))) == [FLOAT32] * 3


@pytest.mark.parametrize(("start", "dtype"), [(8, FLOAT16), (4, FLOAT32)])
def test_a_view_stays_aligned(start, dtype):
    net = half_models.Net()
    part = put(net, "SLICE", net.dense(net.input((1, 8), np.float32), 8, 24), [0, start], [1, 16])
    assert stored_types(net.giving(net.dense(part, 16, 8))) == [dtype, FLOAT32]
