"""The CPU's kernels run on threads whose stack may be as small as 128 KiB."""

import sys
from dataclasses import replace

import pytest

from clbackend.kernels.target import Target
from tests.drivers.clang import ARM, AVX_512, X86, frame_sizes, relay_source
from tests.drivers.trials import trials
from tests.support.elsewhere import check_elsewhere
from tests.support.weighted import WeightedCases, window

MOST_FRAME_BYTES = 16 * 1024


def deep_layers():
    """Each stages hundreds of KiB."""
    cases, same = WeightedCases(), window(dilation=(1, 1))
    cases.layer("CONV_2D", "float32", (1, 14, 14, 256), (64, 3, 3, 256), **same)
    cases.layer("CONV_2D", "int8", (1, 3, 2, 60_000), (16, 1, 1, 60_000), **same)
    cases.layer("CONV_2D", "float32", (1, 3, 2, 20_001), (16, 1, 1, 20_001), **same)
    return cases


def test_deep_layers_run_on_a_small_stack(tmp_path, monkeypatch):
    monkeypatch.setenv("CLBACKEND_TARGET", "cpu")
    python = ["sh", "-c", 'ulimit -s 256 && exec "$@"', "sh", sys.executable]
    plan = check_elsewhere(python, {"deep": deep_layers()}, tmp_path)["deep"]
    assert "winograd" in plan and "portable" not in plan


@pytest.mark.drivers
@pytest.mark.parametrize("machine", [X86, AVX_512, ARM], ids=["x86", "avx-512", "arm"])
def test_no_kernel_has_a_large_frame(machine, tmp_path):
    plain = Target("cpu", local_memory=2**20, vector_lanes=16 if machine == AVX_512 else 8)
    target = replace(plain, dot_product="neon" if machine == ARM else "vnni")
    kernels = [kernel for each in (target, plain) for it in trials(each) for kernel in it.kernels]
    frames = frame_sizes(relay_source(kernels, target), machine, tmp_path)
    assert len(frames) > len(set(kernels))
    assert {name: size for name, size in frames.items() if size > MOST_FRAME_BYTES} == {}
