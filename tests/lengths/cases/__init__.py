"""A small model for every operator, written for any lengths. Each module adds its own to `CASES`."""

from tests.lengths.cases import onnx_layers, onnx_optimized, onnx_plain, tflite_layers, tflite_plain  # noqa: F401
from tests.lengths.cases.registry import CASES as CASES
