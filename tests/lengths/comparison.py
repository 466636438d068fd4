"""Each case compiled with free lengths at one size, beside its static compilation at others.

As a program, it does so more widely than the tests, on the device that CLBACKEND_DEVICE names:

    python -m tests.lengths.comparison --seeds 5 --longest 300 cpu mali gpu
"""

import argparse
import sys
import zlib
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from unittest.mock import patch

import numpy as np

import clbackend as clb
from clbackend import tolerance
from clbackend.api.network import Network
from clbackend.compiler import specialization
from clbackend.importers.reader import read_model
from clbackend.storable import encode
from tests.drivers.trials import PROFILES, profile_target
from tests.lengths.cases import CASES
from tests.lengths.shared_programs import NotBuiltYet, SharedPrograms
from tests.support.devices import device_for

# Around the widths of vectors, tiles and work-groups.
LENGTHS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 100, 127, 129, 257, 300, 1025, 4100)
_ALIKE = (13, 25)


def sizes_of(label, seed, longest):
    """All ones, small lengths, any lengths, and two neighbours."""
    rng, count = np.random.default_rng([seed, zlib.crc32(label.encode())]), CASES[label].length_count
    choices = [it for it in LENGTHS if it <= longest]
    while np.prod(any_lengths := rng.choice(choices, count)) > 32 * longest:
        pass
    usual = rng.integers(5, 8, count)
    drawn = [np.ones(count, int), rng.integers(1, 4, count), any_lengths, usual, usual + 1]
    return list(dict.fromkeys(tuple(it.tolist()) for it in drawn))


@cache
def _network(label):
    return Network(read_model(CASES[label].content))


@cache
def _arrays(label, lengths):
    return CASES[label].arrays(lengths)


def _static_compilations():
    def static(infer, shapes, contents, _):
        return specialization.with_fixed_lengths(infer, shapes, contents)

    return patch.object(specialization, "with_free_lengths", static)


def _when_built(action):
    """Yields until the kernels are there. A refusal is a result like any other."""
    while True:
        try:
            return action()
        except NotBuiltYet:
            yield
        except (clb.ShapeError, clb.UnsupportedError) as refusal:
            return refusal


class Comparison:
    """Its checks are generators, which wait for each other so that all their kernels are built together."""

    def __init__(self, device, stack):
        self._device, self._stack = device, stack
        self._contexts, self._programs, self._expected = {}, [], {}
        self.problems = []

    def run(self, checks):
        waiting = list(checks)
        while waiting := [it for it in waiting if next(it, "done") != "done"]:
            for it in self._programs:
                it.build_wanted()

    def static(self, label, lengths):
        """The portable kernels are the fewest, and share the least with those under test."""

        def call():
            with _static_compilations():
                model.reset()
                return model.run(0, _arrays(label, lengths)).arrays

        model = yield from self._model(label, "generic")
        self._expected[label, lengths] = yield from _when_built(call)

    def free(self, label, profile, sizes, compiles_ahead=False):
        """The first of `sizes` is the example, unless it is refused or the model compiles as at a load."""
        model = yield from self._model(label, profile)
        if compiles_ahead:
            yield from _when_built(partial(model.compile, 0, model.outline.interfaces[0].stored_shapes))
        compilations = []
        start = "loaded" if compiles_ahead else f"first called at {sizes[0]}"
        for lengths in sizes:
            place = f"{label} on {profile}, {start}, at {lengths}"
            try:
                actual = yield from _when_built(partial(self._call, model, _arrays(label, lengths), place))
            except Exception as error:
                self.problems.append(f"{place}: {error!r}")
                return
            if problem := _difference(actual, self._expected[label, lengths]):
                self.problems.append(f"{place}: {problem}")
            if not isinstance(actual, clb.Error):
                compilations.append(_latest_compilation(model))
        if len(set(compilations)) == len(compilations) and not CASES[label].fixes_lengths:
            yield from self._check_sharing(label, profile, model)

    def _check_sharing(self, label, profile, model):
        """Drawn sizes may all differ in what a compilation rightly depends on, such as a remainder."""
        compilations = set()
        for length in _ALIKE:
            yield from _when_built(
                partial(model.run, 0, _arrays(label, (length,) * CASES[label].length_count))
            )
            compilations.add(_latest_compilation(model))
        if len(compilations) > 1:
            self.problems.append(f"{label} on {profile}: no compilation served two sizes, not even {_ALIKE}")

    def _call(self, model, arrays, place):
        model.reset()
        with patch.object(specialization, "log") as log:
            results = model.run(0, arrays).arrays
        if log.info.called:
            self.problems.append(f"{place}: free lengths failed where static ones compile")
        for call in model.latest[0]:
            encode(
                (call.executable.compilation.guard, call.executable.recipe)
            )  # It raises unless all is data.
        return results

    def _model(self, label, profile):
        model = yield from _when_built(lambda: _network(label).on(self._context(profile)))
        assert not isinstance(model, clb.Error), f"{label}: {model}"
        return model

    def _context(self, profile):
        if profile not in self._contexts:
            device = device_for(PROFILES[profile]["name"], self._device)
            target = replace(profile_target(device, profile), relays=False)
            if profile == "generic":  # Laying out so many arenas would take a quarter of the time.
                target = replace(target, exact_buffers=True)
            self._contexts[profile] = self._stack.enter_context(clb.Context(device, target))
            self._programs.append(SharedPrograms(self._contexts[profile]))
        return self._contexts[profile]


