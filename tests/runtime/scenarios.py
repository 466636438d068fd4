"""What test_survival.py runs in processes of their own: `python -m tests.runtime.scenarios NAME MODEL`.

The model squares X and transposes it. A scenario passes if its process ends normally.
"""

import errno
import gc
import logging
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path
from unittest import TestCase, mock

import numpy as np

import clbackend as clb
from clbackend.runtime.opencl import backlog, cl

X = np.arange(32 * 48, dtype=np.float32).reshape(32, 48) % 101


def eagerly(x):
    return (clb.transpose(clb.mul(x, x)),)


def check(function, x=X):
    np.testing.assert_array_equal(np.asarray(function(x)[0]), (x * x).T)


def infer(path):
    logging.basicConfig(level=logging.INFO)
    check(clb.load(path))


def as_a_service(path):
    """With no `ld`, and a full cache that cannot be written."""
    with mock.patch("os.replace", side_effect=OSError(errno.EROFS, "Read-only file system")):
        infer(path)
        with TestCase().assertRaisesRegex(clb.DeviceError, "cache.*binutils"):
            clb.neg(X)
        infer(path)


def resident_bytes():
    clb.default_context().finish()
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def memory_is_steady(path):
    x, model = clb.tensor(X), clb.load(path)
    for name, count, action in [
        ("eager calls", 50_000, lambda: eagerly(x)),  # Two calls each, and never a wait.
        ("inferences", 10_000, lambda: model(X)),
        ("loads", 200, lambda: clb.load(path)(X)),
    ]:
        sizes = []
        for repeats in (count // 10, count):
            for _ in range(repeats):
                action()
            sizes.append(resident_bytes())
        assert sizes[1] < 1.02 * sizes[0], f"{name} grew memory: {sizes}"


def dead_context(path):
    """As NVIDIA's driver after a kernel's fault: it refuses every question and wait from then on."""

    def refuse(code):
        def call(*_):
            raise cl.LogicError(cl._cl._ErrorRecord(msg="", code=code, routine="driver"))

        return call

    context = clb.Context(target="generic")
    model, x = clb.load(path, context=context), clb.tensor(X, context=context)
    (pending,), _ = model(x), clb.mul(x, x)
    context.queue.finish()
    backlog.MOST_BYTES = 0
    cl.Event.command_execution_status = property(refuse(-9999))
    cl.Event.wait = cl.CommandQueue.finish = refuse(cl.status_code.INVALID_COMMAND_QUEUE)
    for action in (
        lambda: model(X),
        pending.numpy,
        context.finish,
        lambda: [model(x)[0] for _ in range(3)][-1].numpy(),
        lambda: clb.tensor(np.zeros(2**20), context=context).numpy(),
    ):
        with TestCase().assertRaises(clb.DeviceError):
            action()
    clb.mul(x, x)  # For the exit to find.


def threads(path):
    sys.setswitchinterval(1e-5)

    def work(seed):
        own = clb.load(path)
        for turn in range(40):
            x = X + seed * 40 + turn
            for function in (eagerly, shared, own, lambda x: shared(clb.tensor(x))):
                check(function, x)

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: clb.default_context(), range(8)))) == 1
        shared = clb.load(path)
        list(pool.map(work, range(8)))


def spawn(path):
    infer(path)
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.map(infer, [path] * 2)


def in_fork(action):
    """Run `action` in a forked child, which then shuts down as any Python process does."""
    child = os.fork()
    if not child:
        signal.alarm(60)
        action()
        sys.exit()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def fork(path):
    in_fork(lambda: infer(path))  # Importing clbackend starts nothing.
    x, model = clb.tensor(X), clb.load(path)

    def every_use_is_refused():
        for use in (
            x.numpy,
            x.to_pyopencl,
            x.context.finish,
            clb.Context,
            clb.devices,
            lambda: clb.tensor(X),
            lambda: eagerly(x),
            lambda: model(X),
            lambda: model(x),
            lambda: clb.load(path, context=x.context),
        ):
            with np.testing.assert_raises_regex(clb.DeviceError, "forked.*spawn"):
                use()
        model.close()
        x.context.close()

    for _ in range(200):  # Fork while the driver is busy.
        eagerly(x)
    in_fork(every_use_is_refused)
    check(model)
    check(eagerly)


def interrupts(path):
    """Ctrl-C at many different moments, in calls on arrays and on Tensors, whose ends are copied or lent."""
    model, random = clb.load(path), np.random.default_rng(0)
    large = np.tile(X, (4, 4))
    arrays = [X, X + 1, large, large + 1]
    tensors = [clb.tensor(it + 2) for it in arrays]
    calls = [partial(function, x) for function in (model, eagerly) for x in (*arrays, *tensors)]
    for call in calls:
        call()
    arrived = []

    def interrupt(*_):
        arrived.append(True)
        raise KeyboardInterrupt

    def keep_calling(turns):
        while not arrived:
            calls[next(turns)]()

    signal.signal(signal.SIGALRM, interrupt)
    for delay in random.uniform(1e-5, 1e-3, 1500):
        turns = cycle(random.integers(len(calls), size=100).tolist())
        arrived.clear()
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            keep_calling(turns)
            raise AssertionError("an interrupt was swallowed")
        except KeyboardInterrupt:
            pass
        for x in (X + delay.astype("f"), large + 3):
            check(model, x)
    # Another thread would hang on any lock that was left held.
    with ThreadPoolExecutor(1) as pool:
        list(pool.map(check, (model, eagerly)))


def killed_while_writing(path):
    with mock.patch("os.replace", lambda *_: os.kill(os.getpid(), signal.SIGKILL)):
        infer(path)


def full_cache(path):
    no_space = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch("os.replace", side_effect=no_space):
        infer(path)
    assert not list(Path(os.environ["CLBACKEND_CACHE_DIR"]).rglob("*.*"))


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
