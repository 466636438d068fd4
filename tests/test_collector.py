import gc

import pytest

import clbackend as clb
from clbackend.collector import collecting_seldom


@pytest.fixture(autouse=True)
def users_thresholds():
    before = gc.get_threshold()
    gc.set_threshold(500, 7, 9)
    yield gc.get_threshold()
    gc.set_threshold(*before)


def test_overlapping_uses_may_end_in_any_order(users_thresholds):
    first, second = collecting_seldom(), collecting_seldom()
    for context in (first, second):
        context.__enter__()
        assert gc.get_threshold()[0] > 500 and gc.isenabled()
    for context in (first, second):
        context.__exit__(None, None, None)
    assert gc.get_threshold() == users_thresholds


def test_what_the_user_chooses_meanwhile_stays():
    with collecting_seldom():
        gc.set_threshold(0)
    with collecting_seldom():
        assert gc.get_threshold()[0] == 0
    assert gc.get_threshold()[0] == 0


def test_a_failed_load_leaves_the_thresholds(users_thresholds):
    with pytest.raises(clb.ModelError):
        clb.load(b"\0\0\0\0TFL3 cut short")
    assert gc.get_threshold() == users_thresholds
