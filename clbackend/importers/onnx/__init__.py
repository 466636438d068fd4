"""ONNX models. Only this package imports `onnx`, which is an extra."""
