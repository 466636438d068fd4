"""ONNX Runtime's exceptions, and errors of ours that are those too.

Which one it raises for a fault depends on where it notices, so each of ours is all that a program might meet.
"""

from __future__ import annotations

from clbackend.api.translation import Translation
from clbackend.errors import DeviceError, Error, ModelError, QuantizationError, ShapeError, UnsupportedError

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


class DeviceReset(Error): ...


class EPFail(Error): ...


class EngineError(Error): ...


class Fail(Error): ...


class InvalidArgument(Error): ...


class InvalidGraph(Error): ...


class InvalidProtobuf(Error): ...


class ModelLoadCanceled(Error): ...


class ModelLoaded(Error): ...


class ModelRequiresCompilation(Error): ...


class NoModel(Error): ...


class NoSuchFile(Error): ...


class NotFound(Error): ...


class NotImplemented(Error): ...


class RuntimeException(Error): ...


class MissingModelError(ModelError, NoSuchFile): ...


class BadModelError(ModelError, InvalidProtobuf, InvalidGraph, InvalidArgument, Fail): ...


class BadCallError(ShapeError, InvalidArgument, RuntimeException, Fail, RuntimeError): ...


class BadQuantizationError(QuantizationError, InvalidArgument, RuntimeException, Fail): ...


class RefusedError(UnsupportedError, NotImplemented, InvalidGraph, Fail, RuntimeError): ...


class FailedError(DeviceError, EPFail, RuntimeException, Fail, RuntimeError): ...


as_onnx_runtimes = Translation(
    {
        ModelError: BadModelError,
        ShapeError: BadCallError,
        QuantizationError: BadQuantizationError,
        UnsupportedError: RefusedError,
        DeviceError: FailedError,
    }
)
