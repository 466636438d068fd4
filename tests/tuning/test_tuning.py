import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from clbackend.kernels.target import Target
from clbackend.kernels.variants import Choice
from clbackend.runtime.opencl.devices import Device
from clbackend.tuning.files import TuningFile, TuningFileError, entry_for, load_choices

VERSION_1 = Path(__file__).with_name("tuning_version_1.json").read_text()
DEVICE, TARGET = Device("Mali-G610 r0p0", "gpu", "ARM Platform", "0:0", "3.0", None), Target("mali")
WINNER = Choice("copy", "tiles", (("group", 64), ("side", 4)))


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("CLBACKEND_TUNING_DIR", str(tmp_path))
    return TuningFile(DEVICE, TARGET)


def test_a_stored_version_1_file_is_found_and_read(file):
    file.path.with_name("mali-g610-r0p0-9d691dec-mali.json").write_text(VERSION_1)
    key = "elementwise int8[1, 4096] int8[1, 4096] -> int8[1, 4096] steps=3"
    winners = {name: choice for name, choice in load_choices(DEVICE, TARGET).items() if choice}
    assert winners == {key: Choice("elementwise", "vectors", (("lanes", 8),))}
    assert load_choices(DEVICE, Target("generic")) == {}


def test_a_rewrite_keeps_what_it_does_not_understand(file):
    file.path.write_text(VERSION_1)
    file.merge({"new": entry_for(WINNER, 2e-3, 1e-3)})
    rewritten = json.loads(file.path.read_text())
    del rewritten["entries"]["new"]
    assert rewritten == json.loads(VERSION_1)
    assert load_choices(DEVICE, TARGET)["new"] == WINNER


def test_the_default_can_take_its_place_back(file):
    file.merge({"task": entry_for(WINNER, 2e-3, 1e-3)})
    file.merge({"task": entry_for(None, 2e-3, 2e-3)})
    assert load_choices(DEVICE, TARGET) == {"task": None}


def test_new_entries_are_on_the_disk_before_they_replace_the_old(file, monkeypatch):
    file.path.write_text(VERSION_1)
    synced = []
    monkeypatch.setattr(os, "fsync", lambda it: synced.append((os.fstat(it).st_size, file.path.read_text())))
    file.merge({"task": entry_for(WINNER, 2, 1)})
    assert synced == [(file.path.stat().st_size, VERSION_1)]


def test_writers_at_once_lose_nothing(file):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: file.merge({str(key): entry_for(WINNER, 2, 1)}), range(40)))
    assert len(file.entries()) == 40
    assert list(file.path.parent.iterdir()) == [file.path]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"version": 2, "entries": {}}', "format version 2"),
        (VERSION_1.encode()[:200], "damaged"),
        (b"", "damaged"),
        (b"\xff\xff\xff", "damaged"),
        (b"[1]", "no format version"),
        (b'{"version": 1, "entries": []}', "no table"),
    ],
)
def test_a_newer_or_damaged_file_warns_and_is_never_overwritten(file, content, message):
    file.path.write_bytes(content)
    with pytest.warns(RuntimeWarning, match=message):
        assert load_choices(DEVICE, TARGET) == {}
    with pytest.raises(TuningFileError, match=message):
        file.merge({"task": entry_for(WINNER, 2, 1)})
    assert file.path.read_bytes() == content


def test_an_unusable_folder_fails_only_writing(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CLBACKEND_TUNING_DIR", str(tmp_path / "file" / "tuning"))
    assert load_choices(DEVICE, TARGET) == {}
    with pytest.raises(TuningFileError, match="cannot be written"):
        TuningFile(DEVICE, TARGET).merge({})
