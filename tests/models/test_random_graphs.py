import pytest

import clbackend as clb
from tests.conftest import context_for
from tests.support.random_graphs import RandomGraph
from tests.support.reference import assert_matches, invoke, random_array, reference_interpreter

KINDS = ("float32", "int8", "uint8", "int16")
RUNS = [("cpu", "tflite"), ("cpu", "circle"), ("mali", "tflite")]


@pytest.mark.parametrize(("target", "format"), RUNS)
@pytest.mark.parametrize("kind", KINDS)
def test_the_fused_plan_agrees_with_the_reference(kind, target, format):
    seed = KINDS.index(kind), RUNS.index((target, format))
    graph = RandomGraph(kind, seed)
    reference = reference_interpreter(graph.build())
    model = clb.load(RandomGraph(kind, seed, format=format).build(), context=context_for(target))
    for call in range(3):  # State that is lost or misplaced shows only in later calls.
        inputs = [random_array(graph.rng, it.shape, it.dtype) for it in graph.arrays]
        for index, pair in enumerate(zip(model(*inputs), invoke(reference, inputs), strict=True)):
            assert_matches(*pair, f"output {index} of call {call}")
