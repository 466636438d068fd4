"""TFLite_Detection_PostProcess, the one operator that runs on the host."""

from clbackend.ops.nn.detection.operator import DetectionPostProcess

__all__ = ["DetectionPostProcess"]
