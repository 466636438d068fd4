#!/usr/bin/env python3
"""Run ONNX's node tests: those on plain tensors that ONNX Runtime passes. Exits with 1 if any is wrong."""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support import onnx_suite


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that names must contain")
    parser.add_argument("--all", action="store_true", help="also run those that ONNX Runtime does not pass")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    for name, case in sorted(onnx_suite.cases().items()):
        if re.search(options.pattern, name) and (options.all or onnx_suite.passes_in_onnx_runtime(case)):
            verdict, reason = onnx_suite.verdict(case)
            counts[verdict] += 1
            if reason:
                print(f"{verdict:8}{name}: {reason:.300}", flush=True)
    print(", ".join(f"{counts[it]} {it}" for it in ("right", "refused", "wrong")), f"of {counts.total()}")
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
