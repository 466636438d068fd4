import logging
from dataclasses import replace
from types import SimpleNamespace

import pytest

import clbackend as clb
from clbackend.runtime.opencl import devices, selection, self_test
from clbackend.runtime.opencl.devices import Device, _rank
from clbackend.runtime.opencl.named_devices import NAMED_DEVICES


@pytest.fixture
def cpu(monkeypatch):
    """The machine as if PoCL's CPU were its only device."""
    device = next(it for it in clb.devices() if it.is_pocl)
    monkeypatch.delenv("CLBACKEND_DEVICE", raising=False)
    monkeypatch.setattr(selection, "devices", lambda: [device])
    selection.warn_once.cache_clear()
    return device


def test_every_way_to_name_a_device(cpu):
    for name in (None, "cpu", " CPU ", "pocl", "portable", cpu.selector, cpu.name[2:], cpu, cpu.handle):
        assert clb.Context(name).device == cpu


def test_the_argument_overrides_the_environment(cpu, monkeypatch):
    monkeypatch.setenv("CLBACKEND_DEVICE", "no such thing")
    assert clb.Context("cpu").device == cpu
    with pytest.raises(clb.DeviceError, match="no such thing"):
        clb.Context()


@pytest.mark.parametrize("name", ["gpu", "9:9", "Mali"])
def test_a_missing_device_is_an_error_that_lists_the_others(cpu, name):
    with pytest.raises(clb.DeviceError, match=f"matches '{name}'.*available: {cpu.selector}"):
        clb.Context(name)


@pytest.mark.parametrize("name", [0, "", " "])
def test_what_names_no_device_is_refused(cpu, name):
    with pytest.raises(clb.DeviceError, match="must be a name"):
        clb.Context(name)


def test_the_fallback_is_logged_once_with_its_reason(cpu, monkeypatch, caplog):
    monkeypatch.setattr(selection, "why_no_gpu", lambda: "of the reason")
    with caplog.at_level(logging.WARNING, "clbackend"):
        clb.Context("cpu")
        assert not caplog.messages
        clb.Context()
        clb.Context()
    assert caplog.messages == [f"clbackend: using the CPU, {cpu}, because of the reason"]


def test_a_broken_gpu_is_passed_over_unless_it_was_asked_for(cpu, monkeypatch, caplog):
    gpu = replace(cpu, name="Broken", kind="gpu", handle=SimpleNamespace(available=False))
    monkeypatch.setattr(selection, "devices", lambda: [gpu, cpu])
    assert clb.Context().device == cpu
    assert "Broken: its driver reports it unavailable" in caplog.text
    with pytest.raises(clb.DeviceError, match="Broken"):
        clb.Context("gpu")


def test_a_driver_of_opencl_1_1_is_refused_for_that(cpu):
    handle = SimpleNamespace(available=True, compiler_available=True, version="OpenCL 1.1 Mesa 25.0.7")
    with pytest.raises(clb.DeviceError, match=r"older than OpenCL 1\.2"):
        clb.Context(replace(cpu, handle=handle))


def test_with_no_device_the_error_says_what_to_install(cpu, monkeypatch):
    monkeypatch.setattr(selection, "devices", list)
    with pytest.raises(clb.DeviceError, match="pocl-opencl-icd"):
        clb.Context()


def test_pocl_without_a_linker_is_refused_before_it_aborts(cpu, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CLBACKEND_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(self_test, "_verdicts", {})
    with pytest.raises(clb.DeviceError, match="binutils"):
        clb.Context("pocl")


def test_devices_are_ranked(cpu, monkeypatch):
    def gpu(name, megahertz, **changes):
        facts = replace(NAMED_DEVICES[name], **changes)
        handle = SimpleNamespace(facts=facts, max_clock_frequency=megahertz)
        return Device(facts.name, "gpu", facts.platform, "", "", handle)

    monkeypatch.setattr(devices, "reported_by", lambda device: device.handle.facts)
    best_first = [
        gpu("h100", 2505, compute_units=76),  # An RTX 4080, and the same through PoCL.
        gpu("h100", 2505, compute_units=76, platform=cpu.platform),
        gpu("h100", 1500, compute_units=76),
        gpu("a770", 2450, compute_units=128),  # An Arc A380, which counts execution units.
        gpu("n100", 1300, compute_units=96),
        gpu("adreno740", 680, compute_units=9999),
        gpu("g610", 0),
        gpu("g610", 0, compute_units=1),
        replace(cpu, driver="10.0"),
        replace(cpu, driver="3.1+debian"),
        replace(cpu, driver="3.0-rc2"),
        replace(cpu, platform="rusticl", driver="25.0"),
    ]
    assert sorted(best_first[1::2] + best_first[::2], key=_rank) == best_first
