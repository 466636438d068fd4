"""The convolution family's task."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from clbackend.ir.sizes import Length
from clbackend.ir.values import Value
from clbackend.kernels.filtering import Filtering, largest_magnitude_sum
from clbackend.kernels.variants import tuning_key
from clbackend.kernels.work import Pointer
from clbackend.threads import cached_property


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Filtering):
    """Weights are [filters, rows.taps, columns.taps, depth], and `x` has `groups * depth` channels.

    A product with a constant matrix has windows of `Window(1, 1)`, and one image for each row.
    With `transposed`, input i and tap j add into output `i * stride - before + j`, and dilation is 1.
    """

    family = "convolution"
    depth: int
    groups: int = 1
    transposed: bool = False
    # Where `y` has further channels, which others write: how many it has in all, and the first that is ours.
    y_channels: Length = 0
    first_channel: Length = 0
    # [filters, blocks]: the products of each block of the depth are scaled, and the sum is a float.
    # Only the GPU variants take this or `is_paired`, from the families that borrow them.
    block_scales: Value | None = None
    row_scales: Value | None = None  # [blocks, pixels]: those of `x`, which scale the same products.

    @property
    def pitch(self) -> Length:
        """The elements from one pixel of `y` to the next."""
        return self.y_channels or self.channels

    @property
    def destination(self) -> Pointer:
        return Pointer(self.y, self.y.dtype, self.first_channel)

    @property
    def block_size(self) -> int:
        return self.depth // int(self.block_scales.shape[1]) if self.block_scales else 0

    @property
    def is_pointwise(self) -> bool:
        return self.rows.is_identity and self.columns.is_identity

    @property
    def reaches_padding(self) -> bool:
        return self.transposed or super().reaches_padding

    @property
    def phases(self) -> int:
        """A transposed convolution is one small ordinary one for each position within the stride."""
        return self.rows.stride * self.columns.stride if self.transposed else 1

    @cached_property
    def largest_magnitude_sum(self) -> int:
        """For constant weights."""
        return largest_magnitude_sum(self.weights.data.reshape(self.filters, -1), self.weights_zero, (1,))

    @property
    def tap_order(self) -> Hashable:
        """Stands for the order in which the kernels visit the taps, which layouts follow."""
        windows = (self.rows, self.columns) if self.transposed else ()
        return self.groups, *((it.stride, int(it.before % it.stride)) for it in windows)

    @property
    def multiply_adds(self) -> Length:
        return self.pixels * self.filters * self.taps * self.depth // self.phases

    @property
    def signature(self) -> str:
        direction = " transposed" if self.transposed else ""
        return f"{super().signature} depth={self.depth} groups={self.groups}{direction}"

    def former_keys(self) -> Iterator[str]:
        return (tuning_key(replace(self, filters=int(layer.filters))) for layer in self.joins)
