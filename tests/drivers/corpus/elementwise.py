"""Elementwise expressions."""

import numpy as np

from clbackend import Quant
from clbackend.ir.values import BFLOAT16, INT4
from tests.drivers.corpus.registry import BYTES, CORPUS, SHORTS, UNSIGNED, indices, operator

operator(
    "broadcast multiply",
    "MUL",
    ((3, 19), np.int8, BYTES),
    ((19,), np.int8, BYTES),
    out=(np.int8, Quant(0.3, -5)),
)
operator("add", "ADD", ((48,), np.uint8, UNSIGNED), ((48,), np.uint8, Quant(0.03, 99)))
operator("table", "LOGISTIC", ((37,), np.int8, BYTES), out=(np.int8, Quant(1 / 256, -128)))
operator("int16 curve", "TANH", ((37,), np.int16, Quant(2**-12, 0)), out=(np.int16, Quant(2**-15, 0)))
operator("float curve", "GELU", ((37,), np.float32))
# Halves and their neighbours, where a division that is slightly off rounds the other way.
_TIES = (np.arange(-60, 60, dtype=np.float32) + np.float32(0.5)) * np.float32(0.05)
_NEAR_TIES = np.concatenate([np.nextafter(_TIES, -np.inf), _TIES, np.nextafter(_TIES, np.inf)])
operator("quantize", "QUANTIZE", _NEAR_TIES, out=(np.int8, BYTES))
operator("integer division", "FLOOR_DIV", ((5,), np.int32), indices(3, -7, 1, 1000, -2))
operator("remainder", "FLOOR_MOD", ((5,), np.int32), indices(3, -7, 1, 1000, -2))
operator("int16 multiply", "MUL", *[((21,), np.int16, SHORTS)] * 2, out=(np.int16, Quant(4e-4, 0)))
operator("interpolated", "EXP", ((21,), np.int16, SHORTS), out=(np.int16, Quant(1e-3, 0)))
operator("quantized division", "DIV", ((21,), np.uint8, UNSIGNED), ((21,), np.uint8, Quant(0.02, 0)))
operator("prelu", "PRELU", ((2, 21), np.int8, BYTES), ((21,), np.int8, Quant(0.01, 0)))
operator("comparison", "LESS", ((21,), np.float32), ((1,), np.float32), out=(np.bool_,))
operator("select", "SELECT_V2", ((21,), np.bool_), *[((21,), np.float32)] * 2, out=(np.float32,))
operator("float logistic", "LOGISTIC", ((21,), np.float32))
operator("bucketize", "BUCKETIZE", ((21,), np.float32), out=(np.int32,), boundaries=[-0.5, 0.0, 0.5])
operator("sine", "SIN", ((21,), np.float32))
operator("sign", "SIGN", ((21,), np.float32))
operator("shift", "RIGHT_SHIFT", *[((21,), np.int16)] * 2)


def _whole_quotients(cases):
    """Truncation turns an error of one ulp in a quotient or a root into a wrong integer."""
    whole = np.arange(1, 38, dtype=np.float32)
    for name, operands in (("DIV", (whole * whole[::-1], whole)), ("SQRT", (whole * whole,))):
        exact = cases.tensor((37,), np.float32)
        cases.op(name, [cases.given(it) for it in operands], [exact])
        cases.add("CAST", [exact], np.int32)


CORPUS["whole quotients"] = _whole_quotients


def _encoded_types(cases):
    """Through each type that a register holds as bits."""
    x = cases.random((21,), np.float16)
    for dtype in (np.float64, np.complex64, np.float16):
        source, x = x, cases.tensor((21,), dtype)
        cases.op("CAST", [source], [x])
    cases.add("MUL", [x, cases.random((1,), np.float16)], np.float16)


CORPUS["encoded types"] = _encoded_types
operator("negative to float64", "CAST", ((21,), np.int32), out=(np.float64,))


def _narrow_types(cases):
    """From float16, rounded to bfloat16 and then to a 4-bit integer."""
    rounded, widened = cases.tensor((21,), BFLOAT16), cases.tensor((21,), np.float32)
    cases.op("CAST", [cases.random((21,), np.float16)], [rounded])
    cases.op("CAST", [rounded], [widened])
    cases.add("DEQUANTIZE", [cases.add("QUANTIZE", [widened], INT4, Quant(0.25, 1))], np.float32)


CORPUS["narrow types"] = _narrow_types
