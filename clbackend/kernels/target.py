"""What kernels may assume about the device that they are generated for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from clbackend.errors import UnsupportedError
from clbackend.ir.sizes import Length


class Preset(NamedTuple):
    is_cpu: bool = False
    is_gpu: bool = False
    has_fast_local_memory: bool = False
    registers: int = 64


PRESETS = {
    "cpu": Preset(is_cpu=True),
    "mali": Preset(is_gpu=True),
    "gpu": Preset(is_gpu=True, has_fast_local_memory=True, registers=128),
    "generic": Preset(),
}
TARGET_NAMES = tuple(PRESETS)
PRECISIONS = ("fp32", "fp16", "bf16")
# A core hides the latency of memory only while it has hundreds of work-items to switch between.
THREADS_PER_CORE = 512


@dataclass(frozen=True)
class Target:
    """Variants and templates ask for a capability. The name of its preset is for users and their files."""

    name: str = "generic"
    compute_units: Length = 1  # Free while a CPU's compilation is to serve any number of cores.
    threads_per_unit: int = THREADS_PER_CORE
    max_group_size: int = 256
    local_memory: int = 16 * 1024
    max_allocation: int = 2**31
    argument_bytes: int = 1024  # Of all of one kernel's arguments.
    shared_memory: bool = False
    vendor_registers: int | None = None  # Where they differ from the preset's.
    # Whether the compiler must be told to use them, and then not be told the size of a work-group.
    asks_for_registers: bool = False
    # Whether `fma` is an instruction. It is exact everywhere, but an emulation costs hundreds.
    has_fma: bool = True
    has_native_exp2: bool = True  # Whether a GPU's is close enough for a softmax.
    # Whether to step through memory by adding integers to addresses, rather than counts to pointers.
    steps_addresses: bool = False
    # Whether an address takes only 32 bits if the compiler can trace it to an argument, and not round a loop.
    traces_pointers: bool = False
    # So many consecutive local ids can pass values to each other, by `fn.sub_group.exchange`.
    sub_group: int = 1
    shuffle: str | None = None  # Whose instruction does that: "nvidia", "intel", "amd" or "khr".
    # The 4-way 8-bit dot product: "arm", "khr", "nvidia", "amd" or "plain" on GPUs, "vnni" or "neon" on CPUs.
    dot_product: str | None = None
    multiplies_matrices: bool = False  # Whether 32 work-items can multiply two of bytes in one instruction.
    float_pairs: str | None = None  # The floats that a CPU multiplies two to a lane: "bfloat16" or "half".
    cpu_flags: tuple[str, ...] = ()  # Which instructions for those two the host has, as Linux names them.
    vector_lanes: int = 8  # Of 32 bits, in one of a CPU's sums. 16 means AVX-512, which has 32 registers too.
    multiplies_from_memory: bool = False  # Whether a CPU's multiply-add can load an operand, as x86's does.
    # Whether a plan may run as one launch, whose work-items wait for each other: a relay.
    relays: bool = False
    # Whether a kernel without work-groups calls its body. PoCL would otherwise copy it into three loops over
    # work-items and try to vectorise each, which takes most of a build.
    calls_bodies: bool = False
    supports_fp16: bool = False
    # Whether the user allowed float16 arithmetic for this model, or products in bfloat16.
    use_fp16: bool = False
    use_bf16: bool = False
    # Give every tensor a buffer of its own exact size, so that a checking driver sees each stray access.
    exact_buffers: bool = False
    opencl_c: str = "1.2"  # Kernels are written in that. Building them as "3.0" unlocks some extensions.

    def with_precision(self, precision: str, device_name: str) -> Target:
        if precision not in PRECISIONS:
            raise UnsupportedError(f'precision must be "fp32", "fp16" or "bf16", not {precision!r}')
        if precision == "fp16" and not (self.supports_fp16 or self.float_pairs == "half"):
            hidden = "" if self.is_cpu else "; Mesa 25.0 hides it without RUSTICL_FEATURES=fp16"
            raise UnsupportedError(f'precision="fp16" needs cl_khr_fp16, which {device_name} lacks{hidden}')
        if precision == "bf16" and self.float_pairs != "bfloat16":
            raise UnsupportedError(
                f'precision="bf16" needs a CPU with AVX512_BF16, which {device_name} lacks'
            )
        return replace(self, use_fp16=precision == "fp16", use_bf16=precision == "bf16")

    @property
    def build_options(self) -> str:
        registers = f" -cl-nv-maxrregcount={self.registers}" if self.asks_for_registers else ""
        return f"-cl-std=CL{self.opencl_c} -w{registers}"

    @property
    def is_cpu(self) -> bool:
        """Whether kernels have Clang's vector builtins, a real stack, and no watchdog."""
        return PRESETS[self.name].is_cpu

    @property
    def is_gpu(self) -> bool:
        return PRESETS[self.name].is_gpu

    @property
    def has_fast_local_memory(self) -> bool:
        return PRESETS[self.name].has_fast_local_memory

    @property
    def registers(self) -> int:
        """How many, of 32 bits, a work-item may use without spilling."""
        return self.vendor_registers or PRESETS[self.name].registers

    @property
    def has_spare_registers(self) -> bool:
        """Whether a work-item can start many loads before it needs them."""
        return self.registers > Preset().registers

    @property
    def threads(self) -> Length:
        """The work-items that fill the device."""
        return self.compute_units * self.threads_per_unit
