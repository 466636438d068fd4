"""What `ai_edge_litert.interpreter` and `tflite_runtime.interpreter` export."""

from clbackend.api.interpreter import Interpreter, InterpreterWithCustomOps, OpResolverType, SignatureRunner
from clbackend.api.interpreter_delegates import Delegate, load_delegate

__all__ = [
    "Delegate",
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "SignatureRunner",
    "load_delegate",
]
