"""Attention on a GPU. A *team* of work-items shares the columns of a few rows' results.

The teams of a work-group take different rows in `tiles`, for a prompt. For few queries against a long cache
they take different keys, in `few_queries`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from clbackend.ir.sizes import Length, common_divisor, divides, known_equal, larger, reaches
from clbackend.ir.values import FLOAT32, TensorType, Value, ceil_div, round_up
from clbackend.kernels.attention.task import Attention
from clbackend.kernels.copy import View
from clbackend.kernels.gpu.arithmetic import watchdog_steps
from clbackend.kernels.gpu.grid import bounded_launches, byte_distances, divisors
from clbackend.kernels.target import Target
from clbackend.kernels.variants import Preference, Settings, Variant, on_gpu
from clbackend.kernels.work import Work, launch

_LANES = 4
_VECTOR_BYTES = _LANES * FLOAT32.itemsize
_MOST_REGISTERS = 168  # With more, a core holds too few groups.
_REGISTERS_BESIDE_SUMS = 26
_REGISTERS_FOR_KEYS = 8
_MOST_SHARING_HEADS = 4
_FEW_ROWS = 12  # Below this, most of a tile's rows would be idle.
_MOST_UNPARTED_KEYS = 1024  # More are worth a second launch.
_MANY_THREADS = 8192


def _vectors(length: Length) -> Length:
    return ceil_div(length, _LANES)


def _is_aligned(view: View) -> bool:
    """Whether its rows are whole vectors."""
    outer = zip(view.shape[:-1], view.strides, strict=False)
    starts = (stride for length, stride in outer if not known_equal(length, 1))
    grain = common_divisor(view.shape[-1], view.offset, *starts)
    return known_equal(view.strides[-1], 1) and divides(_LANES, grain)


def _shared_constants(task: Attention) -> dict[str, Any]:
    return {"depth": task.depth, "width": task.width, "has_aligned_result": _is_aligned(task.result)}


def _registers(task: Attention, rows: int, team: int) -> Length:
    """A row has its scores, its results, a vector of its query, its peak, its total and any end."""
    each = _LANES * (2 + ceil_div(_vectors(task.width), team)) + 2 + bool(task.ends)
    return rows * each + _REGISTERS_BESIDE_SUMS


def _emit_tiles(task: Attention, target: Target, rows: int, team: int, teams: int) -> Iterator[Work]:
    arguments, row_tiles = task.arguments(by_inverse=True), ceil_div(task.rows, rows * teams)
    groups = task.matrices * row_tiles
    arguments["scalars"] |= divisors(groups, row_tiles=row_tiles)
    sides = {"queries": task.queries, "keys": task.keys, "values": task.values}
    return bounded_launches(
        "attention/gpu_tiles",
        groups * team * teams,
        watchdog_steps(rows * ceil_div(task.length, team) * (task.depth + task.width), rows * _LANES),
        target,
        **arguments,
        **_shared_constants(task),
        group=team * teams,
        shape=(rows, team, teams),
        aligned=tuple(name for name, view in sides.items() if _is_aligned(view)),
        transposed=tuple(name for name, view in sides.items() if not known_equal(view.strides[-1], 1)),
    )


def _tile_fits(task: Attention, target: Target, rows: int, team: int, teams: int) -> bool:
    depth, width, height, chunk = _vectors(task.depth), _vectors(task.width), rows * teams, team * _LANES
    staged = height * (depth + 1) + chunk * max(depth + 1, width) + height * (team + 1 + team // _LANES)
    if target.use_fp16 and target.traces_pointers and rows >= _LANES:
        return False  # Intel's compiler spills a few words beside their sums of halves.
    return (
        staged * _VECTOR_BYTES <= target.local_memory
        and _registers(task, rows, team) <= min(target.registers, _MOST_REGISTERS)
        and team * teams <= target.max_group_size
    )


def _tile_settings(task: Attention, target: Target) -> list[Settings]:
    """The tallest first."""
    if not task.has_small_heads:
        return []
    teams_by_fit = sorted((8, 16), key=lambda team: (round_up(_vectors(task.width), team), team))
    return [
        {"rows": rows, "team": team, "teams": teams}
        for rows, teams in ((8, 8), (4, 16), (4, 8), (3, 8), (2, 16), (2, 8), (1, 8), (1, 4))
        for team in teams_by_fit
        if _tile_fits(task, target, rows, team, teams)
    ]


def _team_for(task: Attention) -> int:
    return 16 if _vectors(task.width) > 8 else 8


def _few_team(task: Attention, target: Target, rows: int) -> int:
    """The smaller it is, the fewer work-items repeat a key's addresses, and the more teams must be merged."""
    fitting = (it for it in (4, 8) if _registers(task, rows, it) <= target.registers - _REGISTERS_FOR_KEYS)
    return next(fitting, _team_for(task)) if target.threads < _MANY_THREADS else _team_for(task)


def _turns(target: Target, rows: int) -> int:
    """The keys of a work-item between two rescalings. A large device has more work-items instead."""
    return _LANES // rows if target.threads < _MANY_THREADS else 1


