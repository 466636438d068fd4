"""Clang as a stand-in for the compilers of drivers that are not here."""

import re
import subprocess

from clbackend.runtime.programs import Programs


def compile_to_ir(source, *flags, triple="spir64"):
    """LLVM's text for OpenCL C 1.2 on a device without fp64, where a double literal is an error."""
    command = ["clang", "-x", "cl", "-cl-std=CL1.2", "-target", triple, "-O0", "-S", "-emit-llvm"]
    command += ["-Werror=implicit-function-declaration"]
    command += ["-Xclang", "-finclude-default-header", "-Xclang", "-cl-ext=-cl_khr_fp64", *flags, "-o-", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:4000]
    assert "double precision" not in done.stderr, done.stderr[:4000]
    return done.stdout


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
    original = Programs._source
    monkeypatch.setattr(Programs, "_source", lambda *arguments: rewrite(original(*arguments)))
