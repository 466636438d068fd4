"""Neural-network operators and whole models on any OpenCL device, with the reference's exact integers."""

from clbackend import fixedpoint, shapes
from clbackend.api import functions as _functions
from clbackend.api.context import Context, default_context
from clbackend.api.functions.activations import *
from clbackend.api.functions.arithmetic import *
from clbackend.api.functions.convolution import *
from clbackend.api.functions.detection import *
from clbackend.api.functions.indexed import *
from clbackend.api.functions.layout import *
from clbackend.api.functions.movement import *
from clbackend.api.functions.recurrent import *
from clbackend.api.functions.reductions import *
from clbackend.api.functions.windows import *
from clbackend.api.interpreter import Interpreter, OpResolverType
from clbackend.api.model import Model, load
from clbackend.api.tensor import Tensor, tensor
from clbackend.errors import DeviceError, Error, ModelError, QuantizationError, ShapeError, UnsupportedError
from clbackend.ir.quant import Quant
from clbackend.runtime.opencl.devices import devices

__version__ = "0.1.0"

__all__ = [
    "Context",
    "DeviceError",
    "Error",
    "Interpreter",
    "Model",
    "ModelError",
    "OpResolverType",
    "Quant",
    "QuantizationError",
    "ShapeError",
    "Tensor",
    "UnsupportedError",
    "default_context",
    "devices",
    "fixedpoint",
    "load",
    "shapes",
    "tensor",
]
__all__ += _functions.activations.__all__
__all__ += _functions.arithmetic.__all__
__all__ += _functions.convolution.__all__
__all__ += _functions.detection.__all__
__all__ += _functions.indexed.__all__
__all__ += _functions.layout.__all__
__all__ += _functions.movement.__all__
__all__ += _functions.recurrent.__all__
__all__ += _functions.reductions.__all__
__all__ += _functions.windows.__all__
# These are reached as `clb.sum` and so on: a star import must not replace Python's own.
__all__ = [name for name in __all__ if name not in ("abs", "pow", "slice", "sum")]
