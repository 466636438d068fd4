"""Results that are small beside the reference's own errors must pass, and real errors in them must not."""

from contextlib import closing

import numpy as np

from clbackend.api.network import Network
from clbackend.importers.onnx.operators import READERS
from clbackend.importers.reader import read_model
from clbackend.verification import Verifier
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.onnx_models import OnnxGraph

NOISE = np.random.default_rng(0).standard_normal((1, 6, 96), np.float32)


def faulted(model, *inputs):
    """The operators that differ."""
    with closing(Verifier(Network(read_model(model.build())), context_for("cpu"))) as verifier:
        return [it.operator for it in verifier.compare(inputs).differences]


def spoil(monkeypatch, name, factor=1, offset=0):
    read = READERS[name]
    monkeypatch.setitem(READERS, name, lambda node: node.scaled(read(node), factor, offset))


def test_small_sigmoids(monkeypatch):
    graph = OnnxGraph()
    x = graph.input(NOISE.shape)
    graph.output(graph("Neg", graph("Sigmoid", x)), graph("Elu", graph("Mul", x, np.float32(1e-6))))
    for center in (-12, -30):
        assert not faulted(graph, NOISE + center)
    spoil(monkeypatch, "Sigmoid", factor=1.001)
    assert faulted(graph, NOISE - 30) == ["0 Sigmoid"]


def test_the_mean_of_centered_numbers(monkeypatch):
    """Keras's layer normalization takes one."""
    graph = OnnxGraph()
    x = graph.input(NOISE.shape)
    centered = graph("Sub", x, graph("ReduceMean", x, [2]))
    graph.output(graph("GlobalAveragePool", centered), graph("ReduceSum", centered, [2]))
    assert not faulted(graph, NOISE)
    spoil(monkeypatch, "GlobalAveragePool", offset=1e-5)
    spoil(monkeypatch, "ReduceSum", offset=1e-3)
    assert faulted(graph, NOISE) == ["2 GlobalAveragePool", "3 ReduceSum"]


def test_the_mean_of_centered_numbers_in_tflite():
    model = Cases()
    model.add("MEAN", [model.input(NOISE.shape, np.float32), model.constant([2])], np.float32)
    assert not faulted(model, NOISE - NOISE.mean(2, keepdims=True))


def test_halves_that_overflow_only_if_they_are_shown(monkeypatch):
    graph = OnnxGraph()
    large = graph("Reshape", graph("Mul", graph.input(NOISE.shape, np.float16), np.float16(6e4)), [6, 96])
    offset = graph("Add", graph("Div", large, np.float16(6e4)), np.float16(1000))
    graph.output(graph("Sub", offset, np.float16(1000)))
    assert not faulted(graph, NOISE.astype(np.float16))
    spoil(monkeypatch, "Div", factor=1.01)
    assert faulted(graph, NOISE.astype(np.float16)) == ["2 Div"]
