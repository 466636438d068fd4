import errno
import os
import stat

import pytest

from clbackend.atomic_files import write_atomically


def test_a_new_file_follows_the_umask_and_an_earlier_one_keeps_its_permissions(tmp_path):
    path, before = tmp_path / ("long" * 63), os.umask(0o027)
    try:
        write_atomically(path, b"first")
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    path.chmod(0o604)
    write_atomically(path, b"second", durable=True)
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"second", 0o604)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch, failure):
    def fail(_):
        raise failure

    (path := tmp_path / "out").write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        write_atomically(path, b"later", durable=True)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"earlier"


def test_an_error_names_the_file(tmp_path):
    with pytest.raises(FileNotFoundError) as raised:
        write_atomically(tmp_path / "absent" / "out", b"")
    assert raised.value.filename == str(tmp_path / "absent" / "out")


def test_a_link_stays_a_link(tmp_path):
    (link := tmp_path / "link").symlink_to("target")
    for content in (b"made", b"replaced"):
        write_atomically(link, content)
        assert link.is_symlink() and (tmp_path / "target").read_bytes() == content


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reading:
        write_atomically(pipe, b"through")
        assert reading.read() == b"through" and pipe.is_fifo()


def test_a_file_behind_a_descriptor_is_added_to(tmp_path):
    with open(tmp_path / "log", "ab", buffering=0) as log:
        log.write(b"before ")
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        write_atomically(tmp_path / "link", b"ours ")
        log.write(b"after")
    assert (tmp_path / "log").read_bytes() == b"before ours after"
