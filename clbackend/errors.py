"""The exceptions that clbackend raises on purpose."""


class Error(Exception):
    """Base of every error that clbackend raises on purpose."""


class ShapeError(Error, ValueError):
    """A shape, axis, size or option breaks an operator's rule."""


class QuantizationError(Error, ValueError):
    """A scale or zero point is missing, out of range or inconsistent."""


class ModelError(Error, ValueError):
    """A file is not a well-formed model."""


class UnsupportedError(Error):
    """The request is well-formed, but names an operator, type or option that is not implemented."""


class DeviceError(Error):
    """A device is missing, out of memory, or failed."""
