"""What kernels may assume about the device that they are generated for."""

from __future__ import annotations

from dataclasses import dataclass

TARGET_NAMES = ("cpu", "mali", "gpu", "generic")


@dataclass(frozen=True)
class Target:
    name: str = "generic"
    compute_units: int = 1
    max_group_size: int = 256
    local_memory: int = 16 * 1024
    max_allocation: int = 2**31
    shared_memory: bool = False
    # The 4-way 8-bit dot product: "arm", "khr" or "nvidia" on GPUs, "vnni" or "neon" on CPUs.
    dot_product: str | None = None
    cpu_flags: tuple[str, ...] = ()  # Which of those the host has, as Linux names them.
    vector_lanes: int = 8  # Of 32 bits, in one of a CPU's sums. 16 means AVX-512, which has 32 registers too.
    # Whether a plan may run as one launch, whose work-items wait for each other: a relay.
    relays: bool = False
    supports_fp16: bool = False
    # Whether the user allowed float16 arithmetic for this model.
    use_fp16: bool = False
    # Give every tensor a buffer of its own exact size, so that a checking driver sees each stray access.
    exact_buffers: bool = False