def _emit_few(task: Attention, target: Target, rows: int, members: int, parted: int = 0) -> Iterator[Work]:
    """With `parted`, several groups share the keys, and another launch merges what they have found."""
    arguments, row_tiles = task.arguments(by_inverse=True), ceil_div(task.rows, rows)
    groups, span = task.matrices * row_tiles, task.length
    parts: Length = 1
    constants: dict[str, Any] = _shared_constants(task) | {"zeroes_undefined": task.zeroes_undefined}
    if parted:
        wanted = larger(target.threads // (groups * members), 1)
        span = round_up(ceil_div(task.length, wanted), members)
        parts = ceil_div(task.length, span)
        found = (task.all_rows * parts, task.width + _LANES)
        merging: dict[str, Any] = {
            "writes": arguments["writes"],
            "reads": {"found": Value(TensorType(found, FLOAT32))},
        }
        arguments["writes"] = merging["reads"]
    arguments["scalars"] |= {"span": span, **divisors(groups * parts, row_tiles=row_tiles, parts=parts)}
    team, key, value = _few_team(task, target, rows), *(it.value.dtype.itemsize for it in task.sides[1:3])
    arguments["scalars"] |= byte_distances(
        target, next_keys=4 * _LANES * key, next_values=team * _LANES * value
    )
    yield from bounded_launches(
        "attention/gpu_few",
        groups * parts * members,
        watchdog_steps(2 * rows * ceil_div(span, members) * (task.depth + task.width), rows * _LANES),
        target,
        **arguments | constants,
        group=members,
        shape=(rows, team, members // team, _turns(target, rows)),
    )
    if parted:
        names = (it for it in arguments["scalars"] if it.startswith("y_") or it in ("beta", "parts"))
        scalars = {name: arguments["scalars"][name] for name in names}
        items = task.all_rows * _vectors(task.width)
        yield launch("attention/gpu_merge", items, **merging, scalars=scalars, group=None, **constants)


def _few_fits(task: Attention, target: Target, rows: int, members: int) -> bool:
    width, team = _vectors(task.width), _few_team(task, target, rows)
    staged = rows * (
        _vectors(task.depth) + members * (5 * _turns(target, rows) + 1) // 4 + members // team * (width + 1)
    )
    return (
        staged * _VECTOR_BYTES <= target.local_memory
        and _registers(task, rows, team) <= target.registers
        and members <= target.max_group_size
    )


def _few_settings(task: Attention, target: Target) -> list[Settings]:
    """Those for which most heads share what is loaded come first."""
    if not (task.has_small_heads and all(map(_is_aligned, (task.queries, task.keys, task.values)))):
        return []
    heads = common_divisor(task.rows)
    heights = (rows for rows in range(_MOST_SHARING_HEADS, 0, -1) if heads % rows == 0)
    return [
        {"rows": rows, "members": members, **parting}
        for rows in heights
        for members in (256, 128, 64)
        for parting in ({}, {"parted": 1})
        if _few_fits(task, target, rows, members)
    ]


def preferences(task: Attention, target: Target) -> list[Preference]:
    if not target.is_gpu:
        return []
    found, tiles = [], _tile_settings(task, target)
    if few := [it for it in _few_settings(task, target) if "parted" not in it]:
        # A chunk's last keys and the merging of teams cost less in a small group, if the device is small too.
        wanted = 256 if target.threads >= _MANY_THREADS else 64
        shared = min(few, key=lambda it: (-it["rows"], abs(it["members"] - wanted)))
        members = shared["members"]
        groups = task.matrices * ceil_div(task.rows, shared["rows"])
        has_few_rows = reaches(_FEW_ROWS - 1 - task.rows, 0)
        is_idle = reaches(target.threads // 2 - groups * members, 0)
        is_long = reaches(task.length, _MOST_UNPARTED_KEYS + 1)
        found.append(Preference("few_queries", {**shared, "parted": 1}, has_few_rows * is_idle * is_long))
        is_nearly_empty = reaches(target.threads // 2 - task.all_rows * members, 0)
        found.append(Preference("few_queries", {"rows": 1, "members": members}, is_nearly_empty))
        found.append(Preference("few_queries", shared, has_few_rows))
    if tiles:
        if target.threads >= _MANY_THREADS:  # It gains more from work-items than from their sharing of loads.
            tiles = [it for it in tiles if it["team"] == _team_for(task)] or tiles
        tall = next((it for it in tiles if it["rows"] <= _LANES), tiles[0])
        short = next((it for it in tiles if it["rows"] == 1), tall)
        is_busy = reaches(task.all_rows * tall["team"] // tall["rows"], target.threads // 4)
        is_filled = reaches(task.rows, tall["rows"] * tall["teams"] // 2)
        found += [Preference("tiles", tall, is_busy * is_filled), Preference("tiles", short)]
    return found


VARIANTS = (
    Variant("tiles", _emit_tiles, _tile_settings, on_gpu),
    Variant("few_queries", _emit_few, _few_settings, on_gpu),
)
