"""Mesa's compilers for GPUs that are not here, each in a process that scripts/arm-root emulates.

As a program, this file is that process. It builds the source on each line, while Mesa prints to a file.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import zlib
from dataclasses import asdict
from pathlib import Path

from clbackend.kernels.target import Target
from clbackend.runtime.cache import DiskCache, cache_folder, key_of
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.building import BUILD_OPTIONS
from clbackend.runtime.opencl.devices import devices
from clbackend.runtime.opencl.targets import target_for
from tests.support.mesa.listing import is_complete

CHECKOUT = Path(__file__).resolve().parents[3]
_MAKE_MESA_PRINT = {"BIFROST_MESA_DEBUG": "shaders,shaderdb", "AMD_DEBUG": "cs,asm,stats"}


class Compiler:
    """`gpu` is one of scripts/arm-root's. Listings are cached, since each takes seconds."""

    def __init__(self, gpu, mesa=26):
        self._command = [CHECKOUT / "scripts" / "arm-root", gpu, "-m", "tests.support.mesa.compiler"]
        self._environment = os.environ | _MAKE_MESA_PRINT | {"MESA": str(mesa), "CLBACKEND_TARGET": ""}
        self._cache = DiskCache(cache_folder() / "listings")
        self._start()

    def listing(self, source):
        """All that Mesa prints as it builds a program. It names no kernel, so give it one at a time.

        The listing is incomplete where Mesa needed a real GPU.
        """
        key = key_of(self.name, source)
        if cached := self._cache.get(key):
            return zlib.decompress(cached).decode()
        with tempfile.NamedTemporaryFile("r") as printed:
            print(json.dumps([source, printed.name]), file=self._process.stdin, flush=True)
            # Mesa uploads the tables of functions such as log as it builds, and so crashes.
            if not self._process.stdout.readline():
                self._process.communicate()
                self._start()
            text = printed.read()
        if not (is_complete(text) or "export failed" in text):
            raise RuntimeError(f"{self.name} could not build a kernel: {text[-4000:]}")
        self._cache.put(key, zlib.compress(text.encode()))
        return text

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def _start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(self._command, env=self._environment, cwd=CHECKOUT, **pipes)
        if not (greeting := self._process.stdout.readline()):
            raise RuntimeError(f"scripts/arm-root ended with status {self._process.wait()}")
        self.name, facts = json.loads(greeting)
        self.target = Target(**facts | {"cpu_flags": ()})


def _serve():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    answers = os.fdopen(os.dup(1), "w")
    (device,) = devices()
    context = cl.Context([device.handle])
    print(json.dumps([str(device), asdict(target_for(device))]), file=answers, flush=True)
    for source, path in map(json.loads, sys.stdin):
        with open(path, "w") as printed:
            for stream in (1, 2):
                os.dup2(printed.fileno(), stream)
            try:
                cl.Program(context, source).build(BUILD_OPTIONS, cache_dir=False)
            except cl.Error as error:
                print(error, file=printed)
        print("done", file=answers, flush=True)
    os._exit(0)  # Releasing the context would wait for a fence, and the stand-in has none.


if __name__ == "__main__":
    _serve()
