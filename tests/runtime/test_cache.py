import errno
import os
import stat
from types import SimpleNamespace

import pytest

from clbackend.runtime import cache
from clbackend.runtime.cache import DiskCache, cache_folder


def test_the_folder_follows_the_environment(monkeypatch, tmp_path):
    monkeypatch.delenv("CLBACKEND_CACHE_DIR", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for name, inside in [
        ("HOME", ".cache/clbackend"),
        ("XDG_CACHE_HOME", "clbackend"),
        ("CLBACKEND_CACHE_DIR", ""),
    ]:
        monkeypatch.setenv(name, str(tmp_path))
        assert cache_folder() == tmp_path / inside


@pytest.mark.parametrize(
    "damage", [lambda it: b"", lambda it: it[:-1], lambda it: it[:-1] + b"?", lambda it: bytes(len(it))]
)
def test_a_damaged_entry_is_a_miss_and_is_replaced(tmp_path, damage):
    disk = DiskCache(tmp_path)
    disk.put("key", b"payload")
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert disk.get("key") is None
    disk.put("key", b"payload")
    assert disk.get("key") == b"payload"


def test_an_entry_under_another_key_is_a_miss(tmp_path):
    disk = DiskCache(tmp_path)
    disk.put("a", b"payload")
    (tmp_path / "a.entry").rename(tmp_path / "b.entry")
    assert disk.get("b") is None


def test_a_folder_with_room_is_listed_seldom_and_still_keeps_its_bound(tmp_path, monkeypatch):
    disk, listings, scandir = DiskCache(tmp_path, max_bytes=640_000), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listings.append(folder) or scandir(folder))
    for number in range(30):
        disk.put(str(number), bytes(968))
    assert len(listings) == 3
    for number, nbytes in enumerate([605_000, 3000, 3000, 3000]):
        disk.put(f"later{number}", bytes(nbytes))
        assert sum(it.stat().st_size for it in tmp_path.glob("*.entry")) <= 640_000


def test_the_least_recently_used_go_first(tmp_path):
    disk = DiskCache(tmp_path, max_bytes=3500)
    for age, key in enumerate("abc"):
        disk.put(key, bytes(1000))
        os.utime(tmp_path / f"{key}.entry", (age, age))
    disk.get("a")
    disk.put("d", bytes(1000))
    assert [key for key in "abcd" if disk.get(key)] == ["a", "c", "d"]


def test_an_oversized_entry_evicts_nothing(tmp_path):
    disk = DiskCache(tmp_path, max_bytes=3500)
    disk.put("small", b"payload")
    os.utime(tmp_path / "small.entry", (0, 0))
    disk.put("huge", bytes(4000))
    assert (disk.get("small"), disk.get("huge")) == (b"payload", None)


def test_only_old_partial_files_are_removed(tmp_path):
    for name in ("old.partial", "new.partial", "notes.txt"):
        (tmp_path / name).touch()
    for name in ("old.partial", "notes.txt"):
        os.utime(tmp_path / name, (0, 0))
    DiskCache(tmp_path).put("key", b"")
    assert {it.name for it in tmp_path.iterdir()} == {"key.entry", "new.partial", "notes.txt"}


def test_a_full_disk_keeps_the_old_entry_and_leaves_no_litter(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    disk = DiskCache(tmp_path)
    disk.put("key", b"old")
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        disk.put("key", b"new")
    assert disk.get("key") == b"old"
    assert len(list(tmp_path.iterdir())) == 1


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize(
    ("umask", "folders", "entries"), [(0, 0o755, 0o644), (0o27, 0o750, 0o640), (0o77, 0o700, 0o600)]
)
def test_others_may_read_as_the_umask_says_and_never_write(tmp_path, umask, folders, entries):
    new, old = tmp_path / "cache" / "programs", tmp_path / "old"
    old.mkdir(0o700)
    before = os.umask(umask)
    try:
        for folder in (new, old):
            DiskCache(folder).put("key", b"payload")
    finally:
        os.umask(before)
    assert [mode_of(it) for it in (new.parent, new, old)] == [folders] * 3
    assert [mode_of(it) for it in (*new.iterdir(), *old.iterdir())] == [entries] * 2


@pytest.mark.parametrize("mode", [0o775, 0o757, 0o1777])
def test_a_folder_that_others_can_write_is_not_used(tmp_path, caplog, mode):
    disk = DiskCache(tmp_path)
    disk.put("key", b"payload")
    tmp_path.chmod(mode)
    disk.put("other", b"payload")
    assert disk.get("key") is None and len(list(tmp_path.iterdir())) == 1
    assert "other users can write" in caplog.text


def test_an_entry_that_others_can_write_is_a_miss_and_is_replaced(tmp_path):
    disk = DiskCache(tmp_path)
    disk.put("key", b"payload")
    (tmp_path / "key.entry").chmod(0o664)
    assert disk.get("key") is None
    disk.put("key", b"payload")
    assert disk.get("key") == b"payload"


def test_another_users_folder_is_used_only_if_all_trust_that_user(tmp_path, monkeypatch):
    disk, owner = DiskCache(tmp_path), os.geteuid()
    disk.put("key", b"payload")
    monkeypatch.setattr(os, "geteuid", lambda: owner + 1)
    monkeypatch.setattr(cache, "owners_trusted_by_all", lambda: [owner])
    assert disk.get("key") == b"payload"
    monkeypatch.setattr(cache, "owners_trusted_by_all", list)
    assert disk.get("key") is None


@pytest.mark.parametrize("flaw", ["mode", "owner"])
def test_a_read_only_mount_is_trusted_whatever_its_modes_and_owner(tmp_path, monkeypatch, flaw):
    disk, owner = DiskCache(tmp_path), os.geteuid()
    disk.put("key", b"payload")
    if flaw == "mode":
        tmp_path.chmod(0o777)
        (tmp_path / "key.entry").chmod(0o666)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: owner + 1)
        monkeypatch.setattr(cache, "owners_trusted_by_all", list)
    assert disk.get("key") is None

    def refuse(*_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_flag=os.ST_RDONLY))
    monkeypatch.setattr(os, "utime", refuse)
    assert disk.get("key") == b"payload"
