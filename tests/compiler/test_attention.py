"""Attention as one task: where it is found, and that it gives what its parts would."""

import numpy as np
import pytest

import clbackend as clb
from clbackend.api.model import inspected_calls
from clbackend.compiler.passes import optimize
from clbackend.kernels.attention import Attention
from clbackend.kernels.copy import Copy
from tests.conftest import context_for
from tests.execution.test_executable import context_with
from tests.support.cases import Cases
from tests.support.control_flow import put
from tests.support.planning import graph_of
from tests.support.reference import assert_matches, random_array, run_reference
from tests.support.transformers import Decoder

LOWEST = np.finfo(np.float32).min


class Heads(Cases):
    def attend(self, batch, rows, keys, masked=None, *, shared=None, depth=5, width=7, values=None, beta=1.0):
        """Returns the shares. `shared` is the batch of keys and values, and `masked` edits the scores."""
        shared = batch if shared is None else shared
        queries, transposed = (
            self.random((*batch, rows, depth), "f4"),
            self.random((*shared, depth, keys), "f4"),
        )
        scores = put(self, "MUL", put(self, "BATCH_MATMUL", queries, transposed), np.float32(3))
        shares = put(self, "SOFTMAX", masked(scores) if masked else scores, beta=beta)
        values = self.random((*shared, keys, width), "f4") if values is None else self.given(values)
        self.add("BATCH_MATMUL", [shares, values], np.float32)
        return shares

    def plus(self, mask):
        return lambda scores: put(self, "ADD", scores, self.given(mask.astype(np.float32)))

    def fused(self, context=None):
        self.check(context or context_for("cpu"))
        return sum(isinstance(it.work, Attention) for it in optimize(graph_of(self.build())).jobs)


def test_any_sizes_and_groups_of_heads(context):
    heads = Heads()
    for rows, keys in [(1, 200), (8, 4), (17, 96), (35, 97)]:
        heads.attend((2, 3), rows, keys, shared=(2, 1), beta=0.5)
    assert heads.fused(context) == 4


@pytest.mark.parametrize("vector_lanes", [8, 16])
def test_masks_along_any_axes(vector_lanes):
    heads = Heads()
    for shape in [(101,), (2, 1, 1, 101), (19, 101), (2, 3, 19, 101), (3, 19, 1)]:
        heads.attend((2, 3), 19, 101, heads.plus(random_array(heads.rng, shape, "f4") * 9))
    is_seen = heads.given(np.tri(19, 101, dtype=bool))
    heads.attend((2, 3), 19, 101, lambda it: put(heads, "SELECT_V2", is_seen, it, np.float32(-1e9)))
    assert heads.fused(context_with(vector_lanes=vector_lanes)) == 6


@pytest.mark.parametrize(("rows", "copies"), [(21, 0), (259, 2)])
@pytest.mark.parametrize("vector_lanes", [8, 16])
def test_heads_that_lie_side_by_side(vector_lanes, rows, copies):
    heads, context = Heads(), context_with(vector_lanes=vector_lanes)
    queries, keys, values = (
        put(heads, "TRANSPOSE", heads.random(shape, "f4"), order)
        for shape, order in [
            ((2, rows, 3, 10), [0, 2, 1, 3]),
            ((1, 37, 3, 10), [0, 2, 3, 1]),
            ((2, 37, 3, 9), [0, 2, 1, 3]),
        ]
    )
    shares = put(heads, "SOFTMAX", put(heads, "BATCH_MATMUL", queries, keys), beta=1.0)
    heads.add("BATCH_MATMUL", [shares, values], np.float32)
    by_step = put(heads, "BATCH_MATMUL", *(heads.random((2, 10, it), "f4") for it in (rows, 37)), adj_x=True)
    heads.add(
        "BATCH_MATMUL", [put(heads, "SOFTMAX", by_step, beta=1.0), heads.random((2, 37, 4), "f4")], np.float32
    )
    assert heads.fused(context) == 2
    (call,) = inspected_calls(clb.load(heads.build(), context=context))
    assert sum(isinstance(it.task, Copy) for it in call.selection.steps) == copies


def test_a_mask_on_scores_of_another_shape():
    heads = Heads()
    add_mask = heads.plus(random_array(heads.rng, (6, 1, 9), "f4"))

    def masked(scores):
        return put(heads, "RESHAPE", add_mask(put(heads, "RESHAPE", scores, [6, 4, 9])), [2, 12, 9])

    heads.attend((2,), 12, 9, masked)
    assert heads.fused() == 1


@pytest.mark.parametrize("hidden", [-np.inf, LOWEST, np.nan, np.inf])
def test_extreme_scores_and_values(hidden):
    heads, mask = Heads(), np.zeros((9, 200), np.float32)
    mask[1, :150] = mask[2, 50:] = mask[3] = mask[4, ::2] = hidden

    def replaced(scores):
        return put(heads, "SELECT_V2", heads.given(mask == 0), scores, heads.given(mask))

    heads.attend((2,), 9, 200, replaced, values=np.full((2, 200, 3), 1e38, np.float32))
    assert heads.fused() == 1


@pytest.mark.parametrize("vector_lanes", [8, 16])
def test_keys_that_no_query_sees_still_spread_a_nan(vector_lanes):
    heads = Heads()
    values = random_array(heads.rng, (3, 120, 16), "f4")
    values[1, 119, 9], values[2, 60, 0] = np.nan, np.inf
    heads.attend((3,), 40, 120, heads.plus(np.where(np.tri(40, 120), 0, LOWEST)), values=values)
    assert heads.fused(context_with(vector_lanes=vector_lanes)) == 1


def test_it_holds_back():
    heads = Heads()
    heads.output(heads.attend((2,), 5, 6))  # Its shares are wanted too.
    heads.descriptions.append("shares")
    heads.attend((2,), 5, 6, beta=-1.0)
    heads.attend((2,), 1, 6, heads.plus(np.zeros((4, 6))))  # The mask adds rows.
    assert heads.fused() == 0


def test_a_decoding_step(context):
    content, rng = Decoder("float32", 32, 4, 2, 2, 9, 11).build(), np.random.default_rng(0)
    model = clb.load(content, context=context)
    inputs = [random_array(rng, it.shape, it.dtype) for it in model.inputs]
    inputs[1][0] = 4
    for pair in zip(model(*inputs), run_reference(content, inputs), strict=True):
        assert_matches(*pair)
