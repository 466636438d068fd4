"""Clang as a stand-in for the compilers of drivers that are not here."""

import re
import subprocess

from clbackend.execution.building import relay_kernel
from clbackend.runtime.opencl.programs import Programs
from clbackend.runtime.render import render

X86 = ("--target=x86_64-linux-gnu", "-march=haswell")
AVX_512 = ("--target=x86_64-linux-gnu", "-march=skylake-avx512")
ARM = ("--target=aarch64-linux-gnu",)


def compile_to_ir(source, *flags, triple="spir64"):
    """LLVM's text for OpenCL C 1.2 on a device without fp64, where a double literal is an error."""
    command = ["clang", "-x", "cl", "-cl-std=CL1.2", "-target", triple, "-O0", "-S", "-emit-llvm"]
    command += ["-Werror=implicit-function-declaration"]
    command += ["-Xclang", "-finclude-default-header", "-Xclang", "-cl-ext=-cl_khr_fp64", *flags, "-o-", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:4000]
    assert "double precision" not in done.stderr, done.stderr[:4000]
    return done.stdout


def relay_source(kernels, target):
    """The kernels in one relay, where each is a function of its own."""
    source = render([relay_kernel(tuple(dict.fromkeys(kernels)))], target)
    # PoCL makes a kernel an ordinary function too: AArch64 has no calling convention for one.
    source = re.sub(r"(__attribute__\(\((vec_type_hint|reqd).*\s+)+__kernel", "", source)
    return re.sub(
        r"__local int16 local_array.*", "__local int16 *local_array = (__local int16 *)4096;", source
    )


def compile_for_cpu(source, machine, *flags):
    command = ["clang", "-x", "cl", "-cl-std=CL1.2", "-O2", "-w", *machine, *flags, "-"]
    return subprocess.check_output(command, input=source.encode())


def frame_sizes(source, machine, folder):
    """The bytes of stack that each function takes."""
    compile_for_cpu(source, machine, "-fstack-usage", "-c", "-o", folder / "program.o")
    lines = [it.split("\t") for it in (folder / "program.su").read_text().splitlines()]
    assert {kind for _, _, kind in lines} == {"static"}
    return {name: int(size) for name, size, _ in lines}


def float_divisions(source):
    """The line and column of each `/` or `/=` that divides floats, counted from 0."""
    ir = compile_to_ir(source, "-gline-tables-only", "-gcolumn-info")
    places = {
        it[0]: it[1:] for it in re.findall(r"(?m)^(!\d+) = !DILocation\(line: (\d+), column: (\d+)", ir)
    }
    divisions = re.findall(r"= fdiv .*!dbg (!\d+)", ir)
    return sorted({(int(places[it][0]) - 1, int(places[it][1]) - 1) for it in divisions})


def rewrite_sources(monkeypatch, rewrite):
    """Pass every program through `rewrite` on its way to the driver."""
    original = Programs._text
    monkeypatch.setattr(Programs, "_text", lambda *arguments: rewrite(original(*arguments)))
