"""Tuned variants."""

from clbackend.kernels.variants import Variant

VARIANTS: tuple[Variant, ...] = ()
