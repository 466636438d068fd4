"""Shapes that follow from free lengths are the reference's, and one compilation serves them all."""

import pytest

import clbackend as clb
from clbackend.compiler.graphs import Graphs
from tests.conftest import context_for
from tests.lengths.cases import CASES
from tests.support.earlier_loads import forget_earlier_loads
from tests.support.onnx_models import oracle
from tests.support.reference import assert_matches, run_reference


def reference_results(case, arrays):
    if case.format != "onnx":
        return run_reference(case.content, arrays)
    session = oracle(case.content)
    return session.run(None, {port.name: it for port, it in zip(session.get_inputs(), arrays, strict=True)})


@pytest.mark.parametrize("label", [label for label in CASES if label.startswith("shapes ")])
def test_a_stored_compilation_serves_every_length(label, earlier_loads, monkeypatch, tmp_path):
    case, path = CASES[label], tmp_path / "model"
    path.write_bytes(case.content)
    clb.load(path, context=context_for("generic"))
    forget_earlier_loads()
    monkeypatch.setattr(Graphs, "infer", lambda *_: pytest.fail("it compiles"))
    model = clb.load(path, context=context_for("generic"))
    for lengths in zip(range(2, 42), [10, 3, 25, 30, 13] * 8, strict=True):
        arrays = case.arrays(lengths[: case.length_count])
        for ours, theirs in zip(model(*arrays), reference_results(case, arrays), strict=True):
            assert_matches(ours, theirs, str(lengths))
