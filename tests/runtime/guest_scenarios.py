"""What test_guest.py runs in processes of their own, as scenarios.py is run."""

import atexit
import ctypes
import faulthandler
import gc
import logging
import os
import resource
import shutil
import signal
import sys
import threading
import time
import weakref
from pathlib import Path

import numpy as np

import clbackend as clb
from clbackend.api.context import engine_of
from clbackend.child import Child, ChildDiedError
from clbackend.ir.values import TensorType
from clbackend.runtime.opencl import cl
from clbackend.runtime.pocl import compiler, workers
from clbackend.runtime.pocl.host_memory import NewArrays
from clbackend.runtime.pocl.workspace import workspace
from tests.runtime.scenarios import X, check, eagerly


def dispositions():
    """Each signal's handler as the kernel has it, which Python's own record need not be; and the mask."""
    actions = {number: (ctypes.c_void_p * 32)() for number in signal.valid_signals()}
    for number, action in actions.items():
        ctypes.CDLL(None).sigaction(number, None, action)
    return {number: it[0] for number, it in actions.items()}, signal.pthread_sigmask(signal.SIG_BLOCK, ())


def forget_programs():
    """So that the next use of any kernel compiles it."""
    clb.default_context().close()
    clb.default_context()
    shutil.rmtree(os.environ["CLBACKEND_CACHE_DIR"], ignore_errors=True)


def linker(path, first):
    """Put an `ld` on PATH that runs a shell command before it links."""
    script = Path(path).with_name("ld")
    script.write_text(f'#!/bin/sh\n{first}\nexec {shutil.which("ld")} "$@"\n')
    script.chmod(0o755)
    os.environ["PATH"] = f"{script.parent}:{os.environ['PATH']}"


def signals_stay(path):
    caught, handled = [], [signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGQUIT, signal.SIGTERM]
    for number in handled:
        signal.signal(number, lambda number, _: caught.append(number))
    before = dispositions()
    check(clb.load(path))
    assert dispositions() == before
    for number in handled:
        signal.raise_signal(number)
    assert caught == handled


def signals_while_building(path):
    """To the whole group, and from before the first use, in a process that also ignores its children."""
    caught, numbers, stop = [], (signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1), threading.Event()
    for number in numbers:
        signal.signal(number, lambda number, _: caught.append(number))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    def pester():
        while not stop.wait(0.005):
            for number in numbers:
                os.killpg(0, number)

    before, thread = dispositions(), threading.Thread(target=pester, daemon=True)
    thread.start()
    check(clb.load(path))
    stop.set()
    thread.join()
    assert set(caught) == set(numbers) and dispositions() == before


