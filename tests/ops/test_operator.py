"""An operator's class becomes a record at its first use."""

import dataclasses

import pytest

from clbackend import records
from clbackend.ops.densify import Densify


def test_a_first_use_that_is_interrupted_leaves_the_class_usable(monkeypatch):
    class Base(Densify, kw_only=True):
        scale: float = 1.0

    class Derived(Base):
        axis: int

    def interrupted(*arguments, **options):
        dataclasses.dataclass(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        Densify()
        patch.setattr(records, "dataclass", interrupted)
        Derived(1)
    assert {Derived(1, scale=2.0): "found"}.get(Derived(1, scale=2.0)) == "found"
    assert Derived(1) != Derived(2)
    assert repr(Derived(1)).endswith("Derived(scale=1.0, axis=1)")
