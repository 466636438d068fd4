#!/usr/bin/env python3
"""Damage generated models at random. Each must give a result or a clb.Error, and never crash or hang.

Odd cases are ONNX models. Case N is the same on every run: `--first N --count 1` repeats it.
Needs the `dev` extra.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support import isolated_cases, mutation, onnx_mutation

HANG_SECONDS = 60  # Long enough for a cold compilation.


def exercise(seed, context):
    return (onnx_mutation if seed % 2 else mutation).exercise(seed // 2, context), ""


if __name__ == "__main__":
    sys.exit(
        isolated_cases.run_all(
            exercise, isolated_cases.parser_for(__doc__, 20_000).parse_args(), HANG_SECONDS
        )
    )