def _latest_compilation(model):
    return frozenset(it.executable for it in model.latest[0])


def _difference(actual, expected):
    refusals = [isinstance(it, clb.Error) for it in (actual, expected)]
    if any(refusals):
        return None if all(refusals) else f"it gives {actual!r:.200}, and the static one {expected!r:.200}"
    pairs = zip(actual, expected, strict=True)
    return next(filter(None, (tolerance.mismatch(*it, tolerance.SPECTRUM) for it in pairs)), None)


def problems_of(assignments, seeds=(0,), longest=33, every_example=False):
    """`assignments` are pairs of a case's label and a profile of `tests.drivers.trials`."""
    with ExitStack() as stack:
        comparison = Comparison(clb.default_context().device, stack)
        runs = [(*it, sizes_of(it[0], seed, longest)) for it in assignments for seed in seeds]
        wanted = dict.fromkeys((label, lengths) for label, _, sizes in runs for lengths in sizes)
        comparison.run(comparison.static(*it) for it in wanted)
        checks = []
        for label, profile, sizes in runs:
            checks.append(comparison.free(label, profile, sizes[::-1], compiles_ahead=True))
            for first in range(len(sizes) if every_example else 1):
                checks.append(comparison.free(label, profile, sizes[first:] + sizes[:first]))
        comparison.run(checks)
        return comparison.problems


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("profiles", nargs="+", choices=PROFILES)
    parser.add_argument("--cases", default="", help="only those whose labels start so")
    parser.add_argument("--share", type=int, default=1, help="each profile takes one case in so many")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--longest", type=int, default=33, help="the greatest length to draw")
    parser.add_argument(
        "--every-example", action="store_true", help="compile at each size, not only at the least"
    )
    options = parser.parse_args()
    labels = [it for it in CASES if it.startswith(options.cases)]
    assignments = dealt(labels, options.profiles, options.share)
    problems = problems_of(assignments, range(options.seeds), options.longest, options.every_example)
    print(f"{len(assignments)} pairs of a case and a profile, {len(problems)} problems")
    sys.exit("\n".join(problems) or None)


def dealt(labels, profiles, share):
    return [(label, it) for at, it in enumerate(profiles) for label in labels[at % share :: share]]


if __name__ == "__main__":
    main()
