"""A search for floats with which fused multiply-adds give exactly the whole numbers of a clamped line.

A kernel sums the line as its share of the range, clamps that to [0, 1], and multiplies it by the range's
span as it rounds. Any span within a half of the true one will do, and each makes other errors. So the host
repeats the kernel's arithmetic with one after another, until no error changes a result.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from clbackend.ir.values import FLOAT32, Array

# Numbers on this grid, and below this size, multiply and add exactly in a double.
_GRID_BITS, _LARGEST_SHARE = 48, 32
_CASES_AT_ONCE = 2**16
_MOST_TRIALS, _MOST_CASES = 2**12, 2**22  # For one channel, and for all of them after the first trial.
_SPANS_A_TRIAL = 16


class Line(NamedTuple):
    """For each channel, `start + sum(slope * term)` rounds to a level from 0 to `span`."""

    slopes: Array  # [term, channel]
    starts: Array
    spans: Array


def fit(line: Line, cases: Array, levels: Array, least: int) -> Line | None:
    """The line in shares and in float32, if each channel gets one that gives `levels` at its `cases`.

    Those are [channel, case] and [term, channel, case]. The kernel adds `least` as it rounds.
    """
    line = _centred(line, cases, levels)
    reach = np.abs(line.starts) + (np.abs(line.slopes) * np.abs(cases).max(axis=2)).sum(axis=0)
    if (reach >= (_LARGEST_SHARE - 1) * (line.spans - 0.5)).any():
        return None
    found = Line(*(np.empty(it.shape, FLOAT32) for it in line))
    terms, left, tried, spent = cases.astype(FLOAT32), np.arange(len(levels)), 0, -levels.size
    while left.size:
        if tried >= _MOST_TRIALS or spent >= _MOST_CASES:
            return None
        count = min(max(_CASES_AT_ONCE // (left.size * levels.shape[1]), 1), tried + 1)
        trials = _trials(Line(*(it[..., left, None] for it in line)), tried, count)
        is_right = (_levels(trials, terms[:, left, None], least) == levels[left, None]).all(axis=2)
        for whole, trial in zip(found, trials, strict=True):
            whole[..., left] = trial[..., np.arange(left.size), is_right.argmax(axis=1)]
        tried, spent = tried + count, spent + is_right.size * levels.shape[1]
        left = left[~is_right.any(axis=1)]
    return found


def _centred(line: Line, cases: Array, levels: Array) -> Line:
    """With as much room for an error upwards as downwards."""
    excess = line.starts[:, None] + (line.slopes[..., None] * cases).sum(axis=0) - levels
    most = excess.max(axis=1, where=levels < line.spans[:, None], initial=0)
    least = excess.min(axis=1, where=levels > 0, initial=0)
    return line._replace(starts=line.starts - (most + least) / 2)


def _trials(line: Line, first: int, count: int) -> Line:
    """Along the last axis. Each is that of several spans with which float32 holds the slopes best."""
    numbers = np.arange(first * _SPANS_A_TRIAL, (first + count) * _SPANS_A_TRIAL).reshape(count, -1)
    # Multiples of the golden ratio fill an interval evenly.
    spans = _stored(line.spans[..., None] + 0.9 * (numbers * 0.6180339887498949 % 1 - 0.5))
    slopes = line.slopes[..., None] / spans
    best = np.abs(slopes - _stored(slopes)).sum(axis=0).argmin(axis=2)
    spans = np.take_along_axis(spans, best[..., None], axis=2)[..., 0]
    return Line(_stored(line.slopes / spans), _stored(line.starts / spans), spans)


def _stored(numbers: Array) -> Array:
    """As doubles."""
    return np.asarray(np.ldexp(np.rint(np.ldexp(numbers, _GRID_BITS)), -_GRID_BITS).astype(FLOAT32), float)


def _levels(line: Line, terms: Array, least: int) -> Array:
    """As a kernel computes them. Ties go to an even result, so the parity of `least` counts."""
    shares = line.starts[..., None]
    for slopes, term in zip(line.slopes, terms, strict=True):
        shares = (slopes[..., None] * term + shares).astype(FLOAT32)
    return np.asarray(np.rint(shares.clip(0, 1) * line.spans[..., None] + least % 2) - least % 2)
