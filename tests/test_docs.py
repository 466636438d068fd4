"""The manual's tables equal the code, and its examples run."""

import doctest
import re
from pathlib import Path

import pytest

from clbackend.importers.tflite.operators import READERS
from clbackend.importers.tflite.support import WITHOUT_READERS
from tests.support.probes import types_of
from tests.support.signatures import OPERATORS, signature_of

DOCS = Path(__file__).parents[1] / "docs"
CUSTOM = {
    "Convolution2DTransposeBias": "transpose_conv",
    "TFLite_Detection_PostProcess": "detection_postprocess",
}


def table_rows(page, columns):
    """The rows of that many cells, in tables whose first column is headed "Operator"."""
    tables = re.findall(r"^\| Operator \|.*\n\|-.*\n((?:\|.*\n)+)", (DOCS / page).read_text(), re.MULTILINE)
    rows = [[cell.strip() for cell in line[1:-1].split("|")] for it in tables for line in it.splitlines()]
    return [row for row in rows if len(row) == columns]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


TYPED_ROWS = table_rows("operators.md", 5)


def test_the_operator_tables_name_each_operator_once():
    listed = [name for row in TYPED_ROWS + table_rows("operators.md", 2) for name in quoted(row[0])]
    assert sorted(listed) == sorted([*READERS, *WITHOUT_READERS])


def test_each_operator_is_listed_with_its_eager_function():
    for operators, functions, *_ in TYPED_ROWS:
        if operators:
            assert quoted(functions) == [CUSTOM.get(name, name.lower()) for name in quoted(operators)]
    assert {name for row in TYPED_ROWS for name in quoted(row[1])} == set(OPERATORS)


@pytest.mark.parametrize(
    ("name", "plain", "quantized"), [(name, *row[2:4]) for row in TYPED_ROWS for name in quoted(row[1])]
)
def test_the_listed_types_are_those_that_the_operator_takes(name, plain, quantized):
    assert types_of(name) == (plain, quantized)


def test_the_reference_gives_every_operator_s_signature():
    text = (DOCS / "api.md").read_text()
    listed = {
        name: signature
        for names, signature in re.findall(r"^\| (`.+`) \| `(\(.*\))` \|$", text, re.MULTILINE)
        for name in quoted(names)
    }
    listed |= re.findall(r"^    clb\.(\w+)(\(.*\))$", text, re.MULTILINE)
    actual = {name: signature_of(it).replace(", out=None", "") for name, it in OPERATORS.items()}
    assert listed == {name: it.replace(", *)", ")") for name, it in actual.items()}


@pytest.mark.parametrize("page", ["api.md", "arithmetic.md"])
def test_the_examples_print_what_the_page_says(page):
    source = "\n".join(re.findall(r"```pycon\n(.*?)```", (DOCS / page).read_text(), re.DOTALL))
    examples = doctest.DocTestParser().get_doctest(source, {}, page, page, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed
