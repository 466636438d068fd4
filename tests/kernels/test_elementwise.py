import numpy as np

from clbackend.ir.values import INT32, TensorType, Value
from clbackend.kernels.elementwise import Map
from clbackend.kernels.expression import primitive
from tests.support.tasks import run_tasks

# Long and short rows, whole and ragged, each against a row, a column and a mixture of both.
BROADCASTS = [
    ((1001, 3), (3,)),
    ((301, 3), (301, 1)),
    ((5, 41, 2), (5, 1, 2)),
    ((4, 50, 3), (4, 1, 3)),
    ((7, 5, 35), (7, 1, 35)),
    ((7, 1, 32), (5, 1)),
    ((3, 9000), (9000,)),
]


def test_every_kind_of_broadcast_agrees_with_numpy(context):
    rng, inputs, tasks, expected = np.random.default_rng(0), {}, [], []
    for shapes in BROADCASTS:
        arrays = [rng.integers(-1000, 1000, shape, INT32) for shape in shapes]
        operands = [Value(TensorType(shape, INT32)) for shape in shapes]
        inputs |= dict(zip(operands, arrays, strict=True))
        expected.append(arrays[0] - arrays[1])
        tasks.append(
            Map(Value(TensorType(expected[-1].shape, INT32)), primitive("basic.subtract", INT32, *operands))
        )
    for ours, theirs in zip(run_tasks(context, tasks, inputs), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
