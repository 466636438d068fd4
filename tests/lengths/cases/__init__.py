"""A small model for every operator, written for any lengths. Each module adds its own to `CASES`."""

from tests.lengths.cases import (  # noqa: F401
    onnx_layers,
    onnx_optimized,
    onnx_plain,
    shape_arithmetic,
    tflite_layers,
    tflite_plain,
)
from tests.lengths.cases.registry import CASES as CASES