def compiler_killed_as_it_starts(path):
    """As by a signal to our group before it has left that. Where children are ignored, it has no status."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    first_time = f"import os\nif not os.path.exists({path!r} + '.seen'): os.mkdir({path!r} + '.seen')"
    compiler._PRELUDE += f"{first_time}; os.kill(os.getpid(), 9)"
    check(clb.load(path))
    assert Path(f"{path}.seen").exists() and not compiler._without_process


def interrupt_while_linking(path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    armed = Path(path).with_name("armed")
    linker(path, f"rm {armed} 2>/dev/null && kill -INT -{os.getpgrp()} && sleep 60")
    forget_programs()
    armed.touch()
    with np.testing.assert_raises(KeyboardInterrupt):
        clb.load(path)
    check(clb.load(path))


def failing_linker(path):
    armed = Path(path).with_name("armed")
    linker(path, f"[ -e {armed} ] && echo 'ld: No space left on device' >&2 && exit 1")
    forget_programs()
    armed.touch()
    with np.testing.assert_raises_regex(clb.DeviceError, "No space left on device"):
        clb.load(path)
    armed.unlink()
    check(clb.load(path))


def crashing_compiler(path):
    armed = Path(path).with_name("armed")
    linker(path, f"rm {armed} 2>/dev/null && kill -SEGV $PPID && sleep 1 && kill -SEGV $PPID")
    forget_programs()
    armed.touch()
    logging.basicConfig(level=logging.INFO)
    check(clb.load(path))


def sigpipe_at_its_default(path):
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    compiler._IDLE_SECONDS = 1
    check(clb.load(path))
    (idle,) = compiler._idle.values()
    assert idle.child._ending.wait(8)
    check(eagerly)

    child = Child()
    child._process.kill()
    child._ending.wait()
    with np.testing.assert_raises(ChildDiedError):
        child.call(print)


def nothing_runs_in_a_finalizer(path):
    """Python would ignore an interrupt there."""
    context, called = clb.Context(), []
    model, interpreter = clb.load(path, context=context), clb.Interpreter(path, context=context)
    interpreter.allocate_tensors()
    held = [context, model, model(X), model(clb.tensor(X, context=context)), interpreter.tensor(0)()]
    held += [interpreter, NewArrays().new(TensorType((2**25,), np.dtype("u1")))]
    dropped = weakref.ref(engine_of(context))
    del context, model, interpreter
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code))
    held.clear()
    gc.collect()
    sys.setprofile(None)
    assert not called and dropped() is None, called


def no_room_for_kernels(path):
    clb.default_context()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    with np.testing.assert_raises(clb.DeviceError):
        clb.load(path)(X)
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    check(clb.load(path))


def files_deleted(path):
    """The cache and the temporary folder, both before a first launch and before a build."""
    model = clb.load(path)
    for function in (model, eagerly):
        for name in ("CLBACKEND_CACHE_DIR", "TMPDIR"):
            shutil.rmtree(os.environ[name], ignore_errors=True)
        check(function)
    assert workspace().folder.is_relative_to(os.environ["TMPDIR"])


def without_another_python(path):
    sys.frozen, sys.base_exec_prefix = True, "/nowhere"
    signals_stay(path)
    assert compiler._without_process


def pyopencl_came_first(path):
    for platform in cl.get_platforms():
        platform.get_devices()
    check(clb.load(path))
    assert any(workspace().folder.rglob("*.so"))


def pyopencl_came_before_a_fork(path):
    def in_a_child(function):
        if not (child := os.fork()):
            signal.alarm(100)
            function()
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0

    def refused():
        workers._SECONDS_TO_ANSWER = 0.2
        for _ in range(2):
            with np.testing.assert_raises_regex(clb.DeviceError, "forked after"):
                clb.load(path)

    in_a_child(lambda: pyopencl_came_first(path))
    for platform in cl.get_platforms():
        platform.get_devices()
    in_a_child(refused)


def calls_in_a_signal_handler(path):
    model, random, handled = clb.load(path), np.random.default_rng(0), []

    def use():
        check(eagerly)
        check(model)
        clb.default_context().finish()

    def handle(*_):
        use()
        handled.append(True)
        if len(handled) < 1000:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 1e-3))

    faulthandler.dump_traceback_later(100, exit=True)
    signal.signal(signal.SIGALRM, handle)
    handle()
    while len(handled) < 1000:
        use()


def build_in_a_signal_handler(path):
    armed, errors = Path(path).with_name("armed"), []

    def handle(*_):
        try:
            clb.neg(X)
        except clb.DeviceError as error:
            errors.append(str(error))

    signal.signal(signal.SIGUSR1, handle)
    linker(path, f"rm {armed} 2>/dev/null && kill -USR1 {os.getpid()}")
    forget_programs()
    armed.touch()
    check(clb.load(path))
    assert len(errors) == 1 and "interrupted another build" in errors[0]


def exit_with_busy_daemons(path):
    model, x, turns = clb.load(path), np.tile(X, (20, 20)), []

    def serve(function):
        while True:
            try:
                check(function, x)
                turns.append(function)
            except Exception as error:
                print("Traceback:", error, file=sys.stderr)

    functions = [model, eagerly, lambda x: model(clb.tensor(x)), lambda x: clb.load(path)(x)]
    for function in functions:
        threading.Thread(target=serve, args=(function,), daemon=True).start()
    while len(set(turns)) < len(functions):
        time.sleep(0.01)


def finish_waits(path):
    x = clb.tensor(np.ones((2000, 2000), np.float32))
    for _ in range(5):
        clb.transpose(x)
    x.context.finish()
    assert engine_of(x.context).commands.is_idle()


def use_in_an_exit_handler(path):
    def last_words():
        check(model)
        check(eagerly)
        print("handler ran", file=sys.stderr)

    atexit.register(last_words)
    model = clb.load(path)


def outlive_our_modules(path):
    """Python empties the modules that are still held at exit, the latest first."""
    threading.kept = dict(sys.modules), clb.load(path), clb.tensor(X)


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
