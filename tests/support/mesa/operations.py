"""The operations of Mesa's NIR that a kernel's indices go through, on arrays of bit patterns."""

import operator
import re

import numpy as np

_COMPARISONS = {"eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "ge": operator.ge}
_ON_INTEGERS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "min": np.minimum,
    "max": np.maximum,
    "shl": lambda x, count: x << (count & 31),
    "shr": lambda x, count: x >> (count & 31),
    "hadd": lambda a, b: (a + b) >> 1,
    "add_sat": lambda a, b: np.minimum(a + b, 2**32 - 1),
    "sub_sat": lambda a, b: np.maximum(a, b) - b,
}
# A division is a float's reciprocal, which integer steps then refine.
_ON_FLOATS = {"frcp": np.reciprocal, "fmul": operator.mul, "fadd": operator.add}
_ON_BITS = {
    "mov": lambda x: x,
    "undefined": lambda: [[0]],
    "bcsel": lambda holds, a, b: np.where(holds != 0, a, b),
    "b2i": lambda x: x != 0,
    "u2u": lambda x: x,
    "u2f": lambda x: x.astype(np.float32).view(np.uint32),
    "f2u": lambda x: np.nan_to_num(_floats(x).astype(float)).clip(0, 2**32 - 1),
    "f2i": lambda x: np.nan_to_num(_floats(x).astype(float)).clip(-(2**31), 2**31 - 1).astype(np.int64),
    "vec": lambda *components: np.concatenate(components),
    "extract_u8": lambda x, index: x >> (8 * index) & 0xFF,
    "extract_u16": lambda x, index: x >> (16 * index) & 0xFFFF,
    "insert_u16": lambda x, index: (x & 0xFFFF) << (16 * index),
    "pack_64_2x32": lambda x: x[:1] | x[1:2] << 32,
    "pack_64_2x32_split": lambda low, high: low | high << 32,
    "unpack_64_2x32_split_x": lambda x: x,
    "unpack_64_2x32_split_y": lambda x: x >> 32,
}


def _without_width(name):
    return re.sub(r"\d+$|(?<=^b)\d+(?=csel)", "", name)


def is_known(name):
    stem = _without_width(name)
    is_arithmetic = name[0] in "iu" and stem[1:] in (*_COMPARISONS, *_ON_INTEGERS, "2i", "2f")
    return is_arithmetic or name in _ON_FLOATS or name in _ON_BITS or stem in _ON_BITS


@np.errstate(all="ignore")
def evaluate(name, operands, bits):
    """`bits` has each operand's width. The caller cuts the result to its own."""
    stem = _without_width(name)
    if function := _ON_BITS.get(name) or _ON_BITS.get(stem):
        return function(*operands)
    if name in _ON_FLOATS:
        return _ON_FLOATS[name](*map(_floats, operands)).view(np.uint32)
    if name.startswith("i"):
        operands = [
            (it << 64 - width).view(np.int64) >> 64 - width for it, width in zip(operands, bits, strict=True)
        ]
    if stem in ("i2i", "i2f"):
        return operands[0] if stem == "i2i" else operands[0].astype(np.float32).view(np.uint32)
    if stem[1:] in _COMPARISONS:
        return -_COMPARISONS[stem[1:]](*operands).astype(np.int64)
    return _ON_INTEGERS[stem[1:]](*operands)


def _floats(patterns):
    return patterns.astype(np.uint32).view(np.float32)
