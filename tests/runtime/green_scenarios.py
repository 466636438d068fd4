"""A process that gevent or eventlet patches, before it imports clbackend or after."""

import sys
from functools import partial


def with_gevent():
    """Gives the ways to start a green thread, and to call a function in a real one."""
    import gevent.monkey

    gevent.monkey.patch_all()
    return (lambda work: gevent.spawn(work).get), gevent.get_hub().threadpool.apply


def with_eventlet():
    import eventlet

    eventlet.monkey_patch()
    import eventlet.tpool

    return (lambda work: eventlet.spawn(work).wait), eventlet.tpool.execute


def main(scenario, path):
    library, order = scenario.split("_")
    if order == "last":
        import clbackend
    spawn, in_a_real_thread = globals()[f"with_{library}"]()
    import clbackend
    from clbackend.runtime.pocl import compiler
    from tests.runtime.scenarios import check, eagerly

    for wait in [spawn(lambda: check(clbackend.load(path))) for _ in range(2)]:
        wait()
    (process,) = compiler._idle.values()
    process.child.close()  # So that a real thread starts one too.
    for wait in [spawn(partial(in_a_real_thread, partial(check, eagerly))) for _ in range(4)]:
        wait()
    assert not compiler._without_process


if __name__ == "__main__":
    main(*sys.argv[1:])
