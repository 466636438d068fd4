import numpy as np
import pytest

import clbackend as clb
from clbackend import Quant
from tests.conftest import context_for
from tests.support.cases import Cases
from tests.support.reference import run_reference
from tests.support.sparse import pruned, sparse_constant

BLOCKS = {1: 16}  # The only ones that the reference multiplies by in integers.


@pytest.mark.parametrize("format", ["tflite", "circle"])
def test_densify(format):
    twins = Cases(), Cases(format)
    for cases in twins:
        for dtype, shape, layout in (
            (np.float32, (5, 7), {}),
            (np.float32, (5, 7), {"order": (1, 0), "compressed": (0, 1), "vector": "Uint16Vector"}),
            (np.float16, (4, 1, 1, 8), {"blocks": {3: 4}, "compressed": (3,), "vector": "Uint8Vector"}),
            (np.int8, (6, 8), {"blocks": {0: 2, 1: 4}}),
            (np.int8, (6, 8), {"blocks": {0: 2, 1: 4}, "order": (1, 0, 2, 3)}),
        ):
            array = pruned(cases.rng, shape, dtype, layout.get("blocks", {}))
            cases.add("DENSIFY", [sparse_constant(cases, array, **layout)], dtype)
        weights = pruned(cases.rng, (3, 1, 1, 4), np.int8, {})
        per_filter = Quant([0.1, 0.2, 0.3], 0, 0)
        dense = cases.tensor(weights.shape, np.int8, per_filter)
        cases.op("DENSIFY", [sparse_constant(cases, weights, per_filter)], [dense])
        x, bias = cases.random((1, 2, 2, 4), np.float32), cases.constant(np.ones(3, "f"))
        cases.add("CONV_2D", [x, dense, bias], np.float32, stride_h=1, stride_w=1)
    twins[1].check(context_for("generic"), run_reference(twins[0].build(), twins[0].arrays))


def test_a_tensor_of_zeros_stores_nothing():
    cases, zeros = Cases(), np.zeros((3, 4), np.float32)
    cases.add("DENSIFY", [sparse_constant(cases, zeros)], np.float32)
    cases.check(context_for("generic"), [zeros])


def test_fully_connected():
    """With int8 input the reference rounds sparse weights' sums twice, which a factor of 1/4 exposes."""
    cases = Cases()
    x, weights = cases.random((9, 48), np.float32), pruned(cases.rng, (8, 48), np.int8, BLOCKS)
    cases.add("FULLY_CONNECTED", [x, sparse_constant(cases, weights.astype("f"))], np.float32)
    codes = cases.given(cases.rng.integers(-2, 5, (9, 48), np.int8), Quant(1, 1))
    for quant in (Quant(0.25), Quant(np.arange(1, 9) / 16, 0, 0)):
        stored = sparse_constant(cases, weights, quant, blocks=BLOCKS)
        cases.add("FULLY_CONNECTED", [x, stored], np.float32, asymmetric_quantize_inputs=quant.axis is None)
        cases.add("FULLY_CONNECTED", [codes, stored], np.int8, Quant(1, 3))
    cases.check(context_for("generic"))


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("tensor", "shape", [4, 2**26], "once dense"),
        ("tensor", "shape", [4, 7], "blocks of 2 do not divide"),
        ("tensor", "shape", [5, 4], "dense level of 4, for an axis of 5"),
        ("tensor", "buffer", 0, "holds 0 bytes, but its sparse elements take 32"),
        ("tensor", "isVariable", True, "must be a constant"),
        ("sparsity", "blockMap", [2], "block map"),
        ("sparsity", "traversalOrder", [0, 1, 1], "each of its 3 levels"),
        ("sparsity", "dimMetadata", [], "each of its 3 levels"),
        ("level", "arrayIndicesType", 9, "without segments or indices"),
        ("segments", "values", [0, 1, 2, 4], "do not share 4 indices"),
        ("segments", "values", [0, 2, 1, 3, 4], "do not share 4 indices"),
        ("indices", "values", [0, 0, 1, 2], "outside an axis of 2"),
        ("indices", "values", [0, 0, 1, -1], "outside an axis of 2"),
    ],
)
def test_refusals(part, field, value, message):
    cases = Cases()
    index = sparse_constant(cases, np.eye(4, dtype="f"), blocks={1: 2})
    cases.add("DENSIFY", [index], np.float32)
    tensor = cases.table.tensors[index]
    level = tensor.sparsity.dimMetadata[1]
    parts = {"tensor": tensor, "sparsity": tensor.sparsity, "level": level}
    setattr((parts | {"segments": level.arraySegments, "indices": level.arrayIndices})[part], field, value)
    with pytest.raises(clb.Error, match=message):
        clb.load(cases.build())


def test_densify_needs_a_sparse_input():
    cases = Cases()
    cases.add("DENSIFY", [cases.constant([1.0])], np.float32)
    with pytest.raises(clb.ModelError, match="must be a sparse constant"):
        clb.load(cases.build())
