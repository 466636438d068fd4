import os

import pytest

from clbackend.runtime.diagnosis import Machine, diagnose, why_no_gpu
from clbackend.runtime.opencl.capabilities import mali_dot_product

LIBMALI = "usr/lib/aarch64-linux-gnu/libmali.so.1"
MALI_ICD = "etc/OpenCL/vendors/mali.icd"
VENDOR_KERNEL = {"dev/mali0": ""}
WORKING = {**VENDOR_KERNEL, LIBMALI: "", MALI_ICD: "libmali.so.1\n"}
RUSTICL = {"etc/OpenCL/vendors/rusticl.icd": "libRusticlOpenCL.so.1\n"}
RENDER_NODE = {"dev/dri/renderD129": ""}


def machine_with(root, files, render_driver=None, **environment):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(content)
    if render_driver:
        device = root / "sys/class/drm/renderD129/device"
        device.mkdir(parents=True)
        (device / "driver").symlink_to(f"../../../../bus/platform/drivers/{render_driver}")
    return Machine(root, environment)


@pytest.mark.parametrize(
    ("files", "driver", "environment", "fixes"),
    [
        ({}, None, {}, []),
        (RENDER_NODE, "rockchip-drm", {}, []),
        (VENDOR_KERNEL, None, {}, ["install the libmali package"]),
        ({**VENDOR_KERNEL, MALI_ICD: "libmali.so.1"}, None, {}, ["install the libmali package"]),
        ({**VENDOR_KERNEL, LIBMALI: ""}, None, {}, [f"echo /{LIBMALI} | sudo tee /{MALI_ICD}"]),
        ({**WORKING, MALI_ICD: "/usr/lib/gone/libmali.so"}, None, {}, [f"echo /{LIBMALI} | sudo tee"]),
        (WORKING, None, {}, ["must be the build for this GPU"]),
        (WORKING, None, {"OCL_ICD_VENDORS": "/opt/vendors"}, ["unset OCL_ICD_VENDORS"]),
        ({LIBMALI: ""}, None, {}, ["--device /dev/mali0"]),
        ({**RENDER_NODE, LIBMALI: ""}, "panthor", {}, ["mesa-opencl-icd", "RUSTICL_ENABLE=panfrost"]),
        ({**RENDER_NODE, **RUSTICL}, "panfrost", {"RUSTICL_ENABLE": "llvmpipe"}, ["RUSTICL_ENABLE=panfrost"]),
        ({**RENDER_NODE, **RUSTICL}, "panthor", {"RUSTICL_ENABLE": "panfrost"}, ["=panfrost,panthor"]),
        ({**RENDER_NODE, **RUSTICL}, "panthor", {"RUSTICL_ENABLE": "panthor"}, ["newer Mesa"]),
        ({**RENDER_NODE, **RUSTICL}, "panfrost", {"RUSTICL_ENABLE": "lp,panfrost:0"}, ["newer Mesa"]),
        (RUSTICL, "panthor", {"RUSTICL_ENABLE": "panthor"}, ["--device /dev/dri/renderD129"]),
        ({"dev/nvidia0": ""}, None, {}, ["nvidia.icd"]),
    ],
)
def test_each_cause_gets_its_fix(tmp_path, files, driver, environment, fixes):
    findings = diagnose(machine_with(tmp_path, files, driver, **environment))
    for finding, fix in zip(findings, fixes, strict=True):
        assert fix in finding.fix


@pytest.mark.parametrize(
    "library",
    [
        "usr/lib/libmali.so",
        "usr/lib/mali/libmali.so.1",
        "usr/lib/aarch64-linux-gnu/libmali-x11/libmali-valhall-g610-g6p0-x11-gbm.so",
        "usr/local/lib/aarch64-linux-gnu/libmali.so.1",
        "usr/lib/arm-linux-gnueabihf/mali-egl/fbdev/libmali.so",
        "opt/mali-blobs/libmali-bifrost-g52.so",
        "home/me/[blobs]/libmali.so",
    ],
)
def test_libmali_is_found_where_users_have_it(tmp_path, library):
    machine = machine_with(
        tmp_path, {**VENDOR_KERNEL, library: ""}, LD_LIBRARY_PATH="/usr/lib:/home/me/[blobs]"
    )
    assert machine.mali_libraries() == [f"/{library}"]


@pytest.mark.parametrize(
    ("name", "mesa", "start"),
    [
        ("Mali-G610 MC4 (Panfrost)", "26.1.2-1~bpo13+1", "a real"),
        ("Mali-G57 (Panfrost)", "26.2.0", "a real"),
        ("Mali-G610 (Panfrost)", "25.0.7-2", "emulated; Mesa 26.1"),
        ("Mali-G610 (Panfrost)", "25.2.0", "perhaps emulated"),
        ("Mali-G52 r1 (Panfrost)", "26.1.2", "emulated, as on every"),
        ("Mali-T860 (Panfrost)", "26.1.2", "emulated, as on every"),
    ],
)
def test_whether_mesa_has_the_real_dot_product(name, mesa, start):
    assert mali_dot_product(name, "rusticl", mesa).startswith(start)
    assert mali_dot_product(name, "ARM Platform", "3.0") is None


def test_a_node_that_the_user_may_not_open(tmp_path, monkeypatch):
    machine = machine_with(tmp_path, WORKING)
    (tmp_path / "dev/mali0").chmod(0o600)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may open anything.
    (finding,) = diagnose(machine)
    assert "may not open /dev/mali0" in finding.cause
    assert "udev" in finding.fix and "usermod -aG video" in finding.fix


def test_the_fallback_clause_has_cause_and_fix(tmp_path):
    assert why_no_gpu(Machine(tmp_path, {})) == "no OpenCL driver lists a GPU"
    clause = why_no_gpu(machine_with(tmp_path, {**VENDOR_KERNEL, LIBMALI: ""}))
    assert "no .icd file" in clause and "sudo tee" in clause
