"""TFLite_Detection_PostProcess, the one operator that runs on the host."""

from clbackend.ops.detection.operator import DetectionPostProcess

__all__ = ["DetectionPostProcess"]
