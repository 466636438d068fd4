"""A short test of what our kernels rely on, which each device takes once before it is trusted."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clbackend import fixedpoint
from clbackend.ir.values import FLOAT32, INT32, Array, Value
from clbackend.kernels.target import Target
from clbackend.kernels.work import Launch, launch
from clbackend.runtime.cache import DiskCache, cache_folder, key_of
from clbackend.runtime.opencl import cl
from clbackend.runtime.opencl.building import BuildError
from clbackend.runtime.opencl.devices import Device
from clbackend.runtime.opencl.engine import Engine
from clbackend.runtime.opencl.launches import BoundKernel, enqueue
from clbackend.runtime.opencl.programs import Programs
from clbackend.runtime.process import signals_kept
from clbackend.runtime.render import templates_digest

_LENGTH = 64
# Drivers may be some ulp off in these, and may round a half either way. All else must be right in every bit.
_RELATIVE_ERRORS = {"exp": 1e-5, "native exp2": 1e-5, "log": 1e-5, "tanh": 1e-5, "pow": 1e-4, "half": 2**-8}

_verdicts: dict[str, str] = {}


class _Test(NamedTuple):
    check: str
    launch: Launch
    expected: Array


def safer_targets(target: Target) -> list[Target]:
    """`target`, then what to try if it fails: without each optional feature, then the portable kernels."""
    without_dot = replace(target, dot_product=None, float_pairs=None, cpu_flags=(), multiplies_matrices=False)
    without_sub_groups = replace(target, sub_group=1, shuffle=None)
    plain = replace(
        without_dot, supports_fp16=False, vector_lanes=8, sub_group=1, shuffle=None, opencl_c="1.2"
    )
    plain = replace(plain, has_native_exp2=False, has_fma=False)
    portable = replace(plain, name="generic", relays=False)
    without_one = (
        replace(target, float_pairs=None),
        replace(target, vector_lanes=8),
        replace(target, multiplies_matrices=False),
        replace(target, has_native_exp2=False),
        replace(target, has_fma=False),
        without_dot,
        without_sub_groups,
        replace(target, supports_fp16=False),
    )
    return list(dict.fromkeys([target, *without_one, plain, portable]))


def failed_check(device: Device, context: cl.Context, target: Target, *, again: bool = False) -> str:
    """The first that fails, or "". The cache remembers all but a failed build, which may pass next time."""
    key = _key(device, target)
    if again or key not in _verdicts:
        disk = DiskCache(cache_folder() / "programs")
        if not again and (stored := disk.get(key)) is not None:
            _verdicts[key] = stored.decode()
        else:
            try:
                # The user's own queue may be waiting for them.
                _verdicts[key] = _run(Engine(device, cl.CommandQueue(context, device.handle), target))
            except BuildError as error:
                return f"building ({error})"
            disk.put(key, _verdicts[key].encode())
    return _verdicts[key]


def has_stored_verdict(device: Device, target: Target) -> bool:
    """Whether the cache was filled for this device, driver and release, and this user can use it."""
    return DiskCache(cache_folder() / "programs").get(_key(device, target)) is not None


def _key(device: Device, target: Target) -> str:
    relevant = replace(target, compute_units=1, max_allocation=0)  # These may differ from run to run.
    return key_of(device.identity, repr(relevant), templates_digest(), Path(__file__).read_text("utf-8"))


def begin_if_untested(device: Device, target: Target) -> bool:
    """Whether it is. Then the test's build goes on while the caller does something else."""
    if _key(device, target) in _verdicts or has_stored_verdict(device, target):
        return False
    with signals_kept():
        context = cl.Context([device.handle])
    tested = _with_all_features(target)
    _, tests = _tests(tested)
    Programs(context, device).begin([tests[0].launch.kernel], tested)
    return True


def _with_all_features(target: Target) -> Target:
    return replace(target, use_fp16=target.supports_fp16)


