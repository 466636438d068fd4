import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clbackend.importers.labels import LabelError, LabelFile
from clbackend.limits import MAX_LABEL_BYTES
from tests.support.shared_models import MODELS, needs_shared_models


def names(text, classes):
    return LabelFile(text.encode() if isinstance(text, str) else text, "labels.txt").names(classes)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("words", [("café", "thé"), ("£5", "10 €"), ("piña", "men\u2019s"), ("a", "±")])
def test_encodings_and_line_endings(encoding, ending, words):
    assert names("".join(f"{it} {ending}" for it in words).encode(encoding), 2) == dict(enumerate(words))


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("separator", [" ", "  ", "\t", ":", ": ", ",", ";", ". ", ") ", " - ", "="])
def test_numbered_from_0_or_1(first, separator):
    text = f"{first + 1}{separator}hot dog\n\n {first}{separator}20 km/h\n"
    assert names(text, 2) == {0: "20 km/h", 1: "hot dog"}


@pytest.mark.parametrize(
    "text",
    [
        "Labels\ncat\nhot dog\nemu",
        "Animals\ncat\nhot dog\nemu",
        "animals\n\ncat\nhot dog\nemu",
        "animals\n=======\ncat\nhot dog\nemu",
        "label\ncat\nhot dog\nemu",
        "3\ncat\nhot dog\nemu",
        "# from 2024\ncat\n// food\nhot dog  # not a dog\n#birds\nemu",
        "cat\n\nhot dog\n\nemu\n\n",
        "\ncat\nhot dog\nemu\n\nand 255 marks pixels\nto ignore",
        "__background__\ncat\nhot dog\nemu",
        "???\ncat\nhot dog\nemu",
        '"cat",\n"hot dog",\n"emu",\n,,\n',
        "cat, hot dog, emu",
        "animals\n1 cat\n2 hot dog\n3 emu",
        "3 classes\n0 cat\n1 hot dog\n2 emu",
        "3 classes\n1 cat\n2 hot dog\n3 emu",
        "0 background\n1 cat\n2 hot dog\n3 emu",
        "emu 2\ncat 0\nhot dog 1",
        "id,name\n0,cat\n1,hot dog\n2,emu",
        "Nummer;Tier\n1;cat\n2;hot dog\n3;emu",
        'sep=;\nMy animals;;\nName;Class ID;Legs\nemu;3;2\ncat;1;4\n"hot\ndog";2;0\n;;\nTotal;;',
        "index,mid,display_name\n0,/m/1,cat\n1,/m/2,hot dog\n2,/m/3,emu",
        "name\tcolour\ncat\tgrey\nhot dog\tred\nemu\tgrey",
        ",0\n0,cat\n1,hot dog\n2,emu",
        "id,name\n17,cat\n58,hot dog\n90,emu",
        "path: data\nnames:\n  0: cat\n  1: hot dog\n  2: emu",
        "names:\n- cat\n- hot dog\n- emu",
        '["cat", "hot dog", "emu"]',
        '```json\n[\n  "cat",\n  "hot dog",\n  "emu",\n]\n```',
        '{"2": "hot dog", "1": "cat", "3": "emu", "remark": "mine"}',
        '{"emu": 2, "cat": 0, "hot dog": 1}',
        '{"0": ["n01", "cat"], "1": ["n02", "hot dog"], "2": ["n03", "emu"]}',
        '{"version": 2, "id2label": {"0": "cat", "1": "hot dog", "2": "emu"}}',
        '[{"id": 3, "name": "emu"}, {"id": 1, "name": "cat"}, {"id": 2, "name": "hot dog"}]',
        "{0: 'cat',\n 1: 'hot dog',\n 2: 'emu'}",
        "item {\n name: '/m/1'\n id: 1\n display_name: 'cat'\n}\nitem { id: 2 display_name: \"hot dog\" }\n"
        "item { id: 3 display_name: 'emu' }",
    ],
)
def test_every_form_gives_the_same_names(text):
    assert names(text, 3) == {0: "cat", 1: "hot dog", 2: "emu"}


