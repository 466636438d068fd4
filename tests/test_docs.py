"""The manual's tables equal the code, its examples run, and what it links to or names exists."""

import doctest
import re

import numpy as np
import pytest
from PIL import Image

from clbackend.importers.onnx.operators import SUPPORTED
from clbackend.importers.tflite.operators import READERS
from clbackend.importers.tflite.support import WITHOUT_READERS
from tests.support.cases import Cases
from tests.support.manual import DOCS, ROOT, quoted, table_rows
from tests.support.onnx_models import OnnxGraph
from tests.support.probes import types_of
from tests.support.signatures import OPERATORS, signature_of

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]
# The operators whose eager function is not their name in lower case.
RENAMED = {
    "AudioSpectrogram": "audio_spectrogram",
    "Convolution2DTransposeBias": "transpose_conv",
    "NON_MAX_SUPPRESSION_V4": "non_max_suppression",
    "NON_MAX_SUPPRESSION_V5": "non_max_suppression",
    "TFLite_Detection_PostProcess": "detection_postprocess",
    "aeq.hadamard_rotation": "hadamard_rotation",
}


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def is_in_the_source(path):
    return any((folder / path).exists() for folder in (ROOT, ROOT / "clbackend"))


TYPED_ROWS = table_rows("operators.md", 4)
# Each eager function, with its plain and its quantized types.
FUNCTIONS = [
    (RENAMED.get(name, name.lower()), plain, quantized.replace("all", "i8 u8 i16"))
    for names, plain, quantized, _ in TYPED_ROWS
    for name in quoted(names)
    if plain
]


def test_the_operator_tables_name_each_operator_once():
    listed = [name for row in TYPED_ROWS + table_rows("operators.md", 2) for name in quoted(row[0])]
    assert sorted(name for name in listed if name not in OPERATORS) == sorted([*READERS, *WITHOUT_READERS])


def test_the_onnx_tables_name_each_operator_once():
    listed = [name for row in table_rows("onnx.md", 2) for name in quoted(row[0])]
    assert sorted(listed) == sorted(["Constant", *(it.removeprefix("com.microsoft.") for it in SUPPORTED)])


def test_each_eager_function_is_listed():
    assert {name for name, *_ in FUNCTIONS} == set(OPERATORS)


@pytest.mark.parametrize(("name", "plain", "quantized"), FUNCTIONS)
def test_the_listed_types_are_those_that_the_operator_takes(name, plain, quantized):
    assert types_of(name) == (plain, quantized)


def test_the_reference_gives_every_operator_s_signature():
    text = (DOCS / "functions.md").read_text()
    listed = {
        name: signature
        for names, signature in re.findall(r"^\| (`.+`) \| `(\(.*\))` \|$", text, re.MULTILINE)
        for name in quoted(names)
    }
    listed |= re.findall(r"^    clb\.(\w+)(\(.*\))$", text, re.MULTILINE)
    actual = {name: signature_of(it).replace(", out=None", "") for name, it in OPERATORS.items()}
    assert listed == {name: it.replace(", *)", ")") for name, it in actual.items()}


def examples(page, language):
    return "\n".join(re.findall(rf"(?ms)^```{language}\n(.*?)```", page.read_text()))


@pytest.mark.parametrize("page", [it for it in PAGES if examples(it, "pycon")], ids=lambda it: it.name)
def test_the_examples_print_what_the_page_says(page):
    parsed = doctest.DocTestParser().get_doctest(examples(page, "pycon"), {}, page.name, page.name, 0)
    failed, attempted = doctest.DocTestRunner().run(parsed)
    assert attempted and not failed


@pytest.mark.parametrize("page", [it for it in PAGES if examples(it, "python")], ids=lambda it: it.name)
def test_the_programs_run_as_typed(page, tmp_path, monkeypatch):
    """On files with the real ones' inputs and outputs."""
    classifier, encoder = Cases(), OnnxGraph()
    row = classifier.tensor((), np.uint8)
    picture = classifier.input((1, 224, 224, 3), np.uint8)
    classifier.op("RESHAPE", [picture, classifier.constant(np.int32([1, -1]))], [row])
    classifier.add("SLICE", [row, *map(classifier.constant, np.int32([[0, 0], [1, 1001]]))], np.uint8)
    names = "input_ids", "attention_mask", "token_type_ids"
    encoder.output(encoder("Concat", *(encoder.input([1, "n"], np.int64, it) for it in names), axis=0))
    (tmp_path / "mobilenet_v2.tflite").write_bytes(classifier.build())
    (tmp_path / "minilm.onnx").write_bytes(encoder.build())
    Image.new("RGB", (64, 48)).save(tmp_path / "cat.bmp")
    monkeypatch.chdir(tmp_path)
    exec(examples(page, "python"), defined := {})
    assert defined.keys() & {"scores", "outputs"}


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_every_relative_link_and_anchor_resolves(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [it for it in links if not resolves(page, it)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_every_source_file_that_a_page_names_exists(page):
    paths = re.findall(r"\b\w+/[\w/.]+\.(?:py|mako)\b", page.read_text())
    assert [it for it in paths if not is_in_the_source(it)] == []


def test_every_folder_and_class_that_the_architecture_names_exists():
    names = quoted(prose(DOCS / "architecture.md"))
    source = "".join(
        it.read_text() for folder in ("clbackend", "tests/support") for it in (ROOT / folder).rglob("*.py")
    )
    classes = {it for it in names if re.fullmatch(r"([A-Z][a-z]+)+", it)}
    assert classes and classes <= set(re.findall(r"^(?:class )?(\w+)(?:[(:]| = )", source, re.MULTILINE))
    assert [it for it in names if it.endswith("/") and not is_in_the_source(it)] == []
