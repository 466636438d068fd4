import os

import pytest

from clbackend.runtime.diagnosis import diagnose, why_no_gpu
from clbackend.runtime.machine import Machine
from clbackend.runtime.opencl.capabilities import mali_dot_product

LIBMALI = "usr/lib/aarch64-linux-gnu/libmali.so.1"
MALI_ICD = "etc/OpenCL/vendors/mali.icd"
VENDOR_KERNEL = {"dev/mali0": ""}
WORKING = {**VENDOR_KERNEL, LIBMALI: "", MALI_ICD: "libmali.so.1\n"}
RUSTICL = {"etc/OpenCL/vendors/rusticl.icd": "libRusticlOpenCL.so.1\n"}
NVIDIA = {"dev/nvidia0": "", "usr/lib/x86_64-linux-gnu/libnvidia-opencl.so.1": ""}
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
        ({"dev/nvidia0": ""}, None, {}, ["NVIDIA_DRIVER_CAPABILITIES"]),
        (NVIDIA, "nvidia", {}, ["nvidia.icd; or, without root, export OCL_ICD_FILENAMES="]),
        (NVIDIA, None, {"OCL_ICD_FILENAMES": "libnvidia-opencl.so.1"}, ["nvidia-smi"]),
        ({"sys/bus/pci/drivers/nvidia/0000:01:00.0": ""}, None, {}, ["--gpus all", "nvidia-opencl-icd"]),
        ({**RENDER_NODE, **RUSTICL}, "nouveau", {}, ["=nouveau; or use NVIDIA's own driver"]),
        (RENDER_NODE, "i915", {}, ["intel-opencl-icd", "RUSTICL_ENABLE=iris"]),
        ({**RENDER_NODE, **RUSTICL}, "xe", {"RUSTICL_ENABLE": "iris"}, ["newer Mesa"]),
        (RENDER_NODE, "amdgpu", {}, ["rocm-opencl-icd", "RUSTICL_ENABLE=radeonsi"]),
        ({**RENDER_NODE, **RUSTICL}, "amdgpu", {"RUSTICL_ENABLE": "iris:0"}, ["=radeonsi,iris:0"]),
        (RUSTICL, "amdgpu", {"RUSTICL_ENABLE": "radeonsi"}, ["--device /dev/dri/renderD129"]),
        (RENDER_NODE, "msm_dpu", {}, ["mesa-opencl-icd", "RUSTICL_ENABLE=freedreno"]),
        ({"dev/kgsl-3d0": ""}, None, {}, ["board's vendor"]),
        (RENDER_NODE, "v3d", {}, ["mesa-opencl-icd", "RUSTICL_ENABLE=v3d"]),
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


@pytest.mark.parametrize(
    ("driver", "name"),
    [
        ("i915", "Intel(R) OpenCL Graphics Intel(R) Arc(TM) A380 Graphics"),
        ("amdgpu", "AMD Accelerated Parallel Processing gfx1100"),
        ("msm_dpu", "rusticl FD740"),
        ("v3d", "rusticl V3D 7.1.10.2"),
        ("panthor", "rusticl Mali-G610 (Panfrost)"),
    ],
)
def test_only_the_gpus_that_are_not_listed_are_explained(tmp_path, driver, name):
    machine = machine_with(tmp_path, {**NVIDIA, **RENDER_NODE}, driver)
    (finding,) = diagnose(machine, [name])
    assert "nvidia.icd" in finding.fix
    assert not diagnose(machine, [name, "NVIDIA CUDA NVIDIA GeForce RTX 4080"])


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
