"""Mesa's compilers for GPUs that are not here, each in a process that scripts/arm-root emulates."""

import json
import os
import re
import subprocess
import tempfile

from clbackend.kernels.target import Target
from tests.support.compilers.base import SCRIPTS, Compiler, Resources
from tests.support.compilers.loops import Syntax
from tests.support.mesa.listing import registers_in

_MAKE_MESA_PRINT = {
    "BIFROST_MESA_DEBUG": "shaders,shaderdb",
    "AMD_DEBUG": "cs,asm,stats",
    "IR3_SHADER_DEBUG": "disasm",
}


class MesaCompiler(Compiler):
    """`gpu` is one of scripts/arm-root's. A listing is incomplete where Mesa needed a real GPU."""

    last_words: str  # Of a complete listing.

    def __init__(self, gpu, mesa=26):
        self._command = [SCRIPTS / "arm-root", gpu, "-m", "tests.support.compilers.serve_mesa"]
        self._environment = os.environ | _MAKE_MESA_PRINT | {"MESA": str(mesa), "CLBACKEND_TARGET": ""}
        self._start()

    def is_complete(self, listing):
        return self.last_words in listing

    def _compile(self, source):
        with tempfile.NamedTemporaryFile("r") as printed:
            request = [source, self.target.build_options, printed.name]
            print(json.dumps(request), file=self._process.stdin, flush=True)
            # Mesa uploads the tables of functions such as log as it builds, and so crashes.
            if not self._process.stdout.readline():
                self._process.communicate()
                self._start()
            text = printed.read()
        if not (self.is_complete(text) or "export failed" in text):
            raise RuntimeError(f"{self.name} could not build a kernel: {text[-4000:]}")
        return text

    def __exit__(self, *_):
        self._process.communicate()

    def _start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(self._command, env=self._environment, cwd=SCRIPTS.parent, **pipes)
        if not (greeting := self._process.stdout.readline()):
            raise RuntimeError(f"scripts/arm-root ended with status {self._process.wait()}")
        self.name, facts = json.loads(greeting)
        self.target = Target(**facts | {"cpu_flags": ()})


class Mali(MesaCompiler):
    last_words = "spills:fills"

    def _compile(self, source):
        """Mesa may peel a loop after it has split the 64-bit variables. It then keeps half of a new one."""
        text = super()._compile(source)
        if lost := re.search(r"(?m)^ *64 .*= phi .*", text):
            raise RuntimeError(f"{self.name} would lose the upper half of {lost[0].strip()}")
        return text

    def resources(self, listing):
        """There are 2 threads, or 1 beyond 32 registers."""
        threads, spills, fills = map(int, re.findall(r"(\d+) threads,.* (\d+):(\d+) spills", listing)[-1])
        return Resources(len(registers_in(listing)), threads, spills + fills)


class Radeon(MesaCompiler):
    last_words = "Shader Stats:"

    def resources(self, listing):
        line = listing[listing.rindex(self.last_words) :].partition("\n")[0]
        numbers = {name: int(number) for name, number in re.findall(r" ([A-Za-z ]+): (\d+)", line)}
        spills = numbers["Spilled SGPRs"] + numbers["Spilled VGPRs"] + bool(numbers["Scratch"])
        return Resources(numbers["VGPRS"], numbers["Max Waves"], spills)


class Adreno(MesaCompiler):
    last_words = "max_waves"
    syntax = Syntax(
        label=r"(l\d+):",
        instruction=r"(?:\(\w+\) ?)*(?!nop)[a-z]",
        jump=r"#(l\d+)",
        multiply_adds={r"\bmad\.f(?:32|16)": 1, r"\bdp4acc": 4},
        repeats=r"\(rpt(\d)\)",
    )

    def _compile(self, source):
        """Only the last build, which is the one that would run."""
        text = super()._compile(source).replace("MESA: info: ", "")
        return text[max(text.rfind("Native code"), 0) :]

    def resources(self, listing):
        """A register has four words."""
        registers, waves = (int(re.findall(rf"(\d+) {name}", listing)[-1]) for name in ("full,", "max_waves"))
        return Resources(4 * registers, waves, len(re.findall(r"\b(?:stp|ldp)\.", listing)))
