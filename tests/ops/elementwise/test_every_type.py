"""Every elementwise function builds in every type that it accepts."""

from contextlib import suppress

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.compiler.schedule import Job, Schedule
from clbackend.compiler.selection import select_kernels
from clbackend.ir.values import BOOL, INT32, TensorType, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import Scalar
from clbackend.kernels.variants import Selector
from clbackend.ops.elementwise.base import CONVERTIBLE, Elementwise
from clbackend.ops.elementwise.cast import Cast
from clbackend.ops.elementwise.conversion import as_type
from clbackend.ops.elementwise.functions import FUNCTIONS
from clbackend.ops.elementwise.pointwise import plain
from clbackend.ops.operator import Node
from clbackend.runtime.render import render
from tests.conftest import context_for
from tests.drivers.clang import compile_to_ir
from tests.support import probes
from tests.support.reference import assert_matches, random_array
from tests.support.signatures import OPERATORS
from tests.support.tasks import run_tasks


def applied(name, condition, a, b):
    inputs = {1: (a,), 2: (a, b), 3: (condition, a, b)}[FUNCTIONS[name].operands]
    with suppress(clb.UnsupportedError):
        return Node.apply(plain(name), inputs)
    return None


@pytest.mark.parametrize("dtype", ["?", "f4", *(kind + size for kind in "iu" for size in "1248")])
def test_plain_functions_equal_their_folding(dtype):
    """One kernel has them all, and each row of its result takes another."""
    rng, shape = np.random.default_rng(0), (len(FUNCTIONS), 19)
    condition, a, b, row = (Value(TensorType(shape, np.dtype(it))) for it in (BOOL, dtype, dtype, INT32))
    arrays = {it: random_array(rng, shape, it.dtype) for it in (condition, a, b)}
    arrays[row] = np.indices(shape, INT32)[0]
    arrays[b][arrays[b] == 0] = 1
    expression, expected = a, {}
    for number, name in enumerate(FUNCTIONS):
        if name != "checked_pow" and (node := applied(name, condition, a, b)):  # It refuses these exponents.
            own = as_type(node.operator.expression(node.result.type, *node.inputs), a.dtype)
            is_chosen = FUNCTIONS["is_equal"].build(row, Scalar(np.int32(number)))
            expression = FUNCTIONS["choose"].build(is_chosen, own, expression)
            with np.errstate(all="ignore"):
                on_host = FUNCTIONS[name].on_host
                if on_host and (values := on_host(*(arrays[it][number] for it in node.inputs))) is not None:
                    expected[name] = number, values
    (y,) = run_tasks(context_for("cpu"), [Map(Value(a.type), expression)], arrays)
    assert len(expected) >= 10
    for name, (number, values) in expected.items():
        assert_matches(y[number], values.astype(dtype), name)


def every_node(monkeypatch):
    """Of the eager functions, the plain ones and the casts, on tensors and on single numbers."""
    nodes, apply = [], Node.apply
    monkeypatch.setattr(
        Node, "apply", lambda *given, **options: nodes.append(apply(*given, **options)) or nodes[-1]
    )
    for name in OPERATORS:
        probes.types_of(name)
    for dtype in CONVERTIBLE:
        condition, a, b = (Value(TensorType((19,), it)) for it in (BOOL, dtype, dtype))
        for other in (b, Value.constant(np.full((), 2, dtype))):
            for name in FUNCTIONS:
                applied(name, condition, a, other)
        for wanted in CONVERTIBLE:
            Node.apply(Cast(wanted), [a])
    return [it for it in nodes if isinstance(it.operator, Elementwise)]


@pytest.mark.drivers
@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_clang_takes_them_all(target, monkeypatch):
    nodes, selector = every_node(monkeypatch), Selector(engine_of(context_for(target)).target)
    assert len(nodes) > 1000
    kernels = {}
    for node in nodes:
        with suppress(clb.UnsupportedError, clb.QuantizationError):
            inputs = list({it: None for it in node.inputs if it and not it.is_constant})
            schedule = Schedule(list(map(Job, node.lower())), inputs, list(node.outputs))
            kernels |= dict.fromkeys(select_kernels(schedule, selector).kernels)
    assert len(kernels) > 500
    compile_to_ir(render(list(kernels), selector.target), "-fsyntax-only", "-w")
