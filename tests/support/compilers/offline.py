"""The compilers of NVIDIA, Intel and AMD, as programs that scripts/vendor-root unpacks."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from clbackend.runtime.opencl.named_devices import NAMED_DEVICES
from clbackend.runtime.opencl.targets import target_without_device
from tests.support.compilers.base import SCRIPTS, Compiler, Resources
from tests.support.compilers.loops import Syntax


class OfflineCompiler(Compiler):
    vendor: str

    def __init__(self, gpu, architecture):
        self.target, self._architecture = target_without_device(gpu), architecture
        self._root = Path(self._run("printenv", "VENDOR_ROOT").strip())
        self.name = f"{NAMED_DEVICES[gpu].name}, as {architecture} ({self._root.name})"

    def _compile(self, source):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "kernel.cl").write_text(source)
            return self._assemble(path)

    def _run(self, *command, **environment):
        """All that it prints."""
        child = subprocess.run(
            [SCRIPTS / "vendor-root", self.vendor, *command],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        if child.returncode:
            raise RuntimeError(f"{command[0]} failed: {(child.stdout + child.stderr)[-4000:]}")
        return child.stdout + child.stderr * (command[0] == "ptxas")


def _number(pattern, listing):
    """The greatest that the pattern captures, or 0."""
    return max(map(int, re.findall(pattern, listing)), default=0)


class Nvidia(OfflineCompiler):
    vendor = "nvidia"
    syntax = Syntax(
        label=r"(\.L_\w+):",
        instruction=r"\s+/\*[0-9a-f]+\*/",
        jump=r"BRA\b.*\((\.L_\w+)\)",
        # HFMA2 with constants is the compiler's way to load a register.
        multiply_adds={r"\bFFMA\b": 1, r"\bHFMA2\S* R\d+, -?R\d": 2, r"\bIDP\.4A": 4},
    )

    def _assemble(self, path):
        (library,) = self._root.glob("usr/lib/*/nvidia/current/libnvidia-nvvm.so.4")
        options = f"{self.target.build_options} -nv-m64 -cl-nv-cstd=CL1.2 -cl-nv-arch {self._architecture}"
        ptx, binary = path.with_suffix(".ptx"), path.with_suffix(".cubin")
        self._run(sys.executable, "-I", Path(__file__).with_name("to_ptx.py"), library, options, path, ptx)
        usage = self._run(
            "ptxas",
            "-v",
            f"-arch={self._architecture}",
            f"-maxrregcount={self.target.registers}",
            ptx,
            "-o",
            binary,
        )
        return usage + self._run("nvdisasm", "-c", binary)

    def resources(self, listing):
        spilled_bytes = _number(r"(\d+) bytes (?:stack frame|spill)", listing)
        return Resources(_number(r"Used (\d+) registers", listing), None, -(-spilled_bytes // 4))


class Intel(OfflineCompiler):
    vendor = "intel"
    syntax = Syntax(
        label=r"(\w+):",
        instruction=r"(?:\(\S+\))?\s+(?!sync\.)[a-z]",
        jump=r"\b(?:while|jmpi|goto\.b)\b(?: \(\S+\))?\s+(?:\w+\s+(?=[_A-Za-z]))?([_A-Za-z]\w*)",
        multiply_adds={r"\bmad \(\S+\)\s+\S+:h?f ": 1, r"\bdp4a\b": 4},
    )

    def _assemble(self, path):
        folder, options = str(path.parent), self.target.build_options
        command = ["compile", "-file", path, "-device", self._architecture, "-options", options]
        self._run("ocloc", *command, "-out_dir", folder, IGC_ShaderDumpEnable="1", IGC_DumpToCustomDir=folder)
        # After a spill the compiler tries a narrower width, or less optimization. Take its last attempt.
        kept = max(path.parent.glob("*.asm"), key=lambda it: it.stat().st_mtime_ns)
        return f"//.simd {re.search(r'simd([0-9]+)', kept.name)[1]}\n{kept.read_text()}"

    def resources(self, listing):
        """A register has 8 words, which the lanes share."""
        width, code = _number(r"//\.simd (\d+)", listing), re.sub(r"//.*", "", listing)
        # The last few hold the message that ends a thread.
        registers = max(number for number in map(int, re.findall(r"\br(\d+)", code)) if number < 112) + 1
        registers = 128 if re.search(r"\br11[3-9]\b", code) else registers
        spilled_bytes = _number(r"//\.(?:spill size|private memory size) (\d+)", listing)
        return Resources(registers * 8 // width, width, -(-spilled_bytes // (4 * width)))


class Amd(OfflineCompiler):
    vendor = "amd"
    syntax = Syntax(
        label=r"(\.LBB\w+):",
        # Waits and hints take no slot of the arithmetic units.
        instruction=r"\t(?!s_waitcnt|s_delay_alu|s_clause|s_nop)[a-z]",
        jump=r"s_c?branch\w* (\.LBB\w+)",
        multiply_adds={r"v_(?:dual_)?fma(?:c|ak|mk|_mix)?_f(?:32|16)": 1, r"v_pk_fma": 2, r"v_dot4": 4},
    )

    def _assemble(self, path):
        (headers,) = self._root.glob("usr/lib/llvm-19/lib/clang/*")
        (libraries,) = self._root.glob("usr/lib/llvm-*/lib/clang/*/amdgcn/bitcode")
        machine = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={self._architecture}"]
        paths = ["-resource-dir", headers, f"--rocm-device-lib-path={libraries}"]
        options = self.target.build_options.split()
        return self._run("clang-19", "-x", "cl", "-O3", "-S", *options, *machine, *paths, path, "-o", "-")

    def resources(self, listing):
        numbers = (_number(rf"; {name}: (\d+)", listing) for name in ("NumVgprs", "Occupancy", "ScratchSize"))
        registers, waves, spilled_bytes = numbers
        return Resources(registers, waves, -(-spilled_bytes // 4))
