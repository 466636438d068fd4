"""Compiled with free lengths at one size, every operator equals its static compilation at others."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.importers.onnx.operators import SUPPORTED
from clbackend.importers.tflite.operators import READERS
from clbackend.importers.tflite.support import WITHOUT_READERS
from clbackend.ir.sizes import example_of, fixed, is_free
from clbackend.ops.movement.repeat import Tile
from tests.drivers.children import oclgrind_findings
from tests.lengths.cases import CASES
from tests.lengths.comparison import dealt, problems_of
from tests.support.builder import ModelBuilder
from tests.support.control_flow import put
from tests.support.onnx_models import OnnxGraph
from tests.support.weighted import window

TARGETS = ("cpu", "mali", "gpu")


def test_every_operator_has_a_case():
    covered = {name for case in CASES.values() for name in case.operators}
    assert {*SUPPORTED, *READERS, *WITHOUT_READERS} - covered == set(), "add one to tests/lengths/cases/"


def test_free_lengths_give_what_static_ones_do():
    """Each case on the portable kernels, and a share on each target's own, which take longer to build."""
    assert problems_of([*dealt(list(CASES), ["generic"], 1), *dealt(list(CASES), TARGETS, 16)]) == []


@pytest.mark.drivers
def test_oclgrind_finds_nothing_at_other_lengths(tmp_path):
    assert oclgrind_findings(tmp_path, "lengths.comparison", *TARGETS, "--share=6", "--longest=17") == ""


def _fails_if_free(multiples):
    assert not any(map(is_free, multiples))
    return multiples


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (_fails_if_free, "free lengths failed"),
        (fixed, "no compilation served two"),
        (lambda multiples: tuple(map(example_of, multiples)), "it is float32"),
    ],
)
def test_the_comparison_notices_code_that_suits_only_the_example(
    damage, problem, monkeypatch, hidden_failures
):
    def make(tile, multiples):
        object.__setattr__(tile, "multiples", damage(multiples))

    monkeypatch.setattr(Tile, "__init__", make)
    assert problem in "\n".join(problems_of([("Tile 1", "generic")]))
    assert bool(hidden_failures) == (damage is _fails_if_free)
    hidden_failures.clear()


def test_a_mistake_in_a_reader_does_not_pass_for_the_models(monkeypatch, hidden_failures):
    monkeypatch.setattr(Tile, "__init__", lambda tile: None)
    graph = OnnxGraph()
    graph.output(graph("Tile", graph.input([2]), np.int64([2])))
    with pytest.raises(clb.ShapeError):
        clb.load(graph.model().SerializeToString())
    assert {it.exc_info[0] for it in hidden_failures} == {TypeError}
    hidden_failures.clear()


def test_one_window_over_a_short_image_averages_only_that(context):
    model = ModelBuilder()
    x = model.input((1, 8, 8, 1), np.float32)
    model.output(put(model, "AVERAGE_POOL_2D", x, filter_height=3, filter_width=3, **window((2, 2))))
    loaded = clb.load(model.build(), context=context)
    for side in (1, 2):
        assert loaded(np.full((1, side, side, 1), 5, np.float32))[0].tolist() == [[[[5]]]]


def test_a_size_may_be_negative_for_the_placeholder_alone():
    graph = OnnxGraph()
    x = graph.input(["batch", "height", "width", 3])
    graph.output(graph("Resize", x, "", "", graph("Sub", graph("Shape", x), np.int64([0, 3, 3, 0]))))
    model = graph.check([(1, 5, 7, 3)])
    with pytest.raises(clb.ShapeError, match="Resize"):
        model(np.ones((1, 2, 2, 3), np.float32))
