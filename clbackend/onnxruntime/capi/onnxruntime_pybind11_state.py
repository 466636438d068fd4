"""ONNX Runtime's exceptions, under the name of the module that has them there."""

from clbackend.api import session_errors
from clbackend.api.session_errors import *  # noqa: F403

__all__ = session_errors.__all__
