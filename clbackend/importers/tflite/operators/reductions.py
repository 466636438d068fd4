"""Readers of the reductions and normalizations."""

from __future__ import annotations

from functools import partial

from clbackend.importers.tflite.node import Application, FileNode, Reader
from clbackend.ops.helpers.checks import QUANTIZED
from clbackend.ops.reductions.base import Reduction
from clbackend.ops.reductions.extremes import (
    ArgMax,
    ArgMin,
    ReduceAll,
    ReduceAny,
    ReduceMax,
    ReduceMin,
)
from clbackend.ops.reductions.norms import InstanceNorm, L2Normalization, LocalResponseNormalization, RmsNorm
from clbackend.ops.reductions.product import ReduceProd
from clbackend.ops.reductions.softmax import Softmax
from clbackend.ops.reductions.sums import Mean, Sum


def _reduction(operator: type[Reduction], node: FileNode) -> Application:
    out_quant = node.out_quant if node.out_dtype in QUANTIZED else None
    return operator(node.integers(1), bool(node.option("keep_dims")), out_quant), [node.input(0)]


def _local_response_normalization(node: FileNode) -> Application:
    factors = (float(node.option(name)) for name in ("bias", "alpha", "beta"))
    return LocalResponseNormalization(node.option("radius"), *factors), [node.input(0)]


READERS: dict[str, Reader] = {
    "ARG_MAX": lambda node: (ArgMax(node.integer(1), node.out_dtype), [node.input(0)]),
    "ARG_MIN": lambda node: (ArgMin(node.integer(1), node.out_dtype), [node.input(0)]),
    "INSTANCE_NORM": lambda node: (
        InstanceNorm(node.option("epsilon", 0.0), node.activation),
        [node.input(0), node.input(1), node.optional(2)],
    ),
    "L2_NORMALIZATION": lambda node: (L2Normalization(node.activation, node.out_quant), [node.input(0)]),
    "LOCAL_RESPONSE_NORMALIZATION": _local_response_normalization,
    "MEAN": partial(_reduction, Mean),
    "REDUCE_ALL": partial(_reduction, ReduceAll),
    "REDUCE_ANY": partial(_reduction, ReduceAny),
    "REDUCE_MAX": partial(_reduction, ReduceMax),
    "REDUCE_MIN": partial(_reduction, ReduceMin),
    "REDUCE_PROD": partial(_reduction, ReduceProd),
    "RMS_NORM": lambda node: (
        RmsNorm(node.option("epsilon", 0.0)),
        [node.input(0), node.input(1), node.optional(2)],
    ),
    "SOFTMAX": lambda node: (
        Softmax(node.option("beta", 0.0), node.out_dtype, node.out_quant),
        [node.input(0)],
    ),
    "SUM": partial(_reduction, Sum),
}
