"""From what a driver says of a device to what the device can do. Each quirk stands beside its reason.

The self-test confirms each capability, and takes away one that fails.
"""

from __future__ import annotations

import platform
import re
from dataclasses import dataclass, replace

from clbackend.kernels.target import THREADS_PER_CORE, Target
from clbackend.runtime import host_cpu, pocl

_ARM_VENDOR_ID = 0x13B5
_BIFROST_MODELS = (31, 51, 52, 71, 72, 76)
_CPU_DOT_PRODUCTS = {"avx_vnni": "vnni", "avx512_vnni": "vnni", "asimddp": "neon"}
_CPU_FLOAT_PAIRS = {"avx512_bf16": "bfloat16", "asimdhp": "half"}
_AVX_512 = {"avx512f", "avx512bw", "avx512vl"}
# Patterns for a device's vendor and name.
_ADRENO = r"adreno|qualcomm"
_RADEON = r"radeon|\bgfx\d"
_RADEON_BEFORE_RDNA2 = (
    r"\b(tahiti|pitcairn|verde|oland|hainan|bonaire|kaveri|kabini|hawaii|tonga|iceland|carrizo|fiji|stoney"
    r"|polaris|vega|raven|renoir|navi1\d)"
)
_RADEON_WITH_DOT_PRODUCT = r"\bgfx(90[68a]|9[45]\w|101[12]|103\w|1[12]\w\w)\b"
# Tile-based GPUs whose local memory is ordinary cached RAM, or too small to stage through.
_MOBILE_GPUS = rf"mali|immortalis|{_ADRENO}|powervr|v3d|vivante"


@dataclass(frozen=True)
class Facts:
    """What a driver reports."""

    name: str
    vendor: str
    platform: str
    driver: str
    extensions: frozenset[str]
    compute_units: int
    max_group_size: int
    local_memory: int
    max_allocation: int
    shared_memory: bool
    kind: str = "gpu"
    vendor_id: int = 0
    argument_bytes: int = 1024
    opencl: tuple[int, ...] = (3, 0)
    nvidia_capability: tuple[int, ...] = ()
    accelerates_dot_product: bool = False  # The Khronos one, of signed bytes. Only Mesa is asked.

    def is_a(self, pattern: str) -> bool:
        return bool(re.search(pattern, f"{self.vendor} {self.name}", re.IGNORECASE))

    def has(self, *extensions: str) -> bool:
        return self.extensions.issuperset(extensions)

    @property
    def is_mesa(self) -> bool:
        return self.platform == "rusticl"

    @property
    def is_pocl(self) -> bool:
        return self.platform == pocl.PLATFORM_NAME

    @property
    def is_intels_gpu_driver(self) -> bool:
        return self.kind == "gpu" and self.platform.startswith("Intel")

    @property
    def is_amds_driver(self) -> bool:
        return self.kind == "gpu" and self.platform.startswith("AMD")


def target_of(facts: Facts, preset: str | None = None) -> Target:
    """With the preset that suits the device, unless another is named."""
    units, threads_per_unit = _occupancy(facts)
    target = Target(
        name=preset or _natural_preset(facts),
        compute_units=units,
        threads_per_unit=threads_per_unit,
        max_group_size=facts.max_group_size,
        local_memory=facts.local_memory,
        max_allocation=facts.max_allocation,
        argument_bytes=facts.argument_bytes,
        shared_memory=facts.shared_memory,
        has_fma=_has_fma(facts),
        has_native_exp2=not (facts.kind == "cpu" and facts.platform.startswith("Intel")),
        calls_bodies=facts.is_pocl and facts.kind == "cpu",
        supports_fp16=facts.has("cl_khr_fp16"),
        exact_buffers=facts.platform == "Oclgrind",
    )
    if target.is_gpu:
        return _with_gpu_capabilities(target, facts)
    return (
        _with_host_capabilities(target) if target.is_cpu and facts.is_pocl and facts.kind == "cpu" else target
    )


def mali_dot_product(name: str, platform: str, driver: str) -> str | None:
    """Whether a Mali under Mesa has the 8-bit dot product, which Mesa advertises even if it emulates it."""
    if platform != "rusticl" or not re.search(r"(Mali|Immortalis)-[A-Z]\d", name):
        return None
    if not _is_valhall(name):
        return "emulated, as on every Mali before the G57 up to Mesa 26.1 at least"
    if version_in(driver) >= (26, 1):
        return "a real instruction"
    doubt = "emulated" if version_in(driver) <= (25, 0) else "perhaps emulated, as it is up to Mesa 25.0"
    return f"{doubt}; Mesa 26.1 has the real instruction for this GPU"


def version_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def _natural_preset(facts: Facts) -> str:
    if facts.kind == "cpu":
        # The CPU kernels rely on Clang's vector builtins and on a real stack.
        return "cpu" if facts.is_pocl or facts.platform.startswith("Intel") else "generic"
    # Names vary between drivers (one calls the G610 Mali-LODX), so the vendor counts too.
    if facts.vendor_id == _ARM_VENDOR_ID or facts.is_a(_MOBILE_GPUS):
        return "mali"
    return "gpu" if facts.kind == "gpu" else "generic"


