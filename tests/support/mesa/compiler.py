"""Mesa's compilers for GPUs that are not here, each in a process that scripts/arm-root emulates.

As a program, this file is that process. It answers each line of JSON source with what Mesa printed.
"""

import json
import os
import subprocess
import sys
import tempfile
import zlib
from dataclasses import asdict
from pathlib import Path

from clbackend.kernels.target import Target
from clbackend.runtime.cache import DiskCache, cache_folder, key_of
from clbackend.runtime.devices import devices
from clbackend.runtime.opencl import cl
from clbackend.runtime.programs import BUILD_OPTIONS
from clbackend.runtime.targets import target_for

ARM_ROOT = Path(__file__).resolve().parents[3] / "scripts" / "arm-root"
_MAKE_MESA_PRINT = {"BIFROST_MESA_DEBUG": "shaders,shaderdb", "AMD_DEBUG": "cs,asm,stats"}


class Compiler:
    """`gpu` is one of scripts/arm-root's. Listings are cached, since each takes seconds."""

    def __init__(self, gpu, mesa=26):
        environment = os.environ | _MAKE_MESA_PRINT | {"MESA": str(mesa), "CLBACKEND_TARGET": ""}
        self._process = subprocess.Popen(
            [ARM_ROOT, gpu, "-m", "tests.support.mesa.compiler"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            cwd=ARM_ROOT.parents[1],
            text=True,
        )
        self._cache = DiskCache(cache_folder() / "listings")
        self.name, facts = self._answer()
        self.target = Target(**facts | {"cpu_flags": ()})

    def listing(self, source):
        """All that Mesa prints as it builds a program. It names no kernel, so give it one at a time."""
        key = key_of(self.name, source)
        if cached := self._cache.get(key):
            return zlib.decompress(cached).decode()
        print(json.dumps(source), file=self._process.stdin, flush=True)
        is_built, text = self._answer()
        if not is_built:
            raise RuntimeError(f"{self.name} could not build a kernel: {text}")
        self._cache.put(key, zlib.compress(text.encode()))
        return text

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def _answer(self):
        if line := self._process.stdout.readline():
            return json.loads(line)
        raise RuntimeError(f"Mesa's compiler ended with status {self._process.wait()}")


def _serve():
    answers = os.fdopen(os.dup(1), "w")
    (device,) = devices()
    context = cl.Context([device.handle])
    print(json.dumps([str(device), asdict(target_for(device))]), file=answers, flush=True)
    for line in sys.stdin:
        print(json.dumps(_build(context, json.loads(line))), file=answers, flush=True)
    os._exit(0)  # Releasing the context would wait for a fence, and the stand-in has none.


def _build(context, source):
    with tempfile.TemporaryFile("w+") as printed:
        for stream in (1, 2):
            os.dup2(printed.fileno(), stream)
        try:
            cl.Program(context, source).build(BUILD_OPTIONS, cache_dir=False)
        except cl.Error as error:
            return False, str(error)
        printed.seek(0)
        return True, printed.read()


if __name__ == "__main__":
    _serve()
