"""What the drivers of some GPUs report, so that one can plan for a GPU that is not here.

Mesa's come from its stand-ins for those GPUs, and the others from their makers' specifications. Of the
extensions, only those that decide a capability are listed.
"""

from __future__ import annotations

from clbackend.runtime.opencl.capabilities import Facts

_KIB, _GIB = 2**10, 2**30
_MESA = frozenset({"cl_khr_fp16", "cl_khr_integer_dot_product"})
_INTEL = frozenset({"cl_khr_fp16", "cl_intel_subgroups", "cl_intel_required_subgroup_size"})

NAMED_DEVICES = {
    "g610": Facts(
        name="Mali-G610 MC4 (Panfrost)",
        vendor="Arm",
        platform="rusticl",
        driver="26.1.6",
        extensions=_MESA,
        compute_units=4,
        max_group_size=256,
        local_memory=32 * _KIB,
        max_allocation=2 * _GIB - 1,
        shared_memory=True,
        argument_bytes=4 * _KIB,
        accelerates_dot_product=True,
    ),
    "adreno740": Facts(
        name="FD740",
        vendor="Qualcomm",
        platform="rusticl",
        driver="26.1.6",
        extensions=_MESA,
        compute_units=6,
        max_group_size=1024,
        local_memory=32 * _KIB,
        max_allocation=2 * _GIB - 1,
        shared_memory=True,
        argument_bytes=4 * _KIB,
    ),
    "n100": Facts(
        name="Intel(R) Graphics [0x46d1]",
        vendor="Intel(R) Corporation",
        platform="Intel(R) OpenCL HD Graphics",
        driver="22.43.24595",
        extensions=_INTEL,
        compute_units=24,
        max_group_size=512,
        local_memory=64 * _KIB,
        max_allocation=4 * _GIB - 8 * _KIB,
        shared_memory=True,
    ),
    "a770": Facts(
        name="Intel(R) Arc(TM) A770 Graphics",
        vendor="Intel(R) Corporation",
        platform="Intel(R) OpenCL HD Graphics",
        driver="22.43.24595",
        extensions=_INTEL,
        compute_units=512,
        max_group_size=1024,
        local_memory=64 * _KIB,
        max_allocation=4 * _GIB - 8 * _KIB,
        shared_memory=False,
    ),
    "h100": Facts(
        name="NVIDIA H100 80GB HBM3",
        vendor="NVIDIA Corporation",
        platform="NVIDIA CUDA",
        driver="535.261.03",
        extensions=frozenset({"cl_nv_device_attribute_query"}),
        compute_units=132,
        max_group_size=1024,
        local_memory=48 * _KIB,
        max_allocation=20 * _GIB,
        shared_memory=False,
        argument_bytes=32764,
        nvidia_capability=(9, 0),
    ),
    # An RX 7900 XTX, of RDNA 3. AMD's driver counts its 96 compute units in pairs.
    "rx7900": Facts(
        name="gfx1100",
        vendor="Advanced Micro Devices, Inc.",
        platform="AMD Accelerated Parallel Processing",
        driver="3614.0 (HSA1.1,LC)",
        extensions=frozenset({"cl_khr_fp16"}),
        compute_units=48,
        max_group_size=256,
        local_memory=64 * _KIB,
        max_allocation=20 * _GIB,
        shared_memory=False,
        opencl=(2, 0),
    ),
}
