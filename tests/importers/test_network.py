"""What is refused, and what is worked out, before any device is involved."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.network import Network
from clbackend.api.offline import plan_without_device
from clbackend.importers.reader import read_model
from tests.support.builder import ModelBuilder
from tests.support.small_models import accumulator, apply, quantized_sum


def network_of(model):
    return Network(read_model(model.build()))


def test_lists_everything_unsupported_at_once():
    model = ModelBuilder()
    body, unused = model.subgraph(), model.subgraph()
    apply(body, "InTheBody", [], ())
    apply(unused, "NeverCalled", [], ())
    x, text = model.input((2,), np.float32), model.input((), "STRING")
    looped = apply(model, "WHILE", [x], (2,), body_subgraph_index=1, cond_subgraph_index=1)
    apply(model, "IF", [x], (2,), then_subgraph_index=1, else_subgraph_index=1)
    apply(model, "FlexErf", [text], (2,))
    apply(model, "ADD", [looped, x], (2,), fused_activation_function="SIGN_BIT")
    model.output(looped)
    with pytest.raises(clb.UnsupportedError) as raised:
        clb.load(model.build())
    named = ("Flex) operator FlexErf", "STRING", "InTheBody", "3 ADD")
    problems = raised.value.problems
    assert len(problems) == len(named) and all(problem in str(raised.value) for problem in problems)
    assert all(name in str(raised.value) for name in named)


def test_a_supported_model_is_planned_without_a_device():
    file = read_model(quantized_sum().build())
    assert plan_without_device(Network(file).graphs.stored[0]).peak_live_bytes >= 12


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda main: main.operators.reverse(), "reads tensor 3 before"),
        (lambda main: main.operators.append(main.operators.pop(0)), "reads tensor 3 before"),
        (lambda main: setattr(main.operators[1], "outputs", [3]), "writes tensor 3, which already"),
        (lambda main: setattr(main.operators[1], "outputs", [0]), "writes tensor 0, which already"),
        (lambda main: setattr(main.operators[1], "outputs", [2]), "writes tensor 2, which already"),
        (lambda main: main.operators.pop(), "nothing writes it"),
        (lambda main: main.operators[0].inputs.pop(), "ADD: input 1 is missing"),
        (lambda main: main.operators[0].inputs.append(0), "ADD: it has 3 inputs, and takes at most 2"),
        (lambda main: main.inputs.append(0), "listed twice"),
        (lambda main: main.inputs.append(2), "signature 'serve'"),
    ],
)
def test_refuses_bad_wiring(damage, words):
    model = quantized_sum()
    damage(model.table)
    with pytest.raises(clb.ModelError, match=words):
        network_of(model)


def test_refuses_the_wrong_number_of_outputs():
    for count, words in ((0, "no output"), (2, "has 2 outputs")):
        model = ModelBuilder()
        model.op("NEG", [model.input((), np.float32)], [model.tensor((), np.float32) for _ in range(count)])
        with pytest.raises(clb.ModelError, match=words):
            network_of(model)


def test_refuses_a_subgraph_that_calls_itself():
    model = accumulator()
    model.table.operators[0].builtinOptions.initSubgraphIndex = 0
    with pytest.raises(clb.ModelError, match="may not call a subgraph"):
        network_of(model)


def test_refuses_more_memory_than_the_limit():
    model = ModelBuilder()
    x = model.input((2**28,), np.float32)
    model.output(*(apply(model, "NEG", [x], ()) for _ in range(8)))
    with pytest.raises(clb.UnsupportedError, match="bytes of activations and state, and the limit"):
        network_of(model)


def test_folds_constants_but_only_within_an_allowance():
    model = ModelBuilder()
    for length in (2**28, 4):
        model.output(apply(model, "TILE", [model.constant([1.0]), model.constant([length])], ()))
    huge, small = network_of(model).graphs.stored[0].outputs
    assert not huge.is_constant and small.data.tolist() == [1] * 4
