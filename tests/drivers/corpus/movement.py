"""Copies, and updates of slices."""

import numpy as np

from tests.drivers.corpus.registry import BYTES, CORPUS, UNSIGNED, indices, operator

operator("transpose of bytes", "TRANSPOSE", ((2, 67, 19), np.int8, BYTES), [0, 2, 1])
operator("transpose of floats", "TRANSPOSE", ((37, 21), np.float32), [1, 0])
operator("to planes", "TRANSPOSE", ((1, 5, 7, 3), np.uint8, UNSIGNED), [0, 3, 1, 2])
operator("from planes", "TRANSPOSE", ((1, 3, 3, 7), np.float32), [0, 2, 3, 1])
operator("rows and fills", "PAD", ((1, 3, 4, 19), np.int8, BYTES), [[0, 0], [1, 2], [2, 1], [0, 0]])
operator("short rows", "BATCH_TO_SPACE_ND", ((4, 3, 3, 3), np.int8, BYTES), [2, 2], [[0, 1], [1, 0]])
operator("update slice", "DYNAMIC_UPDATE_SLICE", ((5, 7), np.float32), ((2, 3), np.float32), indices(9, 1))
operator(
    "reverse sequence", "REVERSE_SEQUENCE", ((2, 5, 3), np.float32), indices(4, 2), seq_dim=1, batch_dim=0
)
operator("broadcast args", "BROADCAST_ARGS", indices(3, 1, 5), indices(4, 1), out=(np.int32,))


def _cache(cases):
    """The look-up may refuse the call, so the update of the variable keeps a log."""
    start = cases.subgraph()
    cases.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    handles, (old, new) = (
        [start.resource(), cases.resource()],
        [cases.tensor((4, 3), np.float32) for _ in "ab"],
    )
    for graph, handle in zip((start, cases), handles, strict=True):
        graph.op("VAR_HANDLE", [], [handle], container="", shared_name="cache")
    start.op("ASSIGN_VARIABLE", [handles[0], start.constant(np.ones((4, 3), np.float32))], [])
    cases.op("READ_VARIABLE", [handles[1]], [old])
    cases.op(
        "DYNAMIC_UPDATE_SLICE", [old, cases.random((1, 3), np.float32), cases.given(indices(2, 0))], [new]
    )
    cases.op("ASSIGN_VARIABLE", [handles[1], new], [])
    cases.add("GATHER", [new, cases.given(indices(2, 1))], np.float32)


CORPUS["cache"] = _cache
