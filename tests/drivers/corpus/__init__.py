"""Small models that between them reach every variant of every family, and every kernel template.

Sizes are odd where they can be, so that tiles have ragged edges, and small, because Oclgrind interprets every
instruction. Each module here adds its cases to `CORPUS` as it is imported.
"""

from tests.drivers.corpus import (  # noqa: F401
    counted,
    elementwise,
    frames,
    lookups,
    movement,
    onnx_operators,
    products,
    recurrences,
    reductions,
    signals,
)
from tests.drivers.corpus.registry import CORPUS as CORPUS
from tests.drivers.corpus.registry import case_of as case_of

# Those in which an integer follows from a float division.
DIVIDING_CASES = ["quantize", "whole quotients", "hybrid", "average", "8x8->8 lstm"]