def _tests(target: Target) -> tuple[list[Array], list[_Test]]:
    """The arrays that all of them take, of which the last is for results; and the tests."""
    random = np.random.default_rng(0)
    x, y = random.uniform(-8, 8, _LENGTH).astype(FLOAT32), random.uniform(1.1, 9, _LENGTH).astype(FLOAT32)
    x[::4] = np.arange(_LENGTH // 4) - 7.5  # Ties.
    a, b = random.integers(-(2**31), 2**31, _LENGTH, INT32), random.integers(2**30, 2**31, _LENGTH, INT32)
    checks, results = list(_expectations(target, x, y, a, b)), np.zeros(_LENGTH, INT32)
    reads = dict(zip(("xs", "ys", "words", "factors"), map(Value.constant, (x, y, a, b)), strict=True))
    described = partial(launch, reads=reads, writes={"results": Value.constant(results)})
    listed, tests = tuple(it[:2] for it in checks), []
    for index, (check, _, expected) in enumerate(checks):
        scalars = {"length": _LENGTH, "chosen": index}
        tests.append(
            (check, described("lib/self_test", 1, scalars=scalars, group=1, checks=listed), expected)
        )
    if target.sub_group > 1:
        exchanges = described("lib/self_test_exchange", _LENGTH, group=_LENGTH)
        tests.append(("sub-groups", exchanges, _exchanged(target.sub_group, x, a, b)))
    if target.multiplies_matrices:
        products = described("lib/self_test_matrices", _LENGTH, group=_LENGTH)
        tests.append(("matrices", products, _multiplied(a, b)))
    return [x, y, a, b, results], [_Test(*test) for test in tests]


def _run(engine: Engine) -> str:
    """One check at a time: a driver that gets `floor` wrong may crash in `pow`."""
    target = _with_all_features(engine.target)
    arrays, tests = _tests(target)
    blocks, results = [engine.upload(array) for array in arrays], arrays[-1]
    for check, test, expected in tests:
        bound = BoundKernel(engine, engine.programs.get([test.kernel], target), 0)
        for position, scalar in enumerate(test.scalars, 2 * len(blocks)):
            bound.set_argument(position, scalar)
        for pointer, block in enumerate(blocks):
            bound.point(pointer, block, 0)
        bound.resize(int(test.items))
        enqueue(engine, [bound])
        engine.read([(blocks[-1], 0, results)])
        if not np.allclose(results.view(expected.dtype), expected, _RELATIVE_ERRORS.get(check, 0), atol=0):
            return check
    return ""


def _exchanged(width: int, x: Array, a: Array, b: Array) -> Array:
    """What lib/self_test_exchange.cl.mako computes."""
    words, found = a + b + x.view(INT32), np.zeros(_LENGTH, INT32)
    for mask in range(width):
        found = found * 3 + words[np.arange(_LENGTH) ^ mask]
    return found


def _multiplied(a: Array, b: Array) -> Array:
    """What lib/self_test_matrices.cl.mako computes: a weighted sum of each work-item's four results."""
    # By sub-group, row or column, and depth. A work-item has four bytes of each half of the depth.
    upper, lower, columns = (
        np.concatenate([it.view(np.int8).reshape(-1, 8, 16) for it in halves], axis=2).astype(INT32)
        for halves in ((a, b), (a ^ b, a + b), (b, a))
    )
    first, second = ((rows @ columns.swapaxes(1, 2)).reshape(_LENGTH, 2) for rows in (upper, lower))
    return np.asarray(first @ [1, 3] + second @ [5, 7], INT32)


def _expectations(target: Target, x: Array, y: Array, a: Array, b: Array) -> Iterator[tuple[str, int, Array]]:
    """Each check, its number of lanes, and its right results. lib/self_test.cl.mako computes the same."""

    def dot(left: Array, right: Array) -> Array:
        sums = (left.astype(np.int64) * right).reshape(_LENGTH, -1).sum(axis=1)
        return np.asarray((b >> 2) + sums, INT32)

    wide = x.astype(np.float64)
    rounded = np.trunc(wide + np.copysign(0.5, wide))
    reals = {
        "floor": np.floor(x),
        "exp": np.exp(wide),
        "log": np.log(y),
        "tanh": np.tanh(wide),
        "pow": y**wide,
        "round": rounded,
        "fma": wide * y - x * y,
        "separate rounding": x * y + y,
        "division": x / y,
        "sqrt": np.sqrt(y),
        "integer to float": a,
    }
    integers = {
        "float to integer": rounded.clip(-5, 6),
        "narrow integers": (a >> 24) * (b & 65535),
        "wide integers": a.astype(np.int64) * b >> 32,
        "clz": fixedpoint.count_leading_zeros(b >> 9),
        "fixed point": fixedpoint.multiply_by_quantized_multiplier(a, b, -(b & 15)),
    }
    lanes = 16 if target.is_cpu else 4 if target.is_gpu else 1
    yield from ((check, lanes, it.astype(FLOAT32)) for check, it in reals.items())
    yield from ((check, lanes, it.astype(INT32)) for check, it in integers.items())
    for width in dict.fromkeys((8, target.vector_lanes)) if target.is_cpu else (1,):
        if target.is_cpu:
            yield "pairs", width, dot(a.view(np.int16), (b & 0x0FFF0FFF).view(np.int16))
        if target.dot_product:
            left = a.view(np.uint8 if target.dot_product == "vnni" else np.int8)
            yield "dot product", width, dot(left, b.view(np.int8))
    if target.is_cpu and target.float_pairs:
        # Small whole numbers, whose products and sums are exact in either form.
        yield "float pairs", 8, ((a >> 28) * (b & 7) + (b >> 28) * (a & 7)).astype(FLOAT32)
    if target.is_cpu and target.vector_lanes == 16:
        yield "AVX-512", 16, a
    if target.is_gpu and target.has_fma:
        yield "fma as an instruction", 4, (wide * y + y).astype(FLOAT32)
    if target.is_gpu and target.has_native_exp2:
        yield "native exp2", 4, np.exp2(wide).astype(FLOAT32)
    if target.use_fp16:
        yield "half", 4, x * y
