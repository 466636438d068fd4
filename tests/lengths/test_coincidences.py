"""A length that happens to be 1, or to equal another, gets no kernels of its own."""

import inspect
from contextlib import suppress
from functools import partial
from pathlib import Path

import clbackend as clb
from clbackend.api.network import Network
from clbackend.api.offline import model_selection
from clbackend.compiler.specialization import Specialization, with_free_lengths
from clbackend.importers.reader import read_model
from clbackend.ir.sizes import Size
from clbackend.kernels.variants import Selector
from tests.drivers.trials import profile_target
from tests.lengths.cases import CASES
from tests.lengths.comparison import dealt


def watched(method, places):
    """Notes where a pass or a family calls it, if that leaves a condition."""

    def call(size, *others):
        before, result = len(size.dimensions.conditions), method(size, *others)
        if len(size.dimensions.conditions) > before:
            frame = next(it for it in inspect.stack(0)[1:] if Path(it.filename).parent.name not in ("ir", ""))
            is_check = frame.function == "reshape"  # It asserts what an operator has checked.
            if {"passes", "kernels"} & set(Path(frame.filename).parts) and not is_check:
                places.add(f"{frame.filename}:{frame.lineno}")
        return result

    return call


def graph_at_ones(case):
    graphs, arrays = Network(read_model(case.content)).graphs, case.arrays([1] * case.length_count)
    if span := graphs.outline.functions[0].whole:
        segment = graphs.outline.segments[span]
        contents = {at: arrays[at].ravel().tolist() for at in segment.shape_inputs}
        shapes = [it.shape for it in arrays]
        made = with_free_lengths(partial(graphs.infer, span), shapes, contents, segment.free_axes)
        return made.graph if isinstance(made, Specialization) else None
    return None


def test_passes_and_variants_ask_known_equal(monkeypatch):
    places, planned, device = set(), 0, clb.default_context().device
    for name in ("__eq__", "__hash__"):
        monkeypatch.setattr(Size, name, watched(getattr(Size, name), places))
    for label, profile in dealt(list(CASES), ("cpu", "mali", "gpu"), 6):
        with suppress(clb.ShapeError):  # Not every case takes lengths of 1.
            if graph := graph_at_ones(CASES[label]):
                model_selection(graph, Selector(profile_target(device, profile)))
                planned += 1
    assert not places and planned > len(CASES) // 3
