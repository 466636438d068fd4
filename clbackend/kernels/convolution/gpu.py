"""The convolution's variants for GPUs, and the choice among their tiles."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

from clbackend.ir.sizes import Length, computed, is_free, least, reaches
from clbackend.kernels.convolution import gpu_local, gpu_registers
from clbackend.kernels.convolution.gpu_costs import ladder
from clbackend.kernels.convolution.gpu_launches import is_supported
from clbackend.kernels.convolution.task import Convolution
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Preference, Preferences, Settings, Variant
from clbackend.kernels.work import Work

VARIANTS = (*gpu_registers.VARIANTS, *gpu_local.VARIANTS)
_MOST_TRIED = 4  # The next takes over if the driver cannot run one.

# Gives work that does the same as a task and ends in a convolution; or none, where there is no such work.
AsConvolution = Callable[[Any], Sequence[Work]]


def preferences(task: Convolution, target: Target) -> list[Preference]:
    """The tile that should be fastest. A free number of pixels gets several, and each call takes one."""
    if not (target.is_gpu and is_supported(task, target)):
        return []
    offers = [*gpu_registers.offers(task, target), *gpu_local.offers(task, target)]
    if not is_free(task.pixels):
        offers.sort(key=lambda offer: offer.cost.time(task.pixels, int(target.threads)))
        return [Preference(offer.variant, offer.tile.settings) for offer in offers[:_MOST_TRIED]]
    fewest = int(max(least(task.pixels), 1))
    fastest = ladder(tuple(offer.cost for offer in offers), fewest, int(target.threads))
    chosen = computed(fastest.rung_for, task.pixels, at_least=0)
    rungs = [(offers[at], reaches(chosen, rung)) for rung, at in enumerate(fastest.positions)][::-1]
    # A free row may be too short for all of those.
    narrow = (offer for offer in offers if offer.tile.pixels == 1)
    rungs.append((min(narrow, key=lambda offer: offer.cost.time(fewest, int(target.threads))), 1))
    return [Preference(offer.variant, offer.tile.settings, pays) for offer, pays in rungs]


def borrowed(as_convolution: AsConvolution) -> tuple[list[Variant], Preferences]:
    """These variants and preferences, for another family."""

    def converted(task: Any) -> Convolution | None:
        work = as_convolution(task)
        return cast(Convolution, work[-1]) if work else None

    def adapted(variant: Variant) -> Variant:
        def emit(task: Any, target: Target, **settings: int) -> Iterator[Work]:
            *before, convolution = as_convolution(task)
            yield from (*before, *variant.emit(convolution, target, **settings))

        def settings(task: Any, target: Target) -> list[Settings]:
            return list(variant.settings(same, target)) if (same := converted(task)) else []

        def suits(task: Any, **settings: int) -> Length:
            return variant.suits(converted(task), **settings)

        return replace(variant, emit=emit, settings=settings, suits=suits)

    def preferred(task: Any, target: Target) -> list[Preference]:
        return preferences(same, target) if target.is_gpu and (same := converted(task)) else []

    return [adapted(it) for it in VARIANTS], preferred