def _occupancy(facts: Facts) -> tuple[int, int]:
    """The compute units, and the work-items that fill one."""
    if facts.is_intels_gpu_driver:
        # It counts execution units, each of which keeps about 8 threads of 8 lanes.
        return facts.compute_units, 64
    if facts.is_a(_ADRENO):
        # Older Freedreno reports 9999, so assume a small Adreno. A unit runs waves of 64 or 128.
        return 2 if facts.compute_units == 9999 else facts.compute_units, 2 * THREADS_PER_CORE
    return facts.compute_units, THREADS_PER_CORE


def _has_fma(facts: Facts) -> bool:
    # These have no fused instruction, and Midgard's is not exact. The self-test finds any others.
    if facts.platform == "Oclgrind" or facts.is_a(rf"{_ADRENO}|v3d|vivante|Mali-T\d"):
        return False
    return not (facts.is_mesa and facts.is_a(f"llvmpipe|{_RADEON_BEFORE_RDNA2}"))


def _with_gpu_capabilities(target: Target, facts: Facts) -> Target:
    dot_product, (sub_group, shuffle) = _dot_product(facts), _sub_group(facts)
    # The Khronos functions are declared from OpenCL C 2.0 on, except for Mesa's dot product.
    needs_new_language = shuffle == "khr" or (dot_product == "khr" and not (facts.is_mesa or facts.is_pocl))
    return replace(
        target,
        vendor_registers=_registers(facts),
        # NVIDIA's assembler otherwise saves registers by waiting for each load before it starts the next.
        asks_for_registers=bool(facts.nvidia_capability),
        # Mesa would trace a pointer back to its buffer, and add up every step again. Intel's compiler needs
        # that trace, to use addresses of 32 bits.
        steps_addresses=facts.is_mesa,
        traces_pointers=facts.is_intels_gpu_driver,
        dot_product=dot_product,
        multiplies_matrices=facts.nvidia_capability >= (8, 0),
        sub_group=sub_group,
        shuffle=shuffle,
        opencl_c="3.0" if needs_new_language and facts.opencl >= (3, 0) else "1.2",
    )


def _registers(facts: Facts) -> int | None:
    if facts.nvidia_capability:
        return 168 if facts.nvidia_capability >= (3, 5) else 63  # With more, a unit holds too few groups.
    if facts.is_intels_gpu_driver:
        return 120  # Of 128, some hold the kernel's arguments.
    return 256 if facts.is_a(_RADEON) else None


def _dot_product(facts: Facts) -> str | None:
    # Mesa lists the extension everywhere. Its emulation costs more than our sums in float.
    if facts.is_mesa and not facts.accelerates_dot_product:
        return None
    if facts.has("cl_arm_integer_dot_product_int8"):
        return "arm"
    if facts.nvidia_capability:
        return "nvidia" if facts.nvidia_capability >= (6, 1) else None
    if facts.is_amds_driver:
        return "amd" if facts.is_a(_RADEON_WITH_DOT_PRODUCT) else None
    if facts.has("cl_khr_integer_dot_product"):
        return "khr"
    # Drivers of 2022 list no extension, but make dp4a of plain C. It came with Xe, which has no unit for
    # motion estimation.
    if facts.is_intels_gpu_driver and not facts.has("cl_intel_motion_estimation"):
        return "plain"
    return None


def _sub_group(facts: Facts) -> tuple[int, str | None]:
    """A width, and whose shuffle to use. Real sub-groups may be wider: a mask below the width still works."""
    # PoCL makes a barrier of each shuffle, and takes minutes to compile many of those.
    if facts.is_pocl:
        return 1, None
    if facts.nvidia_capability:
        return 32, "nvidia"
    if facts.has("cl_intel_subgroups", "cl_intel_required_subgroup_size"):
        # The narrowest leaves a work-item 128 registers. GPUs with 2D block reads begin at 16.
        return 16 if facts.has("cl_intel_subgroup_2d_block_io") else 8, "intel"
    if facts.is_amds_driver and facts.is_a(r"\bgfx([89]\w\w|1\d\w\w)\b"):
        return 32, "amd"
    if facts.has("cl_khr_subgroup_shuffle") and facts.opencl >= (3, 0):
        # No query gives the width before a kernel is built, so only known hardware has one.
        if _is_valhall(facts.name):
            return 16, "khr"
        if facts.is_a(_RADEON):
            return 32, "khr"
        if facts.is_mesa and facts.is_a("intel|llvmpipe"):
            return 4 if facts.kind == "cpu" else 8, "khr"
    return 1, None


def _is_valhall(name: str) -> bool:
    """Or a later Mali."""
    model = re.search(r"(?:Mali|Immortalis)-G(\d+)", name)
    return model is not None and int(model[1]) not in _BIFROST_MODELS


def _with_host_capabilities(target: Target) -> Target:
    features = set(host_cpu.features())
    has_avx_512 = features >= _AVX_512
    if not has_avx_512:
        features -= {"avx512_vnni", "avx512_bf16"}
    if platform.machine() != "aarch64":
        features -= {"asimddp", "asimdhp"}
    dot_products = [flag for flag in _CPU_DOT_PRODUCTS if flag in features]
    float_pairs = [flag for flag in _CPU_FLOAT_PAIRS if flag in features]
    return replace(
        target,
        dot_product=_CPU_DOT_PRODUCTS[dot_products[0]] if dot_products else None,
        float_pairs=_CPU_FLOAT_PAIRS[float_pairs[0]] if float_pairs else None,
        cpu_flags=(*dot_products, *float_pairs),
        vector_lanes=16 if has_avx_512 else 8,
        multiplies_from_memory="avx2" in features,
        relays=True,
    )
