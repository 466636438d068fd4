"""A share of `scripts/onnx_random_graphs.py`."""

import pytest

from clbackend.importers.onnx.operators import READERS
from tests.conftest import context_for
from tests.support.onnx_graphs import PROPOSALS, differences, random_graph


@pytest.mark.parametrize("seed", range(4))
def test_a_random_graph_agrees_with_onnx_runtime_at_each_size(seed):
    assert not list(differences(random_graph(seed), context_for(("cpu", "cpu", "gpu")[seed % 3])))


@pytest.mark.parametrize("name", PROPOSALS)
def test_onnx_runtime_takes_some_of_each_kind(name):
    assert any(random_graph(seed, [name], 1).graph().node for seed in range(20))


def test_a_wrong_reader_is_found(monkeypatch):
    monkeypatch.setitem(READERS, "Transpose", READERS["Identity"])
    assert list(differences(random_graph(0, ["transpose"], 1), context_for("cpu")))
