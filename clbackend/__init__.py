"""Neural-network operators and whole models on any OpenCL device, with the reference's exact integers."""

from clbackend import fixedpoint, shapes
from clbackend.api.context import Context, default_context
from clbackend.api.functions.activations import *
from clbackend.api.functions.arithmetic import *
from clbackend.api.functions.convolution import *
from clbackend.api.functions.indexed import *
from clbackend.api.functions.layout import *
from clbackend.api.functions.movement import *
from clbackend.api.functions.recurrent import *
from clbackend.api.functions.reductions import *
from clbackend.api.functions.windows import *
from clbackend.api.model import Model, load
from clbackend.api.tensor import Tensor, tensor
from clbackend.errors import DeviceError, Error, ModelError, QuantizationError, ShapeError, UnsupportedError
from clbackend.quant import Quant
from clbackend.runtime.devices import devices
