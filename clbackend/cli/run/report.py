"""What `run` prints, as tables or for JSON."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from clbackend.cli.fitting import FittedPicture
from clbackend.cli.output import note, print_table
from clbackend.cli.run.findings import Finding, Reading
from clbackend.ir.values import Array
from clbackend.text import printable

Summary = dict[str, Any]

_HEADINGS = {
    "classes": (">Class", "Label", ">Score"),
    "detections": (">Class", "Label", ">Score", ">Top", ">Left", ">Bottom", ">Right"),
    "keypoints": (">Keypoint", "Label", ">Score", ">Y", ">X"),
    "mask": (">Class", "Label", ">Share"),
}


def note_assumptions(fitted: FittedPicture) -> None:
    if fitted.assumed:
        values = (
            ",".join(f"{it:g}" for it in getattr(fitted.normalization, name)) for name in fitted.assumed
        )
        options = " ".join(f"--{name} {it}" for name, it in zip(fitted.assumed, values, strict=True))
        note(f"assumed {options} for '{printable(fitted.tensor.name)}', as the model does not say")


def as_document(reading: Reading, summaries: Sequence[Summary], pictures: Sequence[FittedPicture]) -> Summary:
    return {
        "outputs": summaries,
        "kind": reading.kind,
        "results": [_result(it) for it in reading.found],
        "normalization": [
            {"input": it.tensor.name, **asdict(it.normalization), "assumed": it.assumed} for it in pictures
        ],
    }


def print_reading(reading: Reading, summaries: Sequence[Summary]) -> None:
    if reading.kind not in _HEADINGS:
        _print_summaries(summaries)
    elif not reading.found:
        print(f"Nothing was detected with a score of {reading.threshold:g} or more.")
    else:
        print_table(
            _HEADINGS[reading.kind],
            [
                (it.index, it.label, *(f"{number:.3f}" for number in (it.score, *(it.box or it.point or ()))))
                for it in reading.found
            ],
        )


def summarize(name: str, stored: Array, real: Array) -> Summary:
    summary: Summary = {"name": name, "shape": list(stored.shape), "dtype": str(stored.dtype)}
    with np.errstate(invalid="ignore"):
        numbers = real.astype(np.float64)
        return summary | {
            it: _finite(getattr(numbers, it)()) if real.size else None for it in ("min", "mean", "max")
        }


def _result(found: Finding) -> Summary:
    box = found.box and [_finite(it) for it in found.box]
    result = {"index": found.index, "label": found.label, "score": _finite(found.score), "box": box}
    return result | ({"point": found.point} if found.point else {})


def _finite(number: float) -> float | None:
    """JSON has no NaN."""
    return float(number) if math.isfinite(number) else None


def _print_summaries(summaries: Sequence[Summary]) -> None:
    print_table(
        ("Output", "Type", ">Min", ">Mean", ">Max"),
        [
            (
                printable(it["name"]),
                f"{it['dtype']}{it['shape']}",
                *("-" if it[key] is None else f"{it[key]:.4g}" for key in ("min", "mean", "max")),
            )
            for it in summaries
        ],
    )
