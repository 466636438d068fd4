"""STABLEHLO_RNG_BIT_GENERATOR."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from clbackend.errors import ShapeError
from clbackend.ir.values import INT32, INT64, UINT32, UINT64, DType, Shape, TensorType, Value, ceil_div
from clbackend.kernels.work import Pointer, Work, launch
from clbackend.ops.helpers.checks import require_choice, require_dtype
from clbackend.ops.helpers.moving import require_lengths
from clbackend.ops.operator import Operator

_BLOCK_SIZES = {"philox": 4, "threefry": 2}  # In words of 32 bits.
_STATE_SHAPES = {"philox": ((2,), (3,)), "threefry": ((2,),)}


@dataclass(frozen=True)
class StablehloRngBitGenerator(Operator):
    """Gives the next state, and the bits."""

    name = "stablehlo_rng_bit_generator"
    free_options = ("shape",)
    shape: Shape
    dtype: DType
    algorithm: str

    def configure(self, state: TensorType) -> tuple[TensorType, ...]:
        require_choice(self.name, "algorithm", self.algorithm, _BLOCK_SIZES)
        require_dtype(self.name, "the state", state, [UINT64])
        if state.shape not in (shapes := _STATE_SHAPES[self.algorithm]):
            wanted = " or ".join(map(str, shapes))
            raise ShapeError(
                f"{self.name}: {self.algorithm} needs a state of shape {wanted}, not {state.shape}"
            )
        require_lengths(self.name, "shape", self.shape)
        y = TensorType(self.shape, self.dtype)
        require_dtype(self.name, "the result", y, (INT32, UINT32, INT64, UINT64))
        return TensorType(state.shape, UINT64), y

    def lower(self, outputs: tuple[Value, Value], state: Value) -> Iterator[Work]:
        (next_state, y), block_size = outputs, _BLOCK_SIZES[self.algorithm]
        size = y.type.nbytes // UINT32.itemsize
        blocks = ceil_div(size, block_size)
        yield launch(
            "hashing/random_bits",
            blocks + 1,
            reads={"state": state},
            writes={"next_state": next_state, "y": Pointer(y, UINT32)},
            scalars={"size": size, "blocks": blocks},
            algorithm=self.algorithm,
            block_size=block_size,
            state_size=int(state.size),
        )
