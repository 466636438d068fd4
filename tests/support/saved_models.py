"""Runs the models that `elsewhere.py` has saved in a folder, and saves their results and plans beside them.

It needs only the package's own dependencies.
"""

import sys
from pathlib import Path

import numpy as np

import clbackend as clb

if __name__ == "__main__":
    for file in sorted(Path(sys.argv[1]).glob("*.tflite")):
        model = clb.load(file, precision="fp16" if file.stem == "fp16" else "fp32")
        np.savez(file.with_suffix(".out.npz"), *model(*np.load(file.with_suffix(".in.npz")).values()))
        file.with_suffix(".plan").write_text(str(model.plan()))
