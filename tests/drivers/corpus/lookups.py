"""Look-ups and ranking."""

import numpy as np

from clbackend.ir.values import INT4
from tests.drivers.corpus.registry import BYTES, CORPUS, indices, operator
from tests.support.reference import random_array

operator("gather", "GATHER", ((6, 20), np.float32), indices(5, 0, 3))
operator("gather by coordinates", "GATHER_ND", ((4, 3, 5), np.int8, BYTES), indices([3, 2], [0, 0]))
operator(
    "one hot",
    "ONE_HOT",
    indices(0, 4, 9),
    np.int32(5),
    np.float32(1),
    np.float32(0),
    out=(np.float32,),
    axis=-1,
)


def _suppression(cases):
    outputs = [cases.tensor((), dtype) for dtype in (np.int32, np.float32, np.int32)]
    settings = [cases.constant(it) for it in (5, 0.5, -0.5, 0.3)]
    cases.op(
        "NON_MAX_SUPPRESSION_V5", [cases.random((9, 4), "f4"), cases.random((9,), "f4"), *settings], outputs
    )
    cases.output(*outputs)


CORPUS["suppression"] = _suppression


def _top_k(cases):
    outputs = [cases.tensor((), dtype) for dtype in (np.float32, np.int32)]
    cases.op("TOPK_V2", [cases.random((2, 300), np.float32), cases.constant(np.int32(3))], outputs)
    cases.output(*outputs)


def _hashtable(cases):
    outputs = [cases.tensor((), dtype) for dtype in (np.float32, np.uint8)]
    inputs = [
        cases.given(indices(7, 8, -2)),
        cases.given(indices(-2, 7, 11)),
        cases.random((3, 5), np.float32),
    ]
    cases.op("HASHTABLE_LOOKUP", inputs, outputs)
    cases.output(*outputs)


def _blockwise_embedding(cases):
    table = cases.blockwise(
        random_array(cases.rng, (4, 18), INT4), random_array(cases.rng, (4, 3), np.float16)
    )
    cases.add("EMBEDDING_LOOKUP", [cases.given(indices(3, 0, 3)), table], np.float32)


def _gathered_windows(cases):
    y = cases.tensor((3, 2), np.float32)
    inputs = [cases.random((4, 5), np.float32), cases.given(indices([9, 1], [-1, 4], [2, 2]))]
    axes = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0, 1], "index_vector_dim": 1}
    cases.op("STABLEHLO_GATHER", inputs, [y], slice_sizes=[1, 2], **axes)
    cases.output(y)


CORPUS |= {
    "top k": _top_k,
    "hashtable": _hashtable,
    "blockwise embedding": _blockwise_embedding,
    "gathered windows": _gathered_windows,
}
