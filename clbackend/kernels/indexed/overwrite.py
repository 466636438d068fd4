"""Laying one tensor over a part of another, at a corner that only the device knows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clbackend.ir.sizes import Length, common_divisor, is_free
from clbackend.ir.values import INT32, DType, TensorType, Value, dense_strides
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Task, Variant, register
from clbackend.kernels.work import Pointer, Work, launch
from clbackend.threads import cached_property


@dataclass(frozen=True, eq=False)
class Overwrite(Task):
    """`y` has contents already. Each of `starts` is clamped, so that `update` lies within it."""

    family = "overwrite"
    y: Value
    update: Value
    starts: Value
    log: tuple[Value, ...] = ()  # The words that it replaces, and their places.

    @property
    def reads(self) -> Sequence[Value]:
        return [self.update, self.starts]

    @property
    def writes(self) -> Sequence[Value]:
        return [self.y, *self.log]

    @property
    def signature(self) -> str:
        return f"{self.word} {self.words}"

    @cached_property
    def rooms(self) -> list[Length]:
        """How far the update can move along each axis, except the last ones that it fills: a *row*."""
        rooms = [whole - part for part, whole in zip(self.update.shape, self.y.shape, strict=True)]
        while rooms and not is_free(rooms[-1]) and not rooms[-1]:
            rooms.pop()
        return rooms

    @property
    def row_bytes(self) -> Length:
        return math.prod(self.y.shape[len(self.rooms) :]) * self.y.dtype.itemsize

    @property
    def word(self) -> DType:
        return np.dtype(f"u{common_divisor(8, self.row_bytes)}")

    @property
    def words(self) -> Length:
        return math.prod(self.update.shape[: len(self.rooms)]) * (self.row_bytes // self.word.itemsize)

    def bytes_used(self, value: Value) -> Length:
        return (self.update if value is self.y else value).type.nbytes

    def undoably(self, refused: Value) -> tuple[Work, Work]:
        """The same with a log, and the work that takes it back if `refused` is set."""
        saved, places = (Value(TensorType((self.words,), it)) for it in (self.word, INT32))
        reads = {"refused": refused, "saved": saved, "places": places}
        undo = launch("indexed/restore", self.words, reads=reads, writes={"y": Pointer(self.y, self.word)})
        return replace(self, log=(saved, places)), undo


def _word_by_word(task: Overwrite, target: Target) -> Iterator[Work]:
    rank, word = len(task.rooms), task.word
    scalars = {"width": (width := task.row_bytes // word.itemsize)}
    for axis, stride in enumerate(dense_strides(task.y.shape[:rank])):
        scalars |= {f"room{axis}": task.rooms[axis], f"length{axis}": task.update.shape[axis]}
        scalars[f"stride{axis}"] = stride * width
    yield launch(
        "indexed/update_slice",
        task.words,
        reads={"update": Pointer(task.update, word), "starts": task.starts},
        writes={"y": Pointer(task.y, word), **dict(zip(("saved", "places"), task.log, strict=False))},
        scalars=scalars,
        rank=rank,
    )


register(Overwrite, Variant("portable", _word_by_word))
