"""Read by mypy, and never run. It reports a needless `ignore`, so each marked line must be an error."""

from clbackend.ir.sizes import Length, Size, larger
from clbackend.ir.values import TensorType, ceil_div


def mypy_tells_a_size_from_an_int(size: Size, length: Length, tensor: TensorType) -> None:
    _takes_static(size)  # type: ignore[arg-type]
    _takes_static(length + 1)  # type: ignore[arg-type]
    _takes_static(tensor.shape[0])  # type: ignore[arg-type]
    _takes_static(ceil_div(tensor.size, 4))  # type: ignore[arg-type]
    _takes_static(larger(length, 1))  # type: ignore[arg-type]
    _ = size * 0.5  # type: ignore[operator]


def _takes_static(number: int) -> None: ...