@pytest.mark.parametrize(
    "lines",
    [
        ["20 km/h", "30 km/h", "50 km/h"],
        ["1 star", "2 stars", "3 stars"],
        ["2 euro", "1 euro", "50 cent"],
        ["1 euro", "2 cents", "other"],
        ["level 2", "level 1"],
        ["7 up", "cola"],
        ["1", "2", "0"],
        ["name", "date", "total"],
        ["#", ",", "a"],
        ["[background]", "tench, Tinca"],
        ["[0, 10)", "[10, 20)"],
    ],
)
def test_names_that_look_like_something_else(lines):
    assert names("\n".join(lines), len(lines)) == dict(enumerate(lines))


@pytest.mark.parametrize(
    ("text", "classes", "expected"),
    [
        ("a\n\nb\n\n", 3, {0: "a", 2: "b"}),
        ("0 a\n7 b", 20, {0: "a", 7: "b"}),
        ("1 a\n20 b", 20, {0: "a", 19: "b"}),
        ("1 a\n2 b", 3, {1: "a", 2: "b"}),
        ("id,name\n0,tench, Tinca\n1,b", 2, {0: "tench, Tinca", 1: "b"}),
        ('{"20": 1, "30": 0}', 2, {0: "30", 1: "20"}),
        ("Classes:\nbackground\na", None, {0: "background", 1: "a"}),
        ("no\nyes", None, {0: "no", 1: "yes"}),
        ("fashion model\nchair", None, {0: "fashion model", 1: "chair"}),
        ("stop\n1 euro\n2 cents", None, {0: "stop", 1: "1 euro", 2: "2 cents"}),
        ("Labels\n0 no\n1 yes", None, {0: "no", 1: "yes"}),
        ("1 background\n2 a", None, {0: "background", 1: "a"}),
        ('["a\\u001b[2J", "b"]', 2, {0: r"a\x1b[2J", 1: "b"}),
    ],
)
def test_gaps_and_unknown_counts(text, classes, expected):
    assert names(text, classes) == expected


@pytest.mark.parametrize("form", ["n{0}", "{0} n{0}", "{1} n{0}"])
def test_imagenet_s_list_may_lack_the_background(form):
    text = "\n".join(form.format(it, it + 1) for it in range(1000))
    assert (names(text, 1000)[5], names(text, 1001)[6]) == ("n5", "n5")


@pytest.mark.parametrize(
    ("text", "classes", "message"),
    [
        ("ant\nbee\ncow\ndog", 3, "4 name.*'ant' to 'dog'.* 3 classes"),
        ("ant\nbee", 3, "2 name.* 3 classes"),
        ("Animals:\nant\nbee", 3, "2 name.* 3 classes"),
        ("1 ant\n2 bee", 9, "from 0 or from 1"),
        ("0 ant\n1 bee\n9 cow\n5 dog", 3, "from 0 to 9, but the model has 3"),
        ("id,name\n0,ant\n0,bee", 2, "one class number to several"),
        ("id,name\n0,\n1,", 2, "no names"),
        ('["ant",\n"bee', 2, "JSON.*line 2"),
        ('{"ant": "bee"}', 1, "must hold a list of names"),
        (" \n", 2, "no labels"),
        (b"\x89PNG\r\n\x1a\n" + bytes(64), 2, "not a text file"),
        pytest.param("x" * (MAX_LABEL_BYTES + 1), 1, "at most .* bytes", id="long"),
        pytest.param("x\n" * 300_000, 1, "at most .* lines", id="many"),
        pytest.param("[" + "{}," * 300_000 + "{}]", 1, "at most .* entries", id="many objects"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_refused_with_its_cause(text, classes, message):
    with pytest.raises(LabelError, match=f"^labels.txt: .*{message}"):
        names(text, classes)


PIECES = [*"\n\n\n,;:\t \"'#[]{}012²", "id", "name", "cat", "Labels", "item {", "---", "null", "background"]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=20), st.integers(1, 4))
def test_any_text_gives_names_of_real_classes_or_a_label_error(pieces, classes):
    try:
        found = names("".join(pieces), classes)
    except LabelError:
        return
    assert set(found) <= set(range(classes)) and all(it.isprintable() for it in found.values())


@needs_shared_models
@pytest.mark.parametrize(
    ("file", "classes", "index", "name"),
    [
        ("imagenet", 1001, 286, "Egyptian cat"),
        ("imagenet", 1000, 285, "Egyptian cat"),
        ("coco", 90, 16, "cat"),
        ("pascal_voc", 21, 20, "tvmonitor"),
    ],
)
def test_real_labels(file, classes, index, name):
    assert names((MODELS / f"{file}_labels.txt").read_bytes(), classes)[index] == name
