"""Large matrices of floats that a CPU stores in 16 bits."""

import ml_dtypes
import numpy as np

import clbackend as clb
from clbackend.kernels.convolution import cpu, cpu_layout
from clbackend.kernels.cpu.narrow_floats import narrowest_form, words_of
from tests.conftest import context_for
from tests.support.onnx_models import OnnxGraph


def test_one_number_that_would_round_keeps_them_all_wide():
    floats = np.ones(2**20 + 5, np.float32)
    for last, form in ((1e30, "float"), (2.0**100, "bfloat16"), (1 + 2**-10, "half"), (1 + 2**-11, "float")):
        floats[-1] = last
        assert narrowest_form(floats) == form


def test_every_weight_comes_back_exactly(monkeypatch):
    monkeypatch.setattr(cpu, "_LEAST_STREAMED_WEIGHTS", 1)
    graph = OnnxGraph()
    spread = graph.rng.standard_normal((9, 64)) * 2.0 ** graph.rng.integers(-24, 12, (9, 64))
    matrices = [spread.astype(it).astype(np.float32) for it in (np.float16, ml_dtypes.bfloat16)]
    graph.output(*(graph("MatMul", graph.input([9, 9]), it) for it in matrices))
    stored = []
    monkeypatch.setattr(cpu_layout, "words_of", lambda *given: stored.append(given[1]) or words_of(*given))
    results = clb.load(graph.build(), context=context_for("cpu"))(*[np.eye(9, dtype=np.float32)] * 2)
    assert sorted(stored) == ["bfloat16", "half"]
    assert np.array_equal(results, matrices)
