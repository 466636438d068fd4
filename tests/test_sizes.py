"""A free size must behave as an int does, in every call that meets the conditions that its uses left."""

import operator
from functools import partial
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clbackend.ir.dimensions import Dimensions, Sizes
from clbackend.ir.size_programs import SizeWriter
from clbackend.ir.sizes import (
    computed,
    divides,
    fixed,
    is_free,
    key_of,
    known_equal,
    larger,
    least,
    reaches,
    smaller,
)
from tests.support.sizes import sizes_for

LENGTHS = st.tuples(st.integers(1, 12), st.integers(1, 12))
FUNCTIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": lambda a, b: a // b if b else a,
    "%": lambda a, b: a % b if b else a,
    "larger": larger,
    "smaller": smaller,
    "reaches": reaches,
    "branch": lambda a, b: a + 1 if a < b else abs(b),
    "equal": lambda a, b: a if a == b else 2 * b,
}
FORMULAS = st.recursive(
    st.sampled_from(["height", "width"]) | st.integers(-3, 8),
    lambda inner: st.tuples(st.sampled_from(sorted(FUNCTIONS)), inner, inner),
    max_leaves=7,
)


def value_of(formula, height, width):
    if isinstance(formula, tuple):
        return FUNCTIONS[formula[0]](*(value_of(it, height, width) for it in formula[1:]))
    return {"height": height, "width": width}.get(formula, formula)


def free_lengths(*examples):
    dimensions = Dimensions()
    return dimensions, *(dimensions.free(it, 64, at_least=1) for it in examples)


@settings(max_examples=300)
@given(FORMULAS, LENGTHS, st.lists(LENGTHS, min_size=4, max_size=4))
def test_arithmetic_agrees_with_ints_wherever_the_conditions_hold(formula, example, others):
    dimensions, *lengths = free_lengths(*example)
    size = value_of(formula, *lengths)
    assert sizes_for(dimensions, example) is not None
    for call in (example, *others):
        if sizes := sizes_for(dimensions, call):
            assert sizes(size) == value_of(formula, *call) >= least(size)
            writer = SizeWriter()
            listed = writer.size_list([7, size, size])
            assert listed(writer.program(sizes.atom_values)).tolist() == [7, sizes(size), sizes(size)]


QUESTIONS = (
    *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
    lambda a, b: b <= a <= b,
    lambda a, b: bool(a - b),
    lambda a, b: a in {b},
    lambda a, b: a in [b],
    lambda a, b: (a, 1) in {(b, 1): None},
    lambda a, b: len({a, b}),
    lambda a, _: a == 5.0,
    lambda a, _: (np.arange(8) == a).tolist(),
    lambda a, _: (a != np.arange(8)).tolist(),
)


@settings(max_examples=300)
@given(FORMULAS, FORMULAS, LENGTHS, st.lists(st.sampled_from(QUESTIONS), max_size=3))
def test_every_answer_holds_in_every_call_that_meets_the_conditions(first, second, example, questions):
    dimensions, *lengths = free_lengths(*example)
    a, b = value_of(first, *lengths), value_of(second, *lengths)
    answers = [ask(a, b) for ask in questions]
    is_known_equal = known_equal(a, b) or key_of(a) == key_of(b)
    for call in filter(partial(sizes_for, dimensions), product(range(1, 13), repeat=2)):
        numbers = value_of(first, *call), value_of(second, *call)
        assert answers == [ask(*numbers) for ask in questions]
        assert numbers[0] == numbers[1] or not is_known_equal


def test_known_equal_leaves_no_condition_and_uses_those_that_there_are():
    dimensions, height, width = free_lengths(1, 1)
    assert not known_equal(height, 1) and not known_equal([(2, height)], [(2, width)])
    assert sizes_for(dimensions, [2, 3]) is not None
    assert height * height == width * width and known_equal(width * width, height * height)
    assert height == width and known_equal([(2, 3 * height)], [(2, 3 * width)])


def test_what_cancels_is_a_plain_int_and_leaves_no_condition():
    dimensions, height, width = free_lengths(5, 7)
    assert [height * width * 12 // (width * height), (2 * height + 3) % 2, height - height] == [12, 1, 0]
    assert not is_free(height - height) and height > 0
    assert divides(4, 8 * height + 4) and not divides(5, height)
    assert sizes_for(dimensions, [1, 1000]) is not None


@pytest.mark.parametrize(
    "use", [int, hash, range, lambda it: fixed([it]), lambda it: it == 5, lambda it: it / 2]
)
def test_a_use_that_needs_the_number_fixes_that_length_alone(use):
    dimensions, height, _ = free_lengths(5, 7)
    use(height)
    assert sizes_for(dimensions, [5, 8]) is not None and sizes_for(dimensions, [6, 7]) is None


@settings(max_examples=100)
@given(FORMULAS, LENGTHS, LENGTHS)
def test_an_adopted_size_holds_for_lower_bounds_too(formula, example, call):
    owner, *lengths = free_lengths(*example)
    size, dimensions = value_of(formula, *lengths), Dimensions()
    for length in example:
        dimensions.free(length, 64, at_least=0)
    adopted, call = dimensions.adopted(size, owner), dict(enumerate(it - 1 for it in call))
    assert Sizes(dimensions.atoms, dict(call))(adopted) == Sizes(owner.atoms, call)(size) >= least(adopted)


def test_a_size_program_works_out_again_only_what_a_changed_length_decides():
    def noted(length):
        seen.append(length)
        return 2 * length

    dimensions, writer, seen = Dimensions(), SizeWriter(), []
    a, b = (dimensions.free(3, 3, 1) for _ in range(2))
    total = writer.register(computed(noted, a) + a * b)
    seen.clear()
    calls = [(3, 4), (3, 5), (6, 5), (6, 5), (3, 4)]
    results = [writer.program(dict(enumerate(lengths))) for lengths in calls]
    assert [registers[total] for registers in results] == [2 * x + x * y for x, y in calls]
    assert seen == [3, 6, 3]
