"""The block_codes family: each block of a row of floats gets signed 8-bit codes, and a scale of its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clbackend.ir.sizes import Length
from clbackend.ir.values import FLOAT32, INT8, TensorType, Value, ceil_div
from clbackend.kernels.cpu.sizing import cpu_share
from clbackend.kernels.gpu.grid import divisors
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Task, Variant, on_cpu, on_gpu, register
from clbackend.kernels.work import Work, launch

_LEAST_CPU_ELEMENTS = 2048


@dataclass(frozen=True, eq=False)
class QuantizeBlocks(Task):
    """As in ONNX Runtime, a block's greatest magnitude gets the code 127. 16 divides a block."""

    family = "block_codes"
    x: Value
    codes: Value  # [rows, depth]
    scales: Value  # [blocks, rows]
    sums: Value  # Of what each block's codes stand for, times `factor`. A row's lie together.
    factor: float = 1.0

    @staticmethod
    def of(x: Value, depth: Length, block_size: int, factor: float = 1.0) -> QuantizeBlocks:
        rows, blocks = x.size // depth, depth // block_size
        scales, sums = (Value(TensorType(shape, FLOAT32)) for shape in ((blocks, rows), (rows, blocks)))
        return QuantizeBlocks(x, Value(TensorType((rows, depth), INT8)), scales, sums, factor)

    @property
    def reads(self) -> Sequence[Value]:
        return [self.x]

    @property
    def outputs(self) -> dict[str, Value]:
        return {"codes": self.codes, "scales": self.scales, "sums": self.sums}

    @property
    def writes(self) -> Sequence[Value]:
        return list(self.outputs.values())

    @property
    def block_size(self) -> int:
        return int(self.codes.shape[1] // self.scales.shape[0])

    @property
    def signature(self) -> str:
        return f"{self.codes.type} block={self.block_size}"


def _emit(task: QuantizeBlocks, target: Target) -> Iterator[Work]:
    (blocks, rows), count = task.scales.shape, task.scales.size
    span = cpu_share(count, target, _LEAST_CPU_ELEMENTS // task.block_size) if target.is_cpu else 1
    yield launch(
        "blockwise/codes",
        ceil_div(count, span),
        reads={"x": task.x},
        writes=task.outputs,
        scalars={"rows": rows, "span": span, "factor": task.factor, **divisors(count, blocks=blocks)},
        group=1 if target.is_cpu else None,
        block_size=task.block_size,
    )


register(
    QuantizeBlocks,
    Variant("spans", _emit, applies=on_cpu),
    Variant("vectors", _emit, applies=on_gpu),
    Variant("portable", _emit),
)
