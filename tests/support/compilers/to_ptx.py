"""usage: to_ptx.py LIBRARY OPTIONS SOURCE PTX

Calls the OpenCL front end of NVIDIA's driver. Its entry point is undocumented, and may crash.
"""

import ctypes
import sys
from pathlib import Path

if __name__ == "__main__":
    library, options, source_path, ptx_path = sys.argv[1:]
    source, log, ptx = Path(source_path).read_bytes(), ctypes.c_char_p(), ctypes.c_char_p()
    failed = ctypes.CDLL(library).NvCliCompileProgram(
        ctypes.byref(ctypes.c_char_p(source)),
        1,
        ctypes.byref(ctypes.c_size_t(len(source))),
        options.encode(),
        ctypes.byref(log),
        ctypes.byref(ptx),
    )
    if failed:
        sys.exit((log.value or b"no log").decode())
    Path(ptx_path).write_bytes(ptx.value)
