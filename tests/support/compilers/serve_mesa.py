"""Builds the source on each line of its input, while Mesa prints to the file that the line names."""

import json
import os
import resource
import sys
from dataclasses import asdict

from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.devices import devices
from clbackend.runtime.opencl.targets import target_for


def _serve():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    answers = os.fdopen(os.dup(1), "w")
    (device,) = devices()
    context = cl.Context([device.handle])
    print(json.dumps([str(device), asdict(target_for(device))]), file=answers, flush=True)
    for source, options, path in map(json.loads, sys.stdin):
        with open(path, "w") as printed:
            for stream in (1, 2):
                os.dup2(printed.fileno(), stream)
            try:
                # Freedreno generates code only for a kernel object.
                cl.Program(context, source).build(options, cache_dir=False).all_kernels()
            except cl.Error as error:
                print(error, file=printed)
        print("done", file=answers, flush=True)
    os._exit(0)  # Releasing the context would wait for a fence, and the stand-in has none.


if __name__ == "__main__":
    _serve()
