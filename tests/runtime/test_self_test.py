"""Devices that compute wrongly, imitated by changing the source that the self-test's kernel is built from."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import clbackend as clb
from clbackend.api import context as context_module
from clbackend.api.context import engine_of
from clbackend.api.network import Network
from clbackend.runtime.opencl import programs, selection, self_test
from clbackend.runtime.opencl.building import BuildError
from clbackend.runtime.opencl.targets import target_for
from tests.support.builder import ModelBuilder


@pytest.fixture
def miscompile(monkeypatch, tmp_path):
    """Call it with a change to make in every source."""
    monkeypatch.setenv("CLBACKEND_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(self_test, "_verdicts", {})
    selection.warn_once.cache_clear()
    render = programs.render

    def miscompile(old, new):
        monkeypatch.setattr(programs, "render", lambda *arguments: render(*arguments).replace(old, new))

    return miscompile


def test_wrong_vector_functions_give_way_to_the_portable_kernels_and_that_is_remembered(
    miscompile, monkeypatch, caplog
):
    miscompile("exp(x)", "exp(sizeof(x) > 4 ? -x : x)")
    assert clb.Context("pocl", "mali").target == "generic"
    assert "it fails the self-test of exp" in caplog.text
    self_test._verdicts.clear()  # As in a new process.
    monkeypatch.delattr(self_test, "_run")
    assert clb.Context("pocl", "mali").target == "generic"


def test_a_wrong_dot_product_costs_only_the_dot_product(miscompile, monkeypatch):
    miscompile("a.s3 * b.s3", "a.s3 * b.s2")
    monkeypatch.setattr(selection, "target_for", lambda *it: replace(target_for(*it), dot_product="plain"))
    target = engine_of(clb.Context("pocl", "mali")).target
    assert (target.name, target.dot_product) == ("mali", None)


def test_a_device_that_rounds_wrongly_in_any_kernel_is_refused(miscompile):
    miscompile("x * y + y", "fma(x, y, y)")
    with pytest.raises(clb.DeviceError, match="fails the self-test of separate rounding"):
        clb.Context("pocl", "generic")


def test_a_failed_build_is_not_remembered(miscompile, monkeypatch):
    def refuse(*_):
        raise BuildError("out of memory")

    with monkeypatch.context() as patch, pytest.raises(clb.DeviceError, match="out of memory"):
        patch.setattr(programs.Programs, "get", refuse)
        clb.Context("pocl", "generic")
    assert clb.tensor(np.int8([1]), context=clb.Context("pocl", "generic")).numpy() == 1


@pytest.mark.parametrize(("worse_passes", "chosen"), [("cpu", "worse"), ("generic", "better")])
def test_a_device_that_keeps_its_kernels_is_preferred(monkeypatch, caplog, worse_passes, chosen):
    def failed_check(device, context, target):
        passes = {"better": "generic", "worse": worse_passes}[device.name]
        return "" if target.name == passes else "floor"

    real = clb.Context("pocl").device
    monkeypatch.delenv("CLBACKEND_DEVICE", raising=False)
    monkeypatch.setattr(selection, "devices", lambda: [replace(real, name=it) for it in ("better", "worse")])
    monkeypatch.setattr(selection, "failed_check", failed_check)
    with caplog.at_level(logging.WARNING, "clbackend"):
        assert clb.Context().device.name == chosen
    assert "better: it fails the self-test of floor" in caplog.text


@pytest.mark.parametrize(
    ("claim", "check"),
    [({"dot_product": "arm"}, "dot product"), ({"sub_group": 4, "shuffle": "khr"}, "sub-groups")],
)
def test_a_capability_that_is_only_claimed_costs_only_itself(miscompile, monkeypatch, caplog, claim, check):
    miscompile("sub_group_shuffle_xor(value, mask)", "value")
    monkeypatch.setattr(selection, "target_for", lambda *it: replace(target_for(*it), **claim))
    context = clb.Context("pocl", "mali")
    assert engine_of(context).target == target_for(context.device, "mali")
    assert f"fails the self-test of {check}" in caplog.text


def test_a_compiler_that_fuses_nothing_has_no_real_fma(miscompile, caplog):
    miscompile("FP_CONTRACT ON", "FP_CONTRACT OFF")
    context = clb.Context("pocl", "mali")
    assert engine_of(context).target == replace(target_for(context.device, "mali"), has_fma=False)
    assert "fails the self-test of fma as an instruction" in caplog.text


@pytest.mark.parametrize("is_faulty", [False, True])
def test_a_first_load_is_compiled_beside_the_test_and_heeds_it(miscompile, monkeypatch, is_faulty):
    model = ModelBuilder()
    x, y = model.input((64,), np.float32), model.tensor((64,), np.float32)
    model.op("EXP", [x], [y])
    model.output(y)
    if is_faulty:
        miscompile("exp(x)", "exp(sizeof(x) > 4 ? -x : x)")
    monkeypatch.setenv("CLBACKEND_DEVICE", "pocl")
    monkeypatch.setenv("CLBACKEND_TARGET", "mali")
    monkeypatch.setattr(context_module, "_default", None)
    verdicts_at_each_try, on = [], Network.on
    monkeypatch.setattr(
        Network, "on", lambda *given: verdicts_at_each_try.append(len(self_test._verdicts)) or on(*given)
    )
    loaded = clb.load(model.build())
    assert verdicts_at_each_try[0] == 0 and len(verdicts_at_each_try) == 1 + is_faulty and self_test._verdicts
    assert loaded.context is clb.default_context()
    assert loaded.context.target == ("generic" if is_faulty else "mali")
    np.testing.assert_allclose(loaded(np.ones(64, np.float32))[0], np.e, 1e-5)
