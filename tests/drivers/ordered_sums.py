"""Run by a child on another driver: a layer norm whose integers depend on the order of a float sum."""

from tests.ops.test_recurrent import test_the_8x8_8_form

if __name__ == "__main__":
    test_the_8x8_8_form()
