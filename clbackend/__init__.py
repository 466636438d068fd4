"""Neural-network operators and whole models on any OpenCL device, with the reference's exact integers."""

import typing as _typing

from clbackend import fixedpoint as fixedpoint
from clbackend import interpreter as interpreter
from clbackend import shapes as shapes
from clbackend.api import functions as _functions
from clbackend.api.context import Context as Context
from clbackend.api.context import default_context as default_context
from clbackend.api.custom import custom_operator as custom_operator
from clbackend.api.interpreter import Interpreter as Interpreter
from clbackend.api.interpreter import OpResolverType as OpResolverType
from clbackend.api.model import Model as Model
from clbackend.api.model import load as load
from clbackend.api.tensor import Tensor as Tensor
from clbackend.api.tensor import from_dlpack as from_dlpack
from clbackend.api.tensor import tensor as tensor
from clbackend.api.traced.function import compile as compile
from clbackend.errors import *
from clbackend.ir.quant import Quant as Quant
from clbackend.runtime.opencl.devices import devices as devices
from clbackend.substitution import substitute as substitute

__version__ = "0.3.0.dev0"

if _typing.TYPE_CHECKING:
    from clbackend.api.functions.activations import *
    from clbackend.api.functions.arithmetic import *
    from clbackend.api.functions.convolution import *
    from clbackend.api.functions.counted import *
    from clbackend.api.functions.detection import *
    from clbackend.api.functions.frames import *
    from clbackend.api.functions.hashing import *
    from clbackend.api.functions.indexed import *
    from clbackend.api.functions.layout import *
    from clbackend.api.functions.movement import *
    from clbackend.api.functions.numeric import *
    from clbackend.api.functions.placing import *
    from clbackend.api.functions.positions import *
    from clbackend.api.functions.recurrent import *
    from clbackend.api.functions.reductions import *
    from clbackend.api.functions.sampling import *
    from clbackend.api.functions.signal import *
    from clbackend.api.functions.stablehlo import *
    from clbackend.api.functions.volumes import *
    from clbackend.api.functions.windows import *
else:

    def __getattr__(name: str) -> object:
        """The eager functions import every operator, so they wait until one is asked for."""
        _functions.export_if_wanted(name, globals())
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        __getattr__("__all__")
        return list(globals())
