"""Where ONNX Runtime keeps its exceptions."""

from clbackend.onnxruntime.capi import onnxruntime_pybind11_state as onnxruntime_pybind11_state
