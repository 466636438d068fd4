"""The reader of each ONNX operator. One that has none runs as the standard's function, if that defines it."""

from __future__ import annotations

from clbackend.importers.onnx.control import CONTROL_FLOW
from clbackend.importers.onnx.node import Counted, Reader
from clbackend.importers.onnx.operators import (
    activations,
    arithmetic,
    attention,
    blockwise,
    contributed,
    convolution,
    counted,
    decoders,
    dynamic,
    einsum,
    encoders,
    experimental,
    fused,
    indexed,
    norms,
    pooling,
    products,
    quantized,
    random,
    recurrent,
    reductions,
    resize,
    sampling,
    sequences,
    shapes,
    signal,
    slicing,
)

_MODULES = (
    *(activations, arithmetic, convolution, counted, einsum, indexed, norms, pooling, products, quantized),
    *(contributed, fused, random, recurrent, reductions, resize, sampling, shapes, signal, slicing),
    *(attention, blockwise, decoders, dynamic, encoders, experimental, sequences),
)
READERS: dict[str, Reader | Counted] = {
    name: it for module in _MODULES for name, it in module.READERS.items()
}
# A name with a space is one that qdq.py makes, and no file's.
SUPPORTED = frozenset(it for it in (*READERS, *CONTROL_FLOW, *sequences.STEPS) if " " not in it)
