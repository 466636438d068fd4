"""What `run` prints, as tables or for JSON."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from clbackend.cli.output import print_table
from clbackend.cli.run.findings import Finding, Reading
from clbackend.cli.run.loaded import Outcome
from clbackend.importers.model_file import FileTensor
from clbackend.ir.values import Array
from clbackend.text import printable

Summary = dict[str, Any]

_HEADINGS = {
    "classes": (">Class", "Label", ">Score"),
    "detections": (">Class", "Label", ">Score", ">Top", ">Left", ">Bottom", ">Right"),
    "keypoints": (">Keypoint", "Label", ">Score", ">Y", ">X"),
    "mask": (">Class", "Label", ">Share"),
}


def as_document(outcome: Outcome, tensors: Sequence[FileTensor]) -> Summary:
    document: Summary = {
        "outputs": _summaries(outcome, tensors),
        "kind": outcome.reading.kind,
        "results": [_result(it) for it in outcome.reading.found],
        "normalization": [
            {"input": it.tensor.name, **asdict(it.normalization), "assumed": it.assumed}
            for it in outcome.given.pictures
        ],
    }
    if outcome.windows:
        document["audio"] = [
            {
                "input": it.tensor.name,
                "sample_rate": it.rate,
                "channels": it.channels,
                "assumed": ["sample_rate"] if it.is_rate_assumed else [],
            }
            for it in outcome.given.sounds.values()
        ]
        document["windows"] = [
            {"start": start, "end": end, "results": [_result(it) for it in reading.found]}
            for start, end, reading in outcome.windows
        ]
    return document


def in_one_line(outcome: Outcome, tensors: Sequence[FileTensor], count: int) -> str:
    """The first `count` findings, or else the first `count` outputs."""
    if outcome.reading.kind in _HEADINGS:
        parts = _scored(outcome.reading)
    else:
        parts = [
            f"{it['dtype']}{it['shape']} from {_number(it['min'])} to {_number(it['max'])}"
            for it in _summaries(outcome, tensors)
        ]
    more = f"; and {len(parts) - count} more" if parts[count:] else ""
    return "; ".join(parts[:count]) + more or "nothing"  # Labels have commas.


def print_outcome(outcome: Outcome, tensors: Sequence[FileTensor]) -> None:
    if len(outcome.windows) > 1 and outcome.reading.kind == "classes":
        rows = [(f"{start:.2f}", f"{end:.2f}", "; ".join(_scored(it))) for start, end, it in outcome.windows]
        print_table((">From (s)", ">To (s)", "Result"), rows)
        print(f"\nThe mean of {len(rows)} windows:")
    _print_reading(outcome.reading, _summaries(outcome, tensors))


def _scored(reading: Reading) -> list[str]:
    return [f"{it.label or f'class {it.index}'} {it.score:.3f}" for it in reading.found]


def _summaries(outcome: Outcome, tensors: Sequence[FileTensor]) -> list[Summary]:
    return [_summary(it.name, *pair) for it, *pair in zip(tensors, outcome.stored, outcome.real, strict=True)]


def _number(number: float | None) -> str:
    return "-" if number is None else f"{number:.4g}"


def _print_reading(reading: Reading, summaries: Sequence[Summary]) -> None:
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


def _summary(name: str, stored: Array, real: Array) -> Summary:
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
                *(_number(it[key]) for key in ("min", "mean", "max")),
            )
            for it in summaries
        ],
    )
